//! The stdio forwarder between a coding agent and the daemon, and the way to reach that daemon.

mod error;
pub mod launch;
mod link;

pub use error::Error;
pub use link::{Client, Link};
