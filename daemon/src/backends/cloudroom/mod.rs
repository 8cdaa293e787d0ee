//! Cloudroom, as the `threads`, `follow` and `issues` toolsets see it.
//!
//! A [`CloudroomSession`] is one connection's way in: its settings, its [`Transport`](transport::Transport) and
//! its allowlist. Behind it is a [`Server`], shared by every connection to the same port, which
//! keeps the [`mirror`] of the threads that anyone follows.

pub mod account;
pub mod answers;
pub mod attachments;
mod backend;
pub mod catalog;
mod catch_up;
pub mod client;
mod codes;
pub mod completion;
pub mod default_agent;
pub mod doctor;
mod ending_shown;
mod follow;
mod handle;
pub mod history;
mod list;
pub mod message;
pub mod mirror;
pub mod model;
pub mod names;
pub mod policy;
mod remembered;
mod request_thread;
mod server;
mod session;
pub mod settings;
pub mod trace;
pub mod transport;
pub mod work;

pub use self::codes::{
    Code, UpstreamCode, is_gone, is_out_of_bounds, is_outage, is_thread_deleted,
};
pub use self::handle::ThreadHandle;
pub use self::server::{Server, Servers};
pub use self::session::{CloudroomSession, ProjectRef};
