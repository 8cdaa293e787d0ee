//! `roomd archive` and `roomd unarchive`.

use std::collections::HashSet;
use std::process::ExitCode;
use std::time::Duration;

use clap::ArgGroup;
use serde_json::json;

use super::age::parse_age;
use super::bulk::Outcomes;
use super::confirm::Confirm;
use super::ids::Kind;
use super::link::Daemon;
use super::ls::{self, Filter};
use super::{Options, live};
use crate::core::clock::{self, Millis};
use crate::core::view::{self, Render, View};
use crate::jobs::State;
use crate::tools::archive::preview::{Candidate, Preview, THREADS_PER_CALL};
use crate::tools::archive::{ARCHIVE, ArchiveCode, Input};
use crate::words;

#[derive(clap::Args)]
pub struct Archive {
    #[command(flatten)]
    selection: Selection,
    /// Also archive threads that are running, or whose work is only in their sandbox
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("which").required(true).multiple(true)))]
pub struct Selection {
    /// Threads, requests or groups
    #[arg(group = "which", value_name = "ID")]
    ids: Vec<String>,
    /// Only threads in one of these states, such as completed,failed
    #[arg(short, long = "state", group = "which", value_name = "STATE", value_delimiter = ',')]
    states: Vec<State>,
    /// Only threads that have not changed for this long, such as 12h, 7d or 2w
    #[arg(long, group = "which", value_name = "TIME", value_parser = parse_age)]
    older_than: Option<Duration>,
    /// Show the list, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    confirm: Confirm,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Archive { force: bool },
    Restore,
}

impl Archive {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        self.selection.run(options, Action::Archive { force: self.force })
    }
}

impl Selection {
    pub fn unarchive(self, options: &Options) -> anyhow::Result<ExitCode> {
        self.run(options, Action::Restore)
    }

    fn run(&self, options: &Options, action: Action) -> anyhow::Result<ExitCode> {
        let (mut daemon, output) = (options.daemon()?, options.output());
        let (archived, force) =
            (action != Action::Restore, action == Action::Archive { force: true });
        let (ids, is_bulk) = self.thread_ids(&mut daemon, action)?;
        let preview = self.preview(&mut daemon, &ids, archived)?;
        if preview.threads.is_empty() {
            let nothing = if archived { "Nothing to archive." } else { "Nothing to restore." };
            let data = if self.dry_run { json!(preview) } else { json!({ "results": [] }) };
            output.show(&data, &View::new().line(nothing))?;
            return Ok(ExitCode::SUCCESS);
        }

        let is_refused = |thread: &Candidate| thread.risk.is_some() && !force;
        let chosen = preview.threads.iter().filter(|thread| !is_refused(thread)).count();
        let (verb, left_out) =
            (if archived { "Archive" } else { "Restore" }, preview.threads.len() - chosen);
        let list = preview.view().line_if((left_out > 0).then(|| {
            words![
                "Without --force, this leaves out ",
                view::count(left_out, "thread"),
                " at risk."
            ]
        }));
        if self.dry_run {
            output.show(&preview, &list)?;
            return Ok(ExitCode::SUCCESS);
        }
        if is_bulk && chosen > 0 {
            let question = format!("{verb} {chosen} of these {}", preview.threads.len());
            self.confirm.require(&output, &list, &question)?;
        }

        let mut outcomes = Outcomes::new(output);
        for Candidate { thread_id, risk, .. } in preview.threads {
            let outcome = match risk {
                // The person did not agree to this one, even if it has become safe since.
                Some(reason) if !force => Err(ArchiveCode::refusal(&thread_id, &reason).into()),
                // Force covers only a risk that the person was shown.
                risk => {
                    let force = risk.is_some();
                    daemon.call(ARCHIVE, Input { thread_id: thread_id.clone(), archived, force })
                }
            };
            outcomes.add(&thread_id, outcome)?;
        }
        outcomes.finish()
    }

    /// Also says whether the person has to see the list first.
    fn thread_ids(
        &self,
        daemon: &mut Daemon,
        action: Action,
    ) -> anyhow::Result<(Vec<String>, bool)> {
        if self.ids.is_empty() {
            let filter = Filter::by_state(self.states.clone(), action == Action::Restore);
            let listed = filter.list(daemon, ls::ALL)?;
            let old = listed
                .threads
                .into_iter()
                .filter(|row| row.updated_at.is_some_and(|at| self.is_old(at)));
            return Ok((old.filter_map(|row| row.thread_id).collect(), true));
        }
        let mut ids = Vec::new();
        let mut is_bulk = self.ids.len() > 1;
        for whole in daemon.complete_all(&self.ids, &[Kind::Thread, Kind::Group])? {
            is_bulk |= whole.kind == Kind::Group;
            ids.extend(daemon.threads_of(whole)?);
        }
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        Ok((ids, is_bulk))
    }

    /// The threads that pass the filters, and are not yet as they should become.
    fn preview(
        &self,
        daemon: &mut Daemon,
        ids: &[String],
        archived: bool,
    ) -> anyhow::Result<Preview> {
        let (mut threads, mut show) = (Vec::new(), live::progress());
        for (index, some) in ids.chunks(THREADS_PER_CALL).enumerate() {
            let (done, all) = (view::number(index * THREADS_PER_CALL), ids.len());
            show(View::new().line(words![
                "Checked ",
                done,
                " of ",
                view::count(all, "thread"),
                "…"
            ]));
            let arguments = json!({ "thread_ids": some, "assess": archived });
            let read: Preview =
                serde_json::from_value(daemon.call("archive_preview", arguments)?.data)?;
            threads.extend(read.threads.into_iter().filter(|thread| {
                thread.archived != archived
                    && self.is_old(thread.updated_at)
                    && (self.states.is_empty() || self.states.contains(&thread.state))
            }));
        }
        Ok(Preview { threads })
    }

    fn is_old(&self, updated_at: Millis) -> bool {
        self.older_than.is_none_or(|age| updated_at <= clock::ago(age))
    }
}
