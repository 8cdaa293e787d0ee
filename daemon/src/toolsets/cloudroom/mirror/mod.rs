//! roomd's copy of what Cloudroom knows, shared by every agent.
//!
//! The [`Push`] socket says what changed. Each [`Followed`] thread then reads the change once, into
//! memory and into the [`cache`]. A copy is served only if it was read after the last hint about it,
//! and only while the socket is known to be alive; otherwise Cloudroom is asked.

pub mod cache;
mod cursors;
mod followed;
mod freshness;
pub mod history;
mod listing;
mod picture;
mod projects;
mod push;
mod reading;
mod sync;
mod threads;
mod timers;
pub mod turn_end;

pub use self::cursors::Cursors;
pub use self::followed::Followed;
pub use self::freshness::stalled;
pub use self::listing::Listing;
pub use self::picture::{Picture, Subject};
pub use self::projects::{Projects, Repos};
pub use self::push::Push;
pub use self::threads::{Start, Threads};
