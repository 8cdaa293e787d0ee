//! The client's end of the socket. It blocks, and needs no async runtime.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use interprocess::ConnectWaitMode;
use interprocess::local_socket::traits::StreamCommon;
use interprocess::local_socket::{ConnectOptions, GenericFilePath, ToFsName};
use interprocess::os::unix::uds_local_socket;

pub type Stream = std::os::unix::net::UnixStream;

/// How long [`is_listening`] waits for a listener whose backlog is full.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub enum ConnectError {
    /// There is no socket, or nothing listens on it.
    NotListening,
    /// This process may not open the socket.
    Denied(io::Error),
    /// Something listens, but it has stopped accepting connections.
    TimedOut,
    /// The listener belongs to another user.
    OtherUser,
    /// The connection was made, but the listener's user could not be read.
    UnknownUser(io::Error),
}

/// Connects to a listener of this user. Nothing is sent, so another user's listener learns nothing.
pub fn connect(socket: &Path, timeout: Duration) -> Result<Stream, ConnectError> {
    let stream = open(socket, timeout).map_err(|cause| match cause.kind() {
        ErrorKind::PermissionDenied => ConnectError::Denied(cause),
        ErrorKind::WouldBlock | ErrorKind::TimedOut => ConnectError::TimedOut,
        _ => ConnectError::NotListening,
    })?;
    // On Linux, a full backlog leaves the socket unconnected.
    if stream.inner().peer_addr().is_err() {
        return Err(ConnectError::TimedOut);
    }
    let peer = stream.peer_creds().map_err(ConnectError::UnknownUser)?;
    if peer.euid() != Some(super::uid()) {
        return Err(ConnectError::OtherUser);
    }
    Ok(OwnedFd::from(stream).into())
}

/// Whether any process holds the socket, even one that is stuck.
pub fn is_listening(socket: &Path) -> bool {
    let connected = connect(socket, PROBE_TIMEOUT);
    !matches!(connected, Err(ConnectError::NotListening | ConnectError::Denied(_)))
}

fn open(socket: &Path, timeout: Duration) -> io::Result<uds_local_socket::Stream> {
    // Without a timeout, this would block for ever once a stopped daemon's backlog has filled.
    ConnectOptions::new()
        .name(socket.to_fs_name::<GenericFilePath>()?)
        .wait_mode(ConnectWaitMode::Timeout(timeout))
        .connect_sync_as()
}
