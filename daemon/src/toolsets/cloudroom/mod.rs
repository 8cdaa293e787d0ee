//! Cloudroom, as the `threads`, `follow` and `issues` toolsets see it.
//!
//! A [`Room`] is one connection's way in: its settings, its [`Transport`](transport::Transport) and
//! its allowlist. Behind it is a [`Server`], shared by every connection to the same port, which
//! keeps the [`mirror`] of the threads that anyone follows.

pub mod catalog;
pub mod client;
mod codes;
pub mod doctor;
pub mod message;
pub mod mirror;
pub mod model;
pub mod names;
mod opened;
pub mod proof;
mod room;
mod server;
pub mod settings;
mod shown;
pub mod transport;
pub mod work;

pub use self::codes::{Code, is_gone, is_out_of_bounds, is_outage, is_thread_deleted};
pub use self::opened::Opened;
pub use self::room::{Home, Notice, Room};
pub use self::server::{Server, Servers};
