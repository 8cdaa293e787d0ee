//! `roomd ls`.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::Options;
use super::ids::Kind;
use super::link::Daemon;
use super::output::print;
use crate::core::view::Render;
use crate::jobs::Gaps;
use crate::jobs::State;
use crate::jobs::group::MAX_JOBS;
use crate::jobs::list::urgency;
use crate::tools::jobs::list::{LONGEST_PAGE, ListOutput, Row};

/// The limit of `--all`.
pub const ALL: usize = usize::MAX;

/// How many calls in a row may finish no thread. A long history takes more than one.
const CALLS_WITHOUT_PROGRESS: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Show at most this many [default: 20, or all of a group]
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<NonZeroUsize>,
    /// Show every one, and look in every thread however long that takes
    #[arg(short, long, conflicts_with = "limit")]
    all: bool,
    /// Print only ids, one on each line
    #[arg(short, long)]
    quiet: bool,
}

/// Which threads and tasks to show.
#[derive(clap::Args, Default)]
pub struct Filter {
    /// Only those with all these words in their title, prompts or answers
    words: Vec<String>,
    /// Only those in one of these states, such as failed,paused
    #[arg(short, long = "state", value_name = "STATE", value_delimiter = ',')]
    pub states: Vec<State>,
    /// Only the threads of this GitHub repository
    #[arg(short, long, alias = "github-repo", value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Only those that were sent work from this directory
    #[arg(short, long)]
    mine: bool,
    /// Only the jobs of this group, in order
    #[arg(short, long, conflicts_with = "mine")]
    group: Option<String>,
    /// Only archived threads, which are otherwise left out
    #[arg(long, conflicts_with = "group")]
    archived: bool,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let default = if self.filter.group.is_some() { MAX_JOBS } else { 20 };
        let limit = if self.all { ALL } else { self.limit.map_or(default, NonZeroUsize::get) };
        let mut listed = self.filter.list(&mut options.daemon()?, limit)?;
        let data = json!(listed);
        let more =
            listed.next_cursor.take().map(|_| "There are more: add --all, or words to look for.");
        if self.quiet && !options.json {
            print(listed.threads.iter().map(id_line).collect::<String>())?;
            options.output().aside(&listed.gaps.view().line_if(more))?;
        } else {
            options.output().show(&data, &listed.view().line_if(more))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Filter {
    pub fn by_state(states: Vec<State>, archived: bool) -> Self {
        Self { states, archived, ..Self::default() }
    }

    pub fn list(&self, daemon: &mut Daemon, limit: usize) -> anyhow::Result<ListOutput> {
        if self.states.len() <= 1 {
            return self.read_pages(daemon, self.states.first().copied(), limit);
        }
        let mut listed = ListOutput::default();
        if self.group.is_some() {
            // A group is small, and has an order of its own.
            listed = self.read_pages(daemon, None, ALL)?;
            listed.threads.retain(|row| self.states.contains(&row.state));
        } else {
            for state in BTreeSet::from_iter(&self.states) {
                let mut part = self.read_pages(daemon, Some(*state), limit)?;
                // A job may have changed state since the last part was read.
                listed
                    .threads
                    .retain(|row| part.threads.iter().all(|newer| newer.id() != row.id()));
                listed.threads.append(&mut part.threads);
                listed.gaps.merge(part.gaps);
                listed.open_groups = part.open_groups;
                listed.next_cursor = listed.next_cursor.or(part.next_cursor);
            }
            listed.threads.sort_by_key(|row| (urgency(row.state), Reverse(row.updated_at)));
        }
        if listed.threads.len() > limit {
            listed.threads.truncate(limit);
            // No one cursor continues several lists. It says only that there are more.
            listed.next_cursor.get_or_insert_default();
        }
        Ok(listed)
    }

    /// As `thread_list` takes it, less the states.
    pub fn arguments(&self, daemon: &mut Daemon) -> anyhow::Result<Value> {
        let group = self.group.as_deref().map(|typed| daemon.complete(typed, &[Kind::Group]));
        Ok(json!({
            "query": self.words.join(" "),
            "github_repo": self.repo,
            "mine": self.mine,
            "group": group.transpose()?.map(|whole| whole.id),
            "archived": self.archived,
        }))
    }

    /// As many pages as it takes, joined into one.
    fn read_pages(
        &self,
        daemon: &mut Daemon,
        state: Option<State>,
        limit: usize,
    ) -> anyhow::Result<ListOutput> {
        let mut arguments = self.arguments(daemon)?;
        arguments["state"] = json!(state);
        arguments["read_all"] = json!(limit == ALL);
        let (mut threads, mut gaps, mut cursor) = (Vec::new(), Gaps::default(), None);
        loop {
            arguments["limit"] = json!(LONGEST_PAGE.min(limit - threads.len()));
            arguments["cursor"] = json!(cursor);
            let mut page = read_page(daemon, &arguments)?;
            // Once it has been given up on, later pages do not wait for the same threads again.
            if limit == ALL && gaps.unread_threads == 0 {
                page = repeat_until_read(daemon, &arguments, page)?;
            }
            threads.append(&mut page.threads);
            gaps.merge(page.gaps);
            if page.next_cursor.is_none() || threads.len() >= limit {
                return Ok(ListOutput { gaps, threads, ..page });
            }
            cursor = page.next_cursor;
        }
    }
}

/// A job of a group that has not been sent has only its request's id.
fn id_line(row: &Row) -> String {
    let id =
        if row.id().is_empty() { row.request_id.as_deref().unwrap_or_default() } else { row.id() };
    format!("{id}\n")
}

fn read_page(daemon: &mut Daemon, arguments: &Value) -> anyhow::Result<ListOutput> {
    Ok(serde_json::from_value(daemon.call("thread_list", arguments)?.data)?)
}

/// One call reads threads for a few seconds only.
fn repeat_until_read(
    daemon: &mut Daemon,
    arguments: &Value,
    mut page: ListOutput,
) -> anyhow::Result<ListOutput> {
    let (mut fewest_unread, mut idle_calls) = (page.gaps.unread_threads, 0);
    while page.gaps.unread_threads > 0 && !page.gaps.stale && idle_calls < CALLS_WITHOUT_PROGRESS {
        page = read_page(daemon, arguments)?;
        if page.gaps.unread_threads < fewest_unread {
            (fewest_unread, idle_calls) = (page.gaps.unread_threads, 0);
        } else {
            idle_calls += 1;
        }
    }
    Ok(page)
}
