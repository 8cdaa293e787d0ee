//! `thread_list`: find work again, with what needs the person first.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::list_group;
pub use super::list_row::Row;
use crate::backends::cloudroom::names::GithubRepo;
use crate::core::schema::TERMINAL;
use crate::core::view::{self, Line, RESULT_BYTES, Render, View};
use crate::core::{Call, Error, Result};
use crate::jobs::group::{self, MAX_JOBS};
use crate::jobs::list::{ListQuery, ListedJob, SortKey};
use crate::jobs::{Gaps, GroupId, JobId, Jobs, SentWork, State};
use crate::words;

pub const ABOUT: &str =
    "List or search Cloud threads, those that need the person first, then running, then newest.";

pub const LONGEST_PAGE: usize = 100;
const QUERY_BYTES: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// Plain words that must all be in the title, prompts or answers.
    query: Option<String>,
    state: Option<State>,
    /// Any of these states.
    #[schemars(extend("x-toolset" = TERMINAL))]
    states: Option<Vec<State>>,
    /// owner/name.
    github_repo: Option<GithubRepo>,
    /// Only what was sent from this directory, with request_ids and groups.
    mine: Option<bool>,
    /// Only this group's jobs, in order.
    pub(super) group: Option<GroupId>,
    archived: Option<bool>,
    /// Default 20.
    #[schemars(range(min = 1, max = LONGEST_PAGE))]
    limit: Option<usize>,
    /// The next_cursor of the last page.
    cursor: Option<String>,
    /// Slower: query and state look past the 200 newest threads.
    read_all: Option<bool>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ListOutput {
    pub next_cursor: Option<String>,
    #[serde(flatten)]
    pub gaps: Gaps,
    /// With `mine`: the groups that have not ended, whose jobs may have no thread yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open_groups: Vec<GroupId>,
    /// For the person: the groups of the threads on the first page, whose rows do not name them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupId>,
    pub threads: Vec<Row>,
}

impl Input {
    /// Also gives what was sent from the caller's directory, if only that is asked for.
    pub(super) async fn query(&self, jobs: &Jobs, call: &Call) -> Result<(ListQuery, SentWork)> {
        let limit = self.limit.unwrap_or(if self.group.is_some() { MAX_JOBS } else { 20 });
        let is_mine = self.mine == Some(true) && self.group.is_none();
        let sent = if is_mine {
            jobs.sent_from(call.caller.identity().directory).await?
        } else {
            SentWork::default()
        };
        let reads_all = self.read_all.unwrap_or(false);
        let query = ListQuery {
            only: is_mine.then(|| Arc::new(sent.jobs.keys().cloned().collect())),
            words: search_words(self.query.clone())?,
            states: self.states.iter().flatten().copied().chain(self.state).collect(),
            repo: self.github_repo.as_ref().map(GithubRepo::to_string),
            is_archived: self.archived.unwrap_or(false),
            after: parse_cursor(self.cursor.as_deref())?,
            // The one past the limit shows whether there are more.
            limit: limit + 1,
            reads_all,
            follows_page: reads_all && self.cursor.is_some() && call.caller.is_person(),
        };
        Ok((query, sent))
    }
}

pub async fn list(jobs: Arc<Jobs>, call: Call, input: Input) -> Result<ListOutput> {
    let (query, sent) = input.query(&jobs, &call).await?;
    let limit = query.limit - 1;
    let (found, mut gaps) = match &input.group {
        Some(group) => list_group::rows(&jobs, group, &query).await?,
        None => {
            let page = jobs.list(&query).await?;
            (page.jobs.iter().map(|job| row_of(job, &sent)).collect(), page.gaps)
        }
    };
    if gaps.unread_threads > 0 {
        let is_filtered = query.words.is_some() || query.states.is_filter();
        gaps.note = Some(how_to_read_the_rest(&call, is_filtered && !query.reads_all).to_owned());
    }

    let (count, open_groups) = (found.len(), sent.open_groups);
    let mut spent = view::weight(&gaps) + view::weight(&open_groups);
    let (mut rows, mut last_key) = (Vec::new(), None);
    for (key, row) in found.into_iter().take(limit) {
        spent += view::weight(&row);
        if spent > RESULT_BYTES && !call.caller.is_person() {
            break;
        }
        rows.push(row);
        last_key = Some(key);
    }
    let next_cursor = last_key.filter(|_| rows.len() < count).map(|key| key.to_string());
    let mut groups = Vec::new();
    if call.caller.is_person() && input.group.is_none() && input.cursor.is_none() {
        let threads = rows.iter().filter_map(|row| row.thread_id.clone()).collect();
        // The store logs a fault, and the list is worth having without them.
        groups.extend(group::of_threads(call.caller.core, threads).await.unwrap_or_default());
    }
    Ok(ListOutput { next_cursor, gaps, open_groups, groups, threads: rows })
}

fn row_of(job: &ListedJob, sent: &SentWork) -> (SortKey, Row) {
    let sent = match &job.id {
        JobId::Thread(id) => sent.jobs.get(&**id),
        JobId::Task(id) => sent.jobs.get(&**id),
        JobId::Request(_) => None,
    };
    (job.sort_key, Row::of_listed(job, sent))
}

fn how_to_read_the_rest(call: &Call, needs_all: bool) -> &'static str {
    match (needs_all, call.caller.is_person()) {
        (true, true) => "`roomd ls` reads them all if you add --all.",
        (true, false) => "Repeat this call with read_all: true until no thread is unread.",
        (false, _) => "Each repeat reads more of them.",
    }
}

/// `None` if there is nothing to search for.
pub(super) fn search_words(query: Option<String>) -> Result<Option<String>> {
    match query.filter(|query| !query.trim().is_empty()) {
        Some(words) if words.len() > QUERY_BYTES => {
            Err(Error::invalid("query", format!("must be at most {QUERY_BYTES} bytes")))
        }
        words => Ok(words),
    }
}

pub(super) fn parse_cursor(cursor: Option<&str>) -> Result<Option<SortKey>> {
    cursor.map(str::parse).transpose().map_err(|rule| Error::invalid("cursor", rule))
}

impl ListOutput {
    pub fn groups_line(&self) -> Option<Line> {
        let names = self.groups.iter().flat_map(|group| [" ".into(), view::name(group)]);
        (!self.groups.is_empty())
            .then(|| Line(["Groups:".into()].into_iter().chain(names).collect()))
    }

    pub fn open_groups_view(&self) -> View {
        let add = |view: View, group: &GroupId| view.field("Open group", view::name(group));
        self.open_groups.iter().fold(View::new(), add)
    }
}

impl Render for ListOutput {
    fn view(&self) -> View {
        let view = self.gaps.view().line_if(self.threads.is_empty().then_some("No threads found."));
        let view = view.then(self.open_groups_view());
        let more = |cursor| words!["There are more, at cursor ", view::name(cursor)];
        view.then(Row::table(&self.threads))
            .line_if(self.groups_line())
            .line_if(self.next_cursor.as_deref().map(more))
    }
}
