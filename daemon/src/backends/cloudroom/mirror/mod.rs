//! roomd's copy of what Cloudroom knows, shared by every agent. Callers reach it through
//! [`Server`](super::Server).
//!
//! Cloudroom sends a change notice over the push socket when a thread changes. The
//! [`TrackedThread`] then reads the change once, into memory and into the [`cache`]. The copy is
//! served only if it was read after the last notice about it, and only while the socket is known to
//! be alive. Otherwise Cloudroom is asked.

pub mod cache;
mod context;
mod cursors;
mod endings;
mod event_reader;
mod freshness;
mod listing;
mod local_copy;
mod lookup;
mod progress;
mod projects;
mod push;
mod snapshot_reader;
mod sync;
mod thread_state;
mod threads;
mod timers;
mod tracked;
mod turn_end;

pub use self::cache::Repos;
pub(super) use self::context::{Context, LazyCache};
pub use self::cursors::Cursors;
pub(super) use self::listing::ListSync;
pub use self::progress::stalled;
pub(super) use self::projects::Projects;
pub(super) use self::push::{ChangeNotice, PushListener};
pub(super) use self::snapshot_reader::show_cloud_thread;
pub use self::thread_state::MessageRef;
pub use self::threads::{RunningSlot, TrackedThreads};
pub use self::tracked::TrackedThread;
