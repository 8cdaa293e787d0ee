//! One `pi --mode rpc` process.
//!
//! Pi exits, and kills its running command, when its input ends. Only the daemon holds that pipe, so
//! no Pi outlives the daemon, even if the daemon crashes.

pub mod guard;
mod lines;
pub mod node;

use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use self::lines::Lines;
use super::error::Code;
use super::events::Event;
use super::grant::PiTool;
use super::plan::Plan;
use super::settings::AGENT_DIR;
use crate::core::child::{Program, Running};
use crate::core::secrets::paths::SecretPaths;
use crate::core::task::spawn_task;
use crate::core::{Caller, Error, Result};

/// No session file, no download, and nothing that a project or a discovered file could add. The
/// guard puts back the context files that are no secrets.
const FLAGS: [&str; 11] = [
    "--mode",
    "rpc",
    "--no-session",
    "--offline",
    "--no-extensions",
    "--no-mcp",
    "--no-approve",
    "--no-context-files",
    "--no-skills",
    "--no-prompt-templates",
    "--no-themes",
];

/// How long Pi may take to exit.
const GRACE: Duration = Duration::from_secs(5);
const STDERR_BYTES: usize = 800;

pub struct Pi {
    process: Running,
    input: ChildStdin,
    output: Lines<ChildStdout>,
    stderr_tail: AbortOnDropHandle<String>,
}

/// Pi's input or output has closed.
pub struct Disconnected;

pub struct Exit {
    /// `None` if it had to be killed.
    pub status: Option<ExitStatus>,
    pub stderr: String,
}

impl Pi {
    pub fn start(
        plan: &Plan,
        caller: &Caller,
        guard: &Path,
        secrets: &SecretPaths,
    ) -> Result<Self> {
        // The guard comes last, so that it judges a call as the other extensions left it.
        let extensions = plan.config.extensions.iter().map(AsRef::as_ref).chain([guard]);
        let mut program = Program::new(&plan.program, caller.child_environment(), &plan.cwd)
            .umask(caller.umask)
            .env(AGENT_DIR.name, &plan.config.agent_dir)
            .env(guard::POLICY_VARIABLE, guard::policy(plan, secrets))
            .args(FLAGS)
            .args(extensions.flat_map(|extension| [Path::new("-e"), extension]))
            .args(["--tools", &PiTool::join(&plan.tools, ",")])
            .args(plan.model.iter().flat_map(|model| ["--model", model]));

        let mut process =
            program.spawn().map_err(|why| Error::new(Code::PiFailed, format!("Pi {why}.")))?;
        let child = &mut process.child;
        let streams = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(input), Some(output), Some(errors)) = streams else {
            unreachable!("a program's three streams are piped");
        };
        let stderr_tail = AbortOnDropHandle::new(spawn_task(tail(errors)));
        Ok(Self { process, input, output: Lines::new(output), stderr_tail })
    }

    pub fn pid(&self) -> u32 {
        self.process.child.id().unwrap_or_default()
    }

    pub async fn send(&mut self, command: Value) -> Result<(), Disconnected> {
        self.input.write_all(format!("{command}\n").as_bytes()).await.map_err(|_| Disconnected)
    }

    pub async fn next(&mut self) -> Result<Event, Disconnected> {
        loop {
            let line = match self.output.next().await {
                Ok(Some(line)) => line,
                Ok(None) => return Err(Disconnected),
                Err(error) => {
                    tracing::warn!(%error, "cannot read Pi's output");
                    return Err(Disconnected);
                }
            };
            match roomd_proto::json::parse(&line) {
                // Nobody is there to answer, and an open question would hold the run for ever.
                Ok(Event::ExtensionUiRequest { id }) => {
                    self.send(
                        json!({"type": "extension_ui_response", "id": id, "cancelled": true}),
                    )
                    .await?;
                }
                Ok(Event::Other) => {}
                // The parser's message is not logged, since it may quote the line.
                Err(_) => tracing::debug!(bytes = line.len(), "skipped a line of Pi's output"),
                Ok(event) => return Ok(event),
            }
        }
    }

    /// Asks Pi to stop whatever it is doing. Its `abort` command is no use for that: sent a moment
    /// too early, it is lost.
    pub fn interrupt(&self) {
        self.process.signal_group(Signal::TERM);
    }

    /// Ends Pi's input and waits for its exit. If it does not exit in time, it is killed.
    pub async fn close(self) -> Exit {
        let Self { mut process, input, mut output, stderr_tail } = self;
        drop(input);
        let exit = async {
            while let Ok(Some(_)) = output.next().await {}
            process.child.wait().await.ok()
        };
        let status = timeout(GRACE, exit).await.ok().flatten();
        process.signal_group(Signal::KILL);
        let stderr = timeout(GRACE, stderr_tail).await.ok().and_then(Result::ok);
        Exit { status, stderr: stderr.unwrap_or_default() }
    }
}

async fn tail(mut stream: ChildStderr) -> String {
    let mut kept = Vec::with_capacity(8192);
    while let Ok(1..) = stream.read_buf(&mut kept).await {
        kept.drain(..kept.len().saturating_sub(STDERR_BYTES));
    }
    String::from_utf8_lossy(&kept).trim().to_owned()
}
