//! `roomd ls`.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::Options;
use super::age::parse_since;
use super::ids::Kind;
use super::link::Daemon;
use super::output::{self, Output};
use crate::core::clock::Millis;
use crate::core::view::Render;
use crate::jobs::State;
use crate::jobs::group::MAX_JOBS;
use crate::tools::jobs::list::{LONGEST_PAGE, ListOutput, Row};

/// The limit of `--all`.
pub const ALL: usize = usize::MAX;

const MORE: &str = "There are more: add --all, or words to look for.";

/// How many calls in a row may finish no thread. A long history takes more than one.
const CALLS_WITHOUT_PROGRESS: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Only those that have changed since then: today, yesterday, a date, or a time such as 12h
    #[arg(long, value_name = "WHEN", value_parser = parse_since, conflicts_with = "group")]
    since: Option<Millis>,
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
    states: Vec<State>,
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
    /// `roomd watch` does not take it.
    #[arg(skip)]
    changed_since: Option<Millis>,
}

impl Args {
    pub fn run(mut self, options: &Options) -> anyhow::Result<ExitCode> {
        self.filter.changed_since = self.since;
        let default = if self.filter.group.is_some() { MAX_JOBS } else { 20 };
        let limit = if self.all { ALL } else { self.limit.map_or(default, NonZeroUsize::get) };
        let (mut daemon, output) = (options.daemon()?, options.output());
        if options.json {
            let listed = self.filter.list(&mut daemon, limit)?;
            output.show(&listed, &listed.view())?;
        } else if self.quiet {
            self.print_ids(&mut daemon, &output, limit)?;
        } else {
            self.print_table(&mut daemon, &output, limit)?;
        }
        if let [word] = &self.filter.words[..]
            && self.filter.states.is_empty()
            && word.parse::<State>().is_ok()
        {
            output::note(&format!("That searched for a word. For the state, use --state {word}."))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn print_ids(&self, daemon: &mut Daemon, output: &Output, limit: usize) -> anyhow::Result<()> {
        let listed = self.filter.read_pages(daemon, limit, &mut |rows, _| {
            let lines: String = rows.drain(..).map(|row| id_line(&row)).collect();
            io::stdout().write_all(lines.as_bytes())
        })?;
        Ok(output.aside(&listed.gaps.view().line_if(listed.next_cursor.map(|_| MORE)))?)
    }

    /// A list of several pages is printed as it is read, so what it lacks is said after it.
    fn print_table(
        &self,
        daemon: &mut Daemon,
        output: &Output,
        limit: usize,
    ) -> anyhow::Result<()> {
        let mut table = None;
        let mut listed = self.filter.read_pages(daemon, limit, &mut |rows, is_last| {
            if is_last && table.is_none() {
                return Ok(());
            }
            let table = table.get_or_insert_with(|| Row::streamed_table(rows, output::columns()));
            let text = table.add(rows.drain(..).map(|row| row.cells()));
            anstream::stdout().write_all(text.as_bytes())
        })?;
        let more = listed.next_cursor.take().map(|_| MORE);
        if table.is_none() {
            return Ok(output.show(&listed, &listed.view().line_if(more))?);
        }
        let notes =
            listed.gaps.view().then(listed.open_groups_view()).line_if(listed.groups_line());
        let notes = notes.line_if(more);
        let notes = notes.terminal(output::columns());
        if !notes.is_empty() {
            write!(anstream::stdout(), "\n{notes}")?;
        }
        Ok(())
    }
}

impl Filter {
    pub fn by_state(states: Vec<State>, archived: bool) -> Self {
        Self { states, archived, ..Self::default() }
    }

    /// As many pages as it takes, joined into one.
    pub fn list(&self, daemon: &mut Daemon, limit: usize) -> anyhow::Result<ListOutput> {
        self.read_pages(daemon, limit, &mut |_, _| Ok(()))
    }

    /// As `thread_list` takes it.
    pub fn arguments(&self, daemon: &mut Daemon) -> anyhow::Result<Value> {
        let group = self.group.as_deref().map(|typed| daemon.complete(typed, &[Kind::Group]));
        Ok(json!({
            "query": self.words.join(" "),
            "states": self.states,
            "github_repo": self.repo,
            "mine": self.mine,
            "group": group.transpose()?.map(|whole| whole.id),
            "archived": self.archived,
        }))
    }

    fn drop_older(&self, page: &mut ListOutput) {
        let Some(since) = self.changed_since else { return };
        let is_older = |row: &Row| row.updated_at.is_some_and(|at| at < since);
        // The rows that need nobody come last, and the newest of them first.
        if page.threads.last().is_some_and(|row| is_older(row) && row.state.is_final()) {
            page.next_cursor = None;
        }
        page.threads.retain(|row| !is_older(row));
    }

    /// After each page, `take_rows` gets the rows so far, and whether they are the last. The result
    /// has the rows that it leaves.
    fn read_pages(
        &self,
        daemon: &mut Daemon,
        limit: usize,
        take_rows: &mut dyn FnMut(&mut Vec<Row>, bool) -> io::Result<()>,
    ) -> anyhow::Result<ListOutput> {
        let mut arguments = self.arguments(daemon)?;
        arguments["read_all"] = json!(limit == ALL);
        let (mut listed, mut count) = (ListOutput::default(), 0);
        loop {
            arguments["limit"] = json!(LONGEST_PAGE.min(limit - count));
            arguments["cursor"] = json!(listed.next_cursor);
            let mut page = read_page(daemon, &arguments)?;
            // Once it has been given up on, later pages do not wait for the same threads again.
            if limit == ALL && listed.gaps.unread_threads == 0 {
                page = repeat_until_read(daemon, &arguments, page)?;
            }
            self.drop_older(&mut page);
            count += page.threads.len();
            listed.groups.append(&mut page.groups);
            listed.threads.append(&mut page.threads);
            listed.gaps.merge(page.gaps);
            (listed.next_cursor, listed.open_groups) = (page.next_cursor, page.open_groups);
            let is_last = listed.next_cursor.is_none() || count >= limit;
            take_rows(&mut listed.threads, is_last)?;
            if is_last {
                return Ok(listed);
            }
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
