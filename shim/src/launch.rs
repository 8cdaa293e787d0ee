//! Starting the daemon, one starter at a time.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use roomd_proto::paths::{self, Paths, STATE_DIR_VARIABLE};
use roomd_proto::sys;

use crate::Error;
use crate::service::Service;

/// How long any one step of reaching a daemon may take. Each needs milliseconds on an idle machine.
pub(crate) const STEP_TIMEOUT: Duration = Duration::from_secs(30);

/// The daemon runs every program with the `PATH` of the agent that asked, never with this one.
const DAEMON_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

const STDERR_BYTES: u64 = 4096;

/// The right to start a daemon. The system releases it if the holder dies.
pub struct StartLock {
    paths: Paths,
    _held: File,
}

impl StartLock {
    pub fn take(paths: &Paths) -> Result<Self, Error> {
        let path = paths.start_lock();
        let unusable = |cause| Error::of_file(path.clone(), cause);
        let file = File::options().create(true).append(true).open(&path).map_err(unusable)?;
        // A blocking file lock cannot time out.
        let mut retry = Retry::new();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { paths: paths.clone(), _held: file }),
                Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
                Err(TryLockError::WouldBlock) if retry.pause() => {}
                Err(TryLockError::WouldBlock) => return Err(Error::StartLocked(path)),
            }
        }
    }

    /// Starts `daemon`, or has its service manager do so, unless one already listens. Returns once
    /// it has bound its socket, or has died without printing an error.
    pub fn start(&self, daemon: &Path) -> Result<(), Error> {
        if self.is_listening() {
            return Ok(());
        }
        if let Some(service) = Service::find(&self.paths) {
            return self.start_service(&service);
        }
        let mut command = Command::new(daemon);
        command
            .args(["serve", "--detach"])
            .env_clear()
            .env("HOME", paths::home()?)
            .env("PATH", DAEMON_PATH)
            .env(STATE_DIR_VARIABLE, self.paths.state());
        // This is only the first of the two forks. Its status adds nothing to its error output.
        let Exit { stderr, timed_out, .. } =
            run(command).map_err(|cause| Error::CannotRun { path: daemon.to_owned(), cause })?;
        if !stderr.is_empty() {
            Err(Error::StartFailed(stderr))
        } else if timed_out {
            Err(Error::Unresponsive(self.paths.socket().to_owned()))
        } else {
            Ok(())
        }
    }

    fn start_service(&self, service: &Service) -> Result<(), Error> {
        let mut command = Command::new(&service.tool);
        command.args(&service.arguments).envs(&service.variables);
        let down = |why: &str| Error::ServiceDown(format!("{}: {why}", service.tool.display()));
        let exit = run(command).map_err(|cause| down(&cause.to_string()))?;
        if !exit.succeeded {
            return Err(down(&exit.stderr));
        }
        if !self.await_listener() {
            return Err(down("no daemon began to listen"));
        }
        Ok(())
    }

    /// Gives a daemon that someone else is starting the time to bind its socket.
    pub fn await_listener(&self) -> bool {
        let mut retry = Retry::new();
        while !self.is_listening() {
            if !retry.pause() {
                return false;
            }
        }
        true
    }

    fn is_listening(&self) -> bool {
        sys::is_listening(self.paths.socket())
    }
}

/// The pid of the daemon that lives now. The socket's peer would not do: under systemd it is systemd.
pub(crate) fn daemon_pid(paths: &Paths) -> Option<u32> {
    let lock = File::open(paths.lifetime_lock()).ok()?;
    if !matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)) {
        return None;
    }
    io::read_to_string(lock).ok()?.trim().parse().ok()
}

struct Exit {
    succeeded: bool,
    timed_out: bool,
    /// The start of its error output, on one line.
    stderr: String,
}

/// Runs a program until it closes its error output, or the timeout passes.
fn run(mut command: Command) -> io::Result<Exit> {
    // Unlike a pipe, a socket can be read with a timeout.
    let (ours, theirs) = sys::Stream::pair()?;
    ours.set_read_timeout(Some(STEP_TIMEOUT))?;
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null());
    let mut child = command.stderr(OwnedFd::from(theirs)).spawn()?;
    // It holds a copy of their end, which would never let ours see the close.
    drop(command);

    let mut stderr = Vec::new();
    let timed_out = ours.take(STDERR_BYTES).read_to_end(&mut stderr).is_err();
    if timed_out {
        // It may have exited just now. The timeout is reported either way.
        let _ = child.kill();
    }
    let succeeded = child.wait().is_ok_and(|status| status.success());
    let stderr = String::from_utf8_lossy(&stderr);
    let stderr = stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    Ok(Exit { succeeded, timed_out, stderr })
}

/// Paces attempts at something that another process is about to finish.
pub struct Retry {
    /// The sum of the pauses. Unlike the clock, it does not jump when this process is suspended.
    spent: Duration,
}

impl Retry {
    #[expect(clippy::new_without_default, reason = "it starts a count")]
    pub fn new() -> Self {
        Self { spent: Duration::ZERO }
    }

    /// Sleeps a tenth of the time spent so far. False once the timeout has passed.
    pub fn pause(&mut self) -> bool {
        let pause = (self.spent / 10).clamp(Duration::from_millis(1), Duration::from_millis(200));
        thread::sleep(pause);
        self.spent += pause;
        self.spent < STEP_TIMEOUT
    }
}
