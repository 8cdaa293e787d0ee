//! The daemon's end of the socket.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

use interprocess::local_socket::{GenericFilePath, ListenerOptions, ToFsName};
use interprocess::os::unix::uds_local_socket;
use rustix::io::Errno;

pub type AsyncStream = tokio::net::UnixStream;

/// A socket that clients can already connect to. It needs no async runtime yet.
pub struct BoundSocket(UnixListener);

impl BoundSocket {
    /// Replaces any file at `path`, so the caller must know that no daemon is using it. The new
    /// file outlives this value.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let listener: uds_local_socket::Listener = ListenerOptions::new()
            .name(path.to_fs_name::<GenericFilePath>()?)
            .try_overwrite(true)
            .reclaim_name(false)
            .create_sync_as()?;
        // macOS cannot set the mode before binding. Until now, the private folder kept others out.
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(Self(listener.into()))
    }

    /// The socket that systemd passed to this process, if it passed one.
    pub fn inherited() -> io::Result<Option<Self>> {
        Ok(listenfd::ListenFd::from_env().take_unix_listener(0)?.map(Self))
    }

    /// Must be called inside the Tokio runtime.
    pub fn into_listener(self) -> io::Result<Listener> {
        self.0.set_nonblocking(true)?;
        tokio::net::UnixListener::from_std(self.0).map(Listener)
    }
}

pub struct Listener(tokio::net::UnixListener);

impl Listener {
    pub async fn accept(&self) -> io::Result<AsyncStream> {
        let (stream, _address) = self.0.accept().await?;
        Ok(stream)
    }
}

/// The process at the other end of a connection, as the kernel reports it.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub uid: u32,
    pub pid: Option<i32>,
}

impl Peer {
    pub fn of(stream: &AsyncStream) -> io::Result<Self> {
        // Tokio is asked because interprocess gives no pid on macOS.
        let credentials = stream.peer_cred()?;
        Ok(Self { uid: credentials.uid(), pid: credentials.pid() })
    }

    pub fn is_same_user(self) -> bool {
        self.uid == super::uid()
    }
}

/// Whether a call failed because the process or the system has no file descriptor left.
pub fn is_out_of_descriptors(cause: &io::Error) -> bool {
    matches!(Errno::from_io_error(cause), Some(Errno::MFILE | Errno::NFILE))
}
