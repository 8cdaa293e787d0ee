//! Everything about the daemon's socket that depends on the platform: connecting, listening, and
//! learning who is at the other end. Linux and macOS are supported.

mod client;
#[cfg(feature = "server")]
mod server;

pub use self::client::{ConnectError, Stream, connect, is_listening};
#[cfg(feature = "server")]
pub use self::server::{AsyncStream, BoundSocket, Listener, Peer, is_out_of_descriptors};

/// The user that this process runs as.
pub fn uid() -> u32 {
    rustix::process::geteuid().as_raw()
}
