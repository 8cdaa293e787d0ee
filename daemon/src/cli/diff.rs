//! `roomd diff`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use base64::prelude::*;
use roomd_proto::control::Done;
use serde_json::json;

use super::ids::Kind;
use super::work::TIMEOUT;
use super::{Options, output, pager};
use crate::core::view::{self, View};
use crate::tools::checkout::patch::{self, PATCH};
use crate::tools::diff::Diff;

#[derive(clap::Args)]
pub struct Args {
    /// The thread
    id: String,
    /// Only these files or folders
    paths: Vec<String>,
    /// Print only a patch that `git apply` takes
    #[arg(long)]
    patch: bool,
    /// Do not use a pager on a terminal
    #[arg(long)]
    no_pager: bool,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        let thread = daemon.complete(&self.id, &[Kind::Thread])?.id;
        let tool = if self.patch { PATCH } else { "thread_diff" };
        let arguments = json!({ "thread_id": thread, "paths": self.paths });
        let request = daemon.call_request(tool, arguments, Some(TIMEOUT));
        let done = daemon.request(&request)?;
        if options.json {
            return options.output().done(&done);
        }
        if self.patch {
            self.print_patch(options, done)?;
        } else {
            let diff: Diff = serde_json::from_value(done.data)?;
            self.show(&diff.summary(), &diff.patch)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The exact bytes, except on a terminal, which would obey the escape codes among them.
    fn print_patch(&self, options: &Options, done: Done) -> anyhow::Result<()> {
        options.output().aside(&done.view)?;
        let answer: patch::Output = serde_json::from_value(done.data)?;
        let patch = BASE64_STANDARD.decode(answer.patch_base64)?;
        if io::stdout().is_terminal() {
            self.show(&View::new(), &String::from_utf8_lossy(&patch))?;
        } else {
            output::print_bytes(&patch)?;
        }
        Ok(())
    }

    fn show(&self, summary: &View, patch: &str) -> io::Result<()> {
        pager::show(&coloured(summary, patch, output::columns()), !self.no_pager)
    }
}

pub fn coloured(summary: &View, patch: &str, columns: usize) -> String {
    let parts = [
        summary.terminal(columns),
        view::terminal_patch(patch, columns),
        View::new().hidden_in(patch).terminal(columns),
    ];
    let parts: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.join("\n")
}
