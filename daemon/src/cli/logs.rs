//! `roomd logs`.

use std::io::{self, Write};
use std::process::ExitCode;

use roomd_proto::control::Done;
use serde_json::json;

use super::ids::Kind;
use super::output::columns;
use super::{Options, live};
use crate::core::view::View;
use crate::tools::jobs::transcript::TranscriptPage;

#[derive(clap::Args)]
pub struct Args {
    /// A thread or a task
    id: String,
    /// Go on printing what happens. With --json, print an entry on each line
    #[arg(short, long)]
    follow: bool,
    /// Follow, and stop when the newest job has ended or is held up
    #[arg(short = 'e', long, conflicts_with_all = ["tail", "failures_only"])]
    until_end: bool,
    /// Begin this many prompts before the end
    #[arg(short = 'n', long, value_name = "COUNT")]
    last: Option<usize>,
    /// Add reasoning, whole tool results and every other event
    #[arg(short, long)]
    verbose: bool,
    /// Print only the newest entries, with each tool call and its result as one
    #[arg(short, long, value_name = "COUNT", conflicts_with_all = ["follow", "last", "verbose"])]
    tail: Option<usize>,
    /// Print only the newest failures: of commands, other tools and turns
    #[arg(long, conflicts_with_all = ["follow", "last", "verbose"])]
    failures_only: bool,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let Self { id, follow, until_end, last, verbose, tail, failures_only } = self;
        let follow = follow || until_end;
        let mut daemon = options.daemon()?;
        let id = daemon.complete(&id, &[Kind::Thread, Kind::Task])?.id;
        if tail.is_some() || failures_only {
            let arguments = json!({ "id": id, "tail": tail, "failures_only": failures_only });
            return options.output().done(&daemon.call("thread_log", arguments)?);
        }
        let (mut cursor, mut entries, mut printed) = (None, Vec::new(), View::new());
        let stale = loop {
            let arguments = json!({
                "id": id, "cursor": cursor, "last": last, "follow": follow, "verbose": verbose,
                "until_end": until_end,
            });
            let request = daemon.call_request("thread_transcript", arguments, None);
            let Done { data, view } = daemon.follow(&request, live::progress())?;
            let page: TranscriptPage = serde_json::from_value(data)?;
            match (options.json, follow) {
                (true, true) => {
                    page.entries.iter().try_for_each(|entry| writeln!(io::stdout(), "{entry}"))?
                }
                (true, false) => entries.extend(page.entries),
                (false, _) if view == View::new() => {}
                (false, _) => {
                    let text = view.terminal_after(&printed, columns());
                    anstream::stdout().write_all(text.as_bytes())?;
                    printed = view;
                }
            }
            cursor = page.next_cursor;
            if cursor.is_none() {
                break page.stale;
            }
        };
        if options.json && !follow {
            let whole = json!({ "id": id, "stale": stale, "entries": entries });
            options.output().show(&whole, &View::new())?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
