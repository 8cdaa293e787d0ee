//! `roomd diff`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use base64::prelude::*;
use roomd_proto::control::Done;
use serde_json::json;

use super::bulk::Outcomes;
use super::ids::{Kind, WholeId};
use super::link::Daemon;
use super::work::TIMEOUT;
use super::{Options, output, pager};
use crate::core::view::{self, View};
use crate::tools::archive::group::GroupThread;
use crate::tools::checkout::patch::{self, PATCH};
use crate::tools::diff::Diff;

#[derive(clap::Args)]
pub struct Args {
    /// The thread, or a group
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
        // The patches of several threads would not apply as one.
        let kinds: &[Kind] =
            if self.patch { &[Kind::Thread] } else { &[Kind::Thread, Kind::Group] };
        let WholeId { kind, id } = daemon.complete(&self.id, kinds)?;
        if kind == Kind::Group {
            return self.run_for_group(options, &mut daemon, &id);
        }
        let done = self.read(&mut daemon, &id)?;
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

    fn read(&self, daemon: &mut Daemon, thread: &str) -> anyhow::Result<Done> {
        let tool = if self.patch { PATCH } else { "thread_diff" };
        let arguments = json!({ "thread_id": thread, "paths": self.paths });
        let request = daemon.call_request(tool, arguments, Some(TIMEOUT));
        daemon.request(&request)
    }

    /// One diff for each thread, under the names of its jobs.
    fn run_for_group(
        &self,
        options: &Options,
        daemon: &mut Daemon,
        group: &str,
    ) -> anyhow::Result<ExitCode> {
        let threads = daemon.threads_of_group(group)?;
        anyhow::ensure!(!threads.is_empty(), "no job of {group} has started.");
        let (mut outcomes, mut parts) = (Outcomes::new(options.output()), Vec::new());
        for GroupThread { thread_id, jobs } in threads {
            match self.read(daemon, &thread_id) {
                Ok(done) if !options.json => {
                    let diff: Diff = serde_json::from_value(done.data)?;
                    let names = Vec::from_iter(jobs.iter().map(|name| &**name)).join(", ");
                    let summary = View::new().heading(view::prose(&names)).then(diff.summary());
                    parts.push(coloured(&summary, &diff.patch, output::columns()));
                }
                outcome => outcomes.add(&thread_id, outcome)?,
            }
        }
        if !parts.is_empty() {
            pager::show(&parts.join("\n"), !self.no_pager)?;
        }
        outcomes.finish()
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
