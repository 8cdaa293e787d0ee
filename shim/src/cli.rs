//! The `room-mcp` command: arguments, signals and the exit status.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lexopt::Arg;
use roomd_proto::handshake::Role;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::{Client, Error, forward};

const HELP: &str = "\
Gives a coding agent roomd's tools, as an MCP server on standard input and output.
Starts the daemon if none is running. `roomd setup` registers it with your agents.

Usage: room-mcp [OPTIONS]

Options:
      --env-file <FILE>  Read settings from FILE, one NAME=value per line
  -h, --help             Print help
  -V, --version          Print version

The environment wins over --env-file, which wins over ~/.config/roomd/env.";

enum Action {
    Serve { env_file: Option<PathBuf> },
    Print(String),
}

pub fn main() -> ExitCode {
    let outcome = match parse() {
        Ok(Action::Serve { env_file }) => serve(env_file),
        Ok(Action::Print(text)) => writeln!(io::stdout(), "{text}").map_err(Into::into),
        Err(problem) => Err(format!("{problem}; see `room-mcp --help`").into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            print_error(&*problem);
            ExitCode::FAILURE
        }
    }
}

fn parse() -> Result<Action, lexopt::Error> {
    let mut parser = lexopt::Parser::from_env();
    let mut env_file = None;
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Long("env-file") if env_file.is_some() => {
                return Err("--env-file can be given only once".into());
            }
            Arg::Long("env-file") => env_file = Some(parser.value()?.into()),
            Arg::Short('h') | Arg::Long("help") => return Ok(Action::Print(HELP.to_owned())),
            Arg::Short('V') | Arg::Long("version") => {
                return Ok(Action::Print(format!("room-mcp {}", roomd_proto::version())));
            }
            _ => return Err(argument.unexpected()),
        }
    }
    Ok(Action::Serve { env_file })
}

fn serve(env_file: Option<PathBuf>) -> Result<(), Box<dyn std::error::Error>> {
    // Agents end the shim with these, so they are no error. The daemon finishes any write it has
    // sent.
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(
            signal,
            0,
            Arc::new(AtomicBool::new(true)),
        )?;
    }
    let mut client = Client::new(Role::Agent, env_file.as_deref())?;
    let link = match client.connect() {
        Ok(link) => Some(link),
        Err(
            refusal @ (Error::Refused(_)
            | Error::Denied { .. }
            | Error::ForeignPeer(_)
            | Error::Paths(_)),
        ) => {
            return Err(refusal.into());
        }
        // This may pass, and until it does the agent's requests are answered with the cause.
        Err(trouble) => {
            print_error(&trouble);
            None
        }
    };
    Ok(forward::run(client, link)?)
}

fn print_error(problem: &dyn std::error::Error) {
    let line = problem.to_string().replace(char::is_control, " ");
    let _ = writeln!(io::stderr(), "room-mcp: {line}");
}
