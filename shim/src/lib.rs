//! The stdio forwarder between a coding agent and the daemon, and the way to reach that daemon.
//!
//! [`Client`] finds or starts a daemon. `session` decides what becomes of every line, and
//! `forward` moves the bytes. Nothing here knows any tool.

mod challenge;
mod cli;
mod error;
mod forward;
pub mod launch;
mod link;
pub mod service;
mod session;
mod watchdog;

pub use cli::main;
pub use error::Error;
pub use link::{Client, Link};
