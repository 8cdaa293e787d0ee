//! The one way to run another program: an argument list and no shell, the caller's environment and
//! none of the daemon's, a process group of its own, a deadline, and a cap on output.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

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

pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

pub struct Program {
    command: Command,
    input: Vec<u8>,
    output_bytes: usize,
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
        Self { command, input: Vec::new(), output_bytes: DEFAULT_OUTPUT_BYTES }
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

    /// The cap on each of stdout and stderr.
    pub fn output_limit(mut self, bytes: usize) -> Self {
        self.output_bytes = bytes;
        self
    }

    /// Starts it with all three streams piped, for a caller that talks to it.
    pub fn spawn(&mut self) -> Result<Running, Failure> {
        self.command.spawn().map(|child| Running { child }).map_err(Failure::NotStarted)
    }

    /// Runs it to its end. Dropping the future kills its whole group.
    pub async fn run(mut self, timeout: Duration) -> Result<Output, Failure> {
        let mut running = self.spawn()?;
        let child = &mut running.child;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A program may exit without reading; its status says how it went.
                let _ = stdin.write_all(&self.input).await;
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
        if let Some(leader) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(leader, signal);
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
