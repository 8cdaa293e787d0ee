//! The `roomd` command. It blocks, and talks to the daemon through its terminal door.

mod approve;
mod daemon;
mod doctor;
mod link;
mod output;
mod program;
mod service;
mod setup;
mod statusline;
mod work;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::link::Daemon;
use self::output::Output;
use crate::server::Serve;

/// Hands coding agents' work to Cloudroom, once, and proves that it finished.
#[derive(Parser)]
#[command(name = "roomd", version = roomd_proto::version().to_string())]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    options: Options,
}

/// What every command takes.
#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
struct Options {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,

    /// Read settings from this file too
    #[arg(long, global = true, value_name = "FILE")]
    env_file: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Show a thread's changed files and patches
    Diff(work::Diff),
    /// Bring a thread's branch into a worktree beside this repository
    Checkout(work::Checkout),
    /// Answer a request that waits for your consent
    Approve(approve::Args),
    /// Register roomd with your coding agents
    Setup(setup::Args),
    /// Check everything between your agents and Cloudroom
    Doctor(doctor::Args),
    /// Have systemd or launchd look after the daemon
    Service(service::Args),
    /// Say whether the daemon runs, and how busy it is
    Status,
    /// Print the threads and tasks under way on one line, for a status bar
    Statusline,
    /// Print the path of the daemon's socket
    Socket,
    /// Stop the daemon, once the writes that have left are answered
    Shutdown,
    /// Run the daemon in the foreground
    Serve(Serve),
}

pub fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    let outcome = match command {
        Command::Diff(args) => args.run(&options),
        Command::Checkout(args) => args.run(&options),
        Command::Approve(args) => args.run(&options),
        Command::Setup(args) => args.run(&options),
        Command::Doctor(args) => args.run(&options),
        Command::Service(args) => args.run(&options),
        Command::Status => daemon::status(&options),
        Command::Statusline => statusline::run(&options),
        Command::Socket => daemon::socket(&options),
        Command::Shutdown => daemon::shutdown(&options),
        Command::Serve(serve) => serve.run().map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| options.output().failure(&error))
}

impl Options {
    fn daemon(&self) -> anyhow::Result<Daemon> {
        Daemon::locate(self.env_file.as_deref())
    }

    fn output(&self) -> Output {
        Output { json: self.json }
    }
}
