//! `cargo playground`: a shell in which every roomd command works, against a simulated Cloudroom.

use std::env;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use roomd_tests::cloudroom::Autopilot;
use roomd_tests::playground::{Playground, REPO};
use roomd_tests::programs;
use tokio::signal::unix::{SignalKind, signal};

/// About how long a simulated agent takes over each of its four steps.
const PACE: Duration = Duration::from_secs(2);

fn main() -> anyhow::Result<ExitCode> {
    println!("Building roomd and room-mcp...");
    programs::roomd();
    let playground = Playground::start();
    welcome(&playground);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let status = runtime.block_on(run_shell(&playground))?;
    drop(playground);
    println!("The playground is gone, with all that was in it.");
    Ok(status)
}

async fn run_shell(playground: &Playground) -> anyhow::Result<ExitCode> {
    // Ctrl-C is for the shell. The other two end the playground, which then cleans up.
    let _interrupts = signal(SignalKind::interrupt())?;
    let (mut hang_ups, mut terminations) =
        (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
    let mut shell = playground.command(env::var_os("SHELL").unwrap_or("sh".into()));
    shell.stdin(Stdio::inherit());
    let mut shell = tokio::process::Command::from(shell).kill_on_drop(true).spawn()?;

    let cloudroom = &playground.cloud.cloudroom;
    cloudroom.stop_logging_requests();
    let mut agents = Autopilot::new(cloudroom, PACE);
    let mut ticks = tokio::time::interval(PACE / 10);
    loop {
        tokio::select! {
            status = shell.wait() => {
                return Ok(if status?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
            }
            _ = hang_ups.recv() => return Ok(ExitCode::FAILURE),
            _ = terminations.recv() => return Ok(ExitCode::FAILURE),
            _ = ticks.tick() => agents.advance(cloudroom),
        }
    }
}

fn welcome(playground: &Playground) {
    let (server, settings) = (playground.server_program(), playground.server_settings());
    let (server, settings) = (server.display(), settings.display());
    println!(
        "
This is roomd's playground. The programs are real, but Cloudroom and its agents are simulated:
an agent takes a few seconds, commits a note whatever you ask, and sometimes fails.
You are in a clone of {REPO}, in a throwaway home. Your own settings are not used or changed.

  roomd spawn --wait 'Fix the flaky checkout test'   start a job, and wait for it
  roomd checkout last                                get its work, in a worktree
  roomd run ~/plans/write-review-fix.json            start a chain of three jobs
  roomd watch                                        see them all; ? lists the keys
  exit                                               remove the playground

To use it from your own agent, give that this MCP server, in another terminal:
  {server}
For example:
  claude --mcp-config {settings}
  codex -c mcp_servers.playground.command={server}
"
    );
}
