//! Makes sure that only one daemon runs. The lifetime lock is taken before the socket is unlinked
//! or bound, so no race can leave two daemons, or one without its socket.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use roomd_proto::paths::Paths;
use roomd_proto::sys::{self, BoundSocket};

use crate::core::Core;
use crate::core::lifetime::{Exit, Identity, identity};

/// A little longer than a predecessor may take to drain.
const LOCK_TIMEOUT: Duration = super::DRAIN_TIMEOUT.saturating_add(Duration::from_secs(5));

pub struct Instance {
    _lock: File,
    lock: WatchedFile,
    /// `None` if a service manager owns the socket.
    socket: Option<WatchedFile>,
}

/// A path, and the file that was there.
#[derive(Clone)]
struct WatchedFile(PathBuf, Option<Identity>);

impl WatchedFile {
    fn of(path: PathBuf) -> Self {
        let found = identity(&path);
        Self(path, found)
    }

    fn is_intact(&self) -> bool {
        identity(&self.0) == self.1
    }
}

impl Instance {
    /// `None` if another daemon is serving.
    pub fn claim(paths: &Paths) -> anyhow::Result<Option<(Self, BoundSocket)>> {
        let activated = BoundSocket::inherited()?;
        let (lock_path, socket) = (paths.lifetime_lock(), paths.socket());
        let opened = File::options().create(true).append(true).open(&lock_path);
        let file = opened.with_context(|| format!("cannot open {}", lock_path.display()))?;

        let give_up = Instant::now() + LOCK_TIMEOUT;
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(cause) => bail!("cannot lock {}: {cause}", lock_path.display()),
                _ if activated.is_none() && sys::is_listening(socket) => return Ok(None),
                _ if Instant::now() > give_up => {
                    bail!(
                        "another roomd holds {} but does not answer; end that process",
                        lock_path.display()
                    )
                }
                TryLockError::WouldBlock => std::thread::sleep(Duration::from_millis(5)),
            }
        }

        // Clients name this pid when the daemon stops answering. A full disk must not keep the
        // daemon from starting, and there is no log yet.
        let _ = file.set_len(0).and_then(|()| writeln!(&file, "{}", std::process::id()));

        let (listener, socket) = match activated {
            Some(listener) => (listener, None),
            None => {
                let bound = BoundSocket::bind(socket);
                let listener =
                    bound.with_context(|| format!("cannot bind {}", socket.display()))?;
                (listener, Some(WatchedFile::of(socket.to_owned())))
            }
        };
        Ok(Some((Self { _lock: file, lock: WatchedFile::of(lock_path), socket }, listener)))
    }

    pub fn owns_socket(&self) -> bool {
        self.socket.is_some()
    }

    /// Ends the daemon if its state folder or its socket is deleted, since nobody could reach it.
    pub fn watch(&self, core: &'static Core) {
        let files: Vec<WatchedFile> = self.socket.iter().chain([&self.lock]).cloned().collect();
        std::thread::spawn(move || {
            while files.iter().all(WatchedFile::is_intact) {
                std::thread::sleep(Duration::from_secs(1));
            }
            core.lifetime.ask(Exit::Now);
        });
    }

    /// A missing socket tells idle shims that the daemon left on purpose.
    pub fn unbind(&mut self) {
        if let Some(WatchedFile(path, _)) = self.socket.take().filter(WatchedFile::is_intact)
            && let Err(cause) = fs::remove_file(path)
        {
            tracing::warn!(%cause, "cannot remove the socket");
        }
    }
}
