//! `roomd ls`.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::Options;
use super::ids::Kind;
use super::link::Daemon;
use crate::core::view::Render;
use crate::jobs::Gaps;
use crate::jobs::State;
use crate::jobs::group::MAX_JOBS;
use crate::tools::jobs::list::{LONGEST_PAGE, ListOutput};

/// The limit of `--all`.
const ALL: usize = usize::MAX;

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
}

/// Which threads and tasks to show.
#[derive(clap::Args)]
pub struct Filter {
    /// Only those with all these words in their title, prompts or answers
    words: Vec<String>,
    /// Only those in this state
    #[arg(short, long)]
    state: Option<State>,
    /// Only the threads of this GitHub repository
    #[arg(short, long, alias = "github-repo", value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Only those that were sent work from this directory
    #[arg(short, long)]
    mine: bool,
    /// Only the jobs of this group, in order
    #[arg(short, long, conflicts_with = "mine")]
    group: Option<String>,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let default = if self.filter.group.is_some() { MAX_JOBS } else { 20 };
        let limit = if self.all { ALL } else { self.limit.map_or(default, NonZeroUsize::get) };
        let mut listed = self.filter.list(&mut options.daemon()?, limit)?;
        let data = json!(listed);
        let more =
            listed.next_cursor.take().map(|_| "There are more: add --all, or words to look for.");
        options.output().show(&data, &listed.view().line_if(more))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Filter {
    /// As many pages as it takes, joined into one.
    pub fn list(&self, daemon: &mut Daemon, limit: usize) -> anyhow::Result<ListOutput> {
        let group = self.group.as_deref().map(|typed| daemon.complete(typed, &[Kind::Group]));
        let group = group.transpose()?.map(|whole| whole.id);
        let (mut threads, mut gaps, mut cursor) = (Vec::new(), Gaps::default(), None);
        loop {
            let arguments = json!({
                "query": self.words.join(" "),
                "state": self.state,
                "github_repo": self.repo,
                "mine": self.mine,
                "group": group,
                "limit": LONGEST_PAGE.min(limit - threads.len()),
                "cursor": cursor,
                "read_all": limit == ALL,
            });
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
