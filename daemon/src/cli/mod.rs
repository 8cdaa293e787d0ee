//! The `roomd` command. It is a blocking client of the daemon, and speaks [`roomd_proto::control`].

mod active;
mod afterwards;
mod age;
mod approve;
mod archive;
mod attach;
mod bulk;
mod call;
mod clean;
mod compare;
mod completions;
mod confirm;
mod daemon;
mod dashboard;
mod diff;
mod doctor;
mod events;
mod exchange;
mod file;
mod ids;
mod installed;
mod link;
mod live;
mod logs;
mod ls;
mod man;
mod models;
mod output;
mod pager;
mod plan;
mod program;
mod prompt;
mod repository;
mod requests;
mod retry;
mod run;
mod send;
mod service;
mod setup;
mod show;
mod statusline;
mod stop;
mod trace;
mod wait;
mod watch;
mod work;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::link::Daemon;
use self::output::Output;
use crate::server::Serve;

const EXAMPLES: &str = "\
Examples:
  roomd spawn --repo acme/shop --wait 'Fix the flaky checkout test'
  git diff | roomd tell k7m2 'Review this' -
  roomd logs -f k7m2

Any id may be shortened to a unique start, with or without its thr_.
A job of a group also goes by its name, and the word last stands for the newest job.";

/// Hands coding agents' work to Cloudroom, once, and proves that it finished.
#[derive(Parser)]
#[command(name = "roomd", version = roomd_proto::version().to_string(), after_help = EXAMPLES)]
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
    /// Start a Cloud thread
    Spawn(send::Spawn),
    /// Send a thread another message
    Tell(send::Tell),
    /// Start the jobs of a plan file, as one group
    Run(run::Args),
    /// Wait for work to end, and print its answer
    Wait(wait::Args),
    /// Stop threads, tasks or groups
    Stop(stop::Args),
    /// Run failed or stopped jobs again, or those of a group
    Retry(retry::Args),
    /// List or search threads and tasks, those that wait for your input first
    #[command(alias = "list")]
    Ls(ls::Args),
    /// Follow and steer all jobs in a live dashboard
    Watch(watch::Args),
    /// Print job, group and consent events as they happen
    Events,
    /// Show one thread, task, request or group
    Show(show::Args),
    /// Print the transcript of a thread or a task
    Logs(logs::Args),
    /// Print a job's events for a bug report, without any text, name or path
    Trace(trace::Args),
    /// Show the changed files and patches of a thread, or of each thread in a group
    Diff(diff::Args),
    /// Save one file of a thread's sandbox
    File(file::Args),
    /// Bring a thread's work into a worktree beside this repository, or that of a whole group
    Checkout(work::Checkout),
    /// Remove the worktrees and branches that roomd made here, if nothing in them would be lost
    Clean(clean::Args),
    /// List the providers and models, with sign-ins and the credits left
    Models(models::Args),
    /// Put threads away, unless that could lose work
    Archive(archive::Archive),
    /// Bring archived threads back
    Unarchive(archive::Selection),
    /// Answer a request that waits for your consent
    Approve(approve::Args),
    /// List the writes that roomd has made, and any whose outcome is unknown
    Requests(requests::Args),
    /// Call any tool
    Call(call::Args),
    /// Register roomd with your coding agents
    Setup(setup::Args),
    /// Check everything between your agents and Cloudroom
    Doctor(doctor::Args),
    /// Have systemd or launchd look after the daemon
    Service(service::Args),
    /// Print a completion script for your shell
    Completions(completions::Args),
    /// Write the man pages into a folder
    Man(man::Args),
    /// Say whether the daemon runs, and how busy it is
    Status,
    /// Print pending consents and the work under way on one line, for a status bar
    Statusline(statusline::Args),
    /// Print the path of the daemon's socket
    Socket,
    /// Stop the daemon, once the writes that it has sent are answered
    Shutdown,
    /// Run the daemon in the foreground
    Serve(Serve),
}

pub fn main() -> ExitCode {
    let Cli { command, options } = Cli::try_parse().unwrap_or_else(|error| {
        prompt::parse_with_leading_dashes().unwrap_or_else(|| error.exit())
    });
    let outcome = match command {
        Command::Spawn(args) => args.run(&options),
        Command::Tell(args) => args.run(&options),
        Command::Run(args) => args.run(&options),
        Command::Wait(args) => args.run(&options),
        Command::Stop(args) => args.run(&options),
        Command::Retry(args) => args.run(&options),
        Command::Ls(args) => args.run(&options).or_else(output::end_stream),
        Command::Watch(args) => args.run(&options).or_else(output::end_stream),
        Command::Events => events::run(&options).or_else(output::end_stream),
        Command::Show(args) => args.run(&options),
        Command::Logs(args) => args.run(&options).or_else(output::end_stream),
        Command::Trace(args) => args.run(&options),
        Command::Diff(args) => args.run(&options),
        Command::File(args) => args.run(&options),
        Command::Checkout(args) => args.run(&options),
        Command::Clean(args) => args.run(&options),
        Command::Models(args) => args.run(&options),
        Command::Archive(args) => args.run(&options),
        Command::Unarchive(args) => args.unarchive(&options),
        Command::Approve(args) => args.run(&options),
        Command::Requests(args) => args.run(&options),
        Command::Call(args) => args.run(&options),
        Command::Setup(args) => args.run(&options),
        Command::Doctor(args) => args.run(&options),
        Command::Service(args) => args.run(&options),
        Command::Completions(args) => args.run(&options),
        Command::Man(args) => args.run(&options),
        Command::Status => daemon::status(&options),
        Command::Statusline(args) => args.run(&options),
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
