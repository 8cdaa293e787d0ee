//! `roomd man`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Command, CommandFactory, arg};
use serde_json::json;

use super::{Cli, Options};
use crate::core::view::{self, View};
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    /// Such as ~/.local/share/man/man1
    folder: PathBuf,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let folder = self.folder.display().to_string();
        fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.folder))
            .and_then(|()| clap_mangen::generate_to(shim(), &self.folder))
            .with_context(|| format!("cannot write the man pages to {folder}"))?;
        let done = View::new().line(words!["Wrote the man pages to ", view::name(&folder)]);
        options.output().show(&json!({ "folder": folder }), &done)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The shim is too small to have clap itself.
fn shim() -> Command {
    Command::new("room-mcp")
        .version(roomd_proto::version().to_string())
        .about("The MCP server that a coding agent starts to reach roomd")
        .long_about(
            "Speaks MCP on standard input and output, and forwards each call to the user's daemon. \
             If none runs, it starts one. `roomd setup` registers it with your agents.",
        )
        .arg(arg!(--"env-file" <FILE> "Read settings from this file too"))
}
