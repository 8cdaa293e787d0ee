//! roomd's copy of what Cloudroom knows, shared by every agent.
//!
//! The [`PushSocket`] socket says what changed. Each [`TrackedThread`] thread then reads the change once, into
//! memory and into the [`cache`]. A copy is served only if it was read after the last hint about it,
//! and only while the socket is known to be alive; otherwise Cloudroom is asked.

pub mod cache;
mod cursors;
mod endings;
mod freshness;
pub mod git_snapshot;
mod listing;
mod projects;
mod push;
mod reading;
mod sync;
mod thread_state;
mod threads;
mod timers;
mod tracked;

pub use self::cursors::Cursors;
pub use self::freshness::stalled;
pub use self::listing::ListSync;
pub use self::projects::{Projects, Repos};
pub use self::push::PushSocket;
pub use self::thread_state::{MessageRef, ThreadState};
pub use self::threads::{RunningSlot, TrackedThreads};
pub use self::tracked::TrackedThread;
