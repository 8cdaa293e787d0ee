//! Starting the daemon, one starter at a time.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use roomd_proto::paths::{self, Paths, STATE_DIR_VARIABLE};

use crate::Error;

/// How long any one step of reaching a daemon may take. Each needs milliseconds on an idle machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// The daemon runs every program with the `PATH` of the agent that asked, never with this one.
const DAEMON_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

const COMPLAINT_BYTES: u64 = 4096;

/// The right to start a daemon. The system releases it if the holder dies.
pub struct StartLock {
    paths: Paths,
    _held: File,
}

impl StartLock {
    pub fn take(paths: &Paths) -> Result<Self, Error> {
        let path = paths.start_lock();
        let denied = |cause| Error::Denied { path: path.clone(), cause };
        let file = File::options().create(true).append(true).open(&path).map_err(denied)?;
        // A blocking file lock cannot time out.
        let mut retry = Retry::new();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { paths: paths.clone(), _held: file }),
                Err(TryLockError::Error(cause)) => return Err(denied(cause)),
                Err(TryLockError::WouldBlock) if retry.pause() => {}
                Err(TryLockError::WouldBlock) => return Err(Error::StartLocked(path)),
            }
        }
    }

    /// Starts `daemon` unless one already listens. Returns once it has bound its socket, or has
    /// died without a word.
    pub fn start(&self, daemon: &Path) -> Result<(), Error> {
        if UnixStream::connect(self.paths.socket()).is_ok() {
            return Ok(());
        }
        let cannot_run = |cause| Error::CannotRun { path: daemon.to_owned(), cause };
        let (mut child, stderr) = self.spawn(daemon, &paths::home()?).map_err(cannot_run)?;

        let mut complaint = Vec::new();
        let closed = stderr.take(COMPLAINT_BYTES).read_to_end(&mut complaint);
        if closed.is_err() {
            let _ = child.kill();
        }
        // This is only the first of the two forks. Its status adds nothing to the complaint.
        let _ = child.wait();

        let complaint = String::from_utf8_lossy(&complaint);
        match (complaint.split_whitespace().collect::<Vec<_>>().join(" "), closed) {
            (complaint, _) if !complaint.is_empty() => Err(Error::StartFailed(complaint)),
            (_, Err(_)) => Err(Error::Unresponsive(self.paths.socket().to_owned())),
            (_, Ok(_)) => Ok(()),
        }
    }

    fn spawn(&self, daemon: &Path, home: &Path) -> io::Result<(Child, UnixStream)> {
        // Unlike a pipe, a socket can be read with a timeout.
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        let child = Command::new(daemon)
            .args(["serve", "--detach"])
            .current_dir("/")
            .env_clear()
            .env("HOME", home)
            .env("PATH", DAEMON_PATH)
            .env(STATE_DIR_VARIABLE, self.paths.state())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(OwnedFd::from(theirs))
            .spawn()?;
        Ok((child, ours))
    }
}

/// Paces attempts at something that another process is about to finish.
pub(crate) struct Retry {
    began: Instant,
}

impl Retry {
    pub(crate) fn new() -> Self {
        Self { began: Instant::now() }
    }

    /// Sleeps a tenth of the time spent so far. False once patience has run out.
    pub(crate) fn pause(&mut self) -> bool {
        let spent = self.began.elapsed();
        thread::sleep((spent / 10).clamp(Duration::from_millis(1), Duration::from_millis(200)));
        spent < PATIENCE
    }
}
