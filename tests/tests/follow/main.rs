//! Following work: proofs, waits, the cache and lists.

mod background;
mod cache;
mod coverage;
mod endings;
mod list;
mod long_turns;
mod outages;
mod random;
mod support;
mod traces;
mod wait;
