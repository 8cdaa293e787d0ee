//! The one way to run another program: an argument list and no shell, the caller's environment and
//! none of the daemon's, a process group of its own, a deadline, and a cap on output.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use roomd_proto::sys;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::log::RequestLog;

const DEFAULT_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The only case in which the program certainly did nothing.
    #[error("could not be started: {0}")]
    NotStarted(io::Error),
    #[error("did not finish within {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("printed more than {0} bytes")]
    TooMuchOutput(usize),
    #[error("could not be read: {0}")]
    Broken(#[from] io::Error),
}

impl Failure {
    /// A word for the log.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::NotStarted(_) => "not_started",
            Self::TimedOut(_) => "timeout",
            Self::TooMuchOutput(_) => "output_limit",
            Self::Broken(_) => "broken_pipe",
        }
    }
}

pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    /// The status in a message such as `HTTP 404`, which both room-cli and gh print.
    pub fn http_status(&self) -> Option<u16> {
        let (_, rest) = self.stderr.split_once("HTTP ")?;
        rest.get(..3)?.parse().ok()
    }

    /// How it failed, without any of its own words.
    fn failure_summary(&self) -> String {
        match (self.http_status(), self.status.code()) {
            (Some(status), _) => status.to_string(),
            (None, Some(code)) => format!("exit_{code}"),
            (None, None) => "killed".to_owned(),
        }
    }
}

pub struct Program {
    command: Command,
    input: Vec<u8>,
    output_bytes: usize,
    umask: Option<u32>,
}

impl Program {
    /// A bare name is looked up on the `PATH` in `environment`.
    pub fn new<'a>(
        program: impl AsRef<OsStr>,
        environment: impl IntoIterator<Item = (&'a str, &'a str)>,
        directory: &Path,
    ) -> Self {
        let mut command = Command::new(program);
        command.env_clear().envs(environment).current_dir(directory).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, input: Vec::new(), output_bytes: DEFAULT_OUTPUT_BYTES, umask: None }
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    pub fn input_file(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    /// Its run then ends when it exits, even if it leaves a child behind.
    pub fn discard_output(mut self) -> Self {
        self.command.stdout(Stdio::null()).stderr(Stdio::null());
        self
    }

    pub fn output_file(mut self, file: File) -> Self {
        self.command.stdout(file);
        self
    }

    /// The cap on each of stdout and stderr.
    pub fn output_limit(mut self, bytes: usize) -> Self {
        self.output_bytes = bytes;
        self
    }

    /// Without one, it inherits the daemon's.
    pub fn umask(mut self, umask: Option<u32>) -> Self {
        self.umask = umask;
        self
    }

    /// Starts it with all three streams piped, for a caller that talks to it.
    pub fn spawn(&mut self) -> Result<Running, Failure> {
        // A child can only inherit a umask. Other threads see it too for this moment, which does no
        // harm: the daemon's own files are in a private folder.
        let own_umask = self.umask.map(sys::replace_umask);
        let spawned = self.command.spawn();
        if let Some(own_umask) = own_umask {
            sys::replace_umask(own_umask);
        }
        spawned.map(|child| Running { child }).map_err(Failure::NotStarted)
    }

    /// Like [`Self::run`], for a program that makes one request to an outside service.
    pub async fn run_logged(self, timeout: Duration, log: RequestLog) -> Result<Output, Failure> {
        let result = self.run(timeout).await;
        match &result {
            Ok(output) if output.status.success() => log.succeeded("exit_0"),
            Ok(output) => log.failed(output.failure_summary()),
            Err(failure) => log.failed(failure.kind()),
        }
        result
    }

    /// Runs it to its end. Dropping the future kills its whole group.
    pub async fn run(mut self, timeout: Duration) -> Result<Output, Failure> {
        let mut running = self.spawn()?;
        let child = &mut running.child;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin
                && let Err(error) = stdin.write_all(&self.input).await
            {
                // A program may exit without reading. Its status says how it went.
                tracing::debug!(%error, "a child did not read all of its input");
            }
            Ok(())
        };
        let finish = async {
            let limit = self.output_bytes;
            let ((), stdout, stderr) =
                tokio::try_join!(feed, collect(stdout, limit), collect(stderr, limit))?;
            let stderr = String::from_utf8_lossy(&stderr).into_owned();
            Ok(Output { status: child.wait().await?, stdout, stderr })
        };
        tokio::time::timeout(timeout, finish).await.map_err(|_| Failure::TimedOut(timeout))?
    }
}

/// A started program. Dropping it before it was waited for kills its group.
pub struct Running {
    pub child: Child,
}

impl Running {
    /// Does nothing once the program was waited for, since its id may be someone else's by then.
    pub fn signal_group(&self, signal: Signal) {
        if let Some(leader) = self.child.id().and_then(|id| Pid::from_raw(id as i32))
            && let Err(error) = kill_process_group(leader, signal)
        {
            tracing::debug!(%error, "a child's process group could not be signalled");
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal_group(Signal::KILL);
    }
}

async fn collect(stream: Option<impl AsyncRead + Unpin>, limit: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        stream.take(limit as u64 + 1).read_to_end(&mut bytes).await?;
    }
    if bytes.len() > limit { Err(Failure::TooMuchOutput(limit)) } else { Ok(bytes) }
}
