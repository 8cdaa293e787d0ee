//! Following work: completion, waits, the cache and lists.

mod background;
mod bad_rows;
mod cache;
mod coverage;
mod endings;
mod explain;
mod groups;
mod large;
mod list;
mod log;
mod long_turns;
mod outages;
mod random;
mod rows;
mod stale;
mod support;
mod traces;
mod wait;
