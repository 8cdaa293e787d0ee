//! Following work: completion, waits, the cache and lists.

mod background;
mod bad_rows;
mod cache;
mod coverage;
mod endings;
mod explain;
mod list;
mod long_turns;
mod outages;
mod random;
mod stale;
mod support;
mod traces;
mod wait;
