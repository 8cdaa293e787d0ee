//! Everything about the daemon's socket that depends on the platform: connecting, listening, and
//! learning who is at the other end. Linux and macOS are supported.

mod client;
#[cfg(feature = "server")]
mod server;

use std::time::Duration;

pub use self::client::{ConnectError, Stream, connect, is_listening};
#[cfg(feature = "server")]
pub use self::server::{AsyncStream, BoundSocket, Listener, Peer, is_out_of_descriptors};

/// What a pipe that `poll` calls writable takes without blocking.
pub const PIPE_WRITE_BYTES: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

/// How often to look whether an idle output has lost its reader. On macOS, `poll` reports no
/// hang-up of a descriptor that is watched for nothing.
pub const HANG_UP_CHECK: Option<Duration> =
    if cfg!(target_os = "linux") { None } else { Some(Duration::from_secs(5)) };

/// The user that this process runs as.
pub fn uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// This process's umask. It can only be read by setting it, so it is briefly the strictest.
pub fn umask() -> u32 {
    let mask = replace_umask(0o077);
    replace_umask(mask);
    mask
}

/// Sets the umask of the whole process, and returns the previous one.
#[allow(clippy::unnecessary_cast, reason = "a mode has 16 bits on macOS")]
pub fn replace_umask(mask: u32) -> u32 {
    let mask = rustix::fs::Mode::from_raw_mode((mask & 0o777) as rustix::fs::RawMode);
    rustix::process::umask(mask).as_raw_mode() as u32
}
