//! `thread_list`: find work again, with what needs the person first.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backends::cloudroom::names::GithubRepo;
use crate::core::clock::Millis;
use crate::core::view::{self, Line, RESULT_BYTES, Render, View, inert};
use crate::core::{Call, Error, Result};
use crate::jobs::list::{ListQuery, ListedJob, SortKey};
use crate::jobs::{Gaps, JobId, Jobs, State};
use crate::words;

pub const ABOUT: &str =
    "List or search Cloud threads, those that need the person first, then running, then newest.";

pub const LONGEST_PAGE: usize = 100;
const QUERY_BYTES: usize = 500;
const TITLE_CHARS: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// Plain words, all of which must be in the thread's title, prompts or answers.
    query: Option<String>,
    state: Option<State>,
    /// owner/name.
    github_repo: Option<GithubRepo>,
    /// Default 20.
    #[schemars(range(min = 1, max = LONGEST_PAGE))]
    limit: Option<usize>,
    /// The next_cursor of the last page.
    cursor: Option<String>,
    /// Slower: query and state look past the 200 newest threads.
    read_all: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct ListOutput {
    pub next_cursor: Option<String>,
    #[serde(flatten)]
    pub gaps: Gaps,
    pub threads: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    pub state: State,
    pub title: Option<String>,
    github_repo: Option<String>,
    updated_at: Millis,
}

pub async fn list(jobs: Arc<Jobs>, call: Call, input: Input) -> Result<ListOutput> {
    let limit = input.limit.unwrap_or(20);
    let query = ListQuery {
        words: search_words(input.query)?,
        state: input.state,
        repo: input.github_repo.map(|repo| repo.to_string()),
        after: parse_cursor(input.cursor.as_deref())?,
        // The one past the limit shows whether there are more.
        limit: limit + 1,
        reads_all: input.read_all.unwrap_or(false),
    };
    let page = jobs.list(&query).await?;
    let mut gaps = page.gaps;
    if gaps.unread_threads > 0 {
        let is_filtered = query.words.is_some() || query.state.is_some();
        gaps.note = Some(how_to_read_the_rest(&call, is_filtered && !query.reads_all).to_owned());
    }

    let (mut rows, mut spent) = (Vec::new(), view::weight(&gaps));
    for job in page.jobs.iter().take(limit) {
        let row = Row::of(job);
        spent += view::weight(&row);
        if spent > RESULT_BYTES && !call.caller.is_person() {
            break;
        }
        rows.push(row);
    }
    let next_cursor = match page.jobs[..rows.len()].last() {
        Some(last) if rows.len() < page.jobs.len() => Some(last.sort_key.to_string()),
        _ => None,
    };
    Ok(ListOutput { next_cursor, gaps, threads: rows })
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

impl Row {
    fn of(job: &ListedJob) -> Self {
        let (thread_id, task_id) = match &job.id {
            JobId::Thread(id) => (Some(id.to_string()), None),
            JobId::Task(id) => (None, Some(id.to_string())),
            JobId::Request(_) => (None, None),
        };
        Self {
            thread_id,
            task_id,
            state: job.state,
            title: job.title.as_deref().map(|title| inert::excerpt(title, TITLE_CHARS).into()),
            github_repo: job.repo.clone(),
            updated_at: job.updated_at,
        }
    }

    pub fn id(&self) -> &str {
        self.thread_id.as_deref().or(self.task_id.as_deref()).unwrap_or_default()
    }

    fn cells(&self) -> [Line; 5] {
        let repo = match (&self.github_repo, &self.task_id) {
            (Some(repo), _) => view::tail(repo),
            (None, Some(_)) => "local task".into(),
            (None, None) => "-".into(),
        };
        let title = view::text(self.title.as_deref().unwrap_or_default());
        [view::name(self.id()), view::state(self.state), view::age(self.updated_at), repo, title]
            .map(Line::from)
    }
}

impl Render for ListOutput {
    fn view(&self) -> View {
        let mut view = self.gaps.view();
        if self.threads.is_empty() {
            view = view.line("No threads found.");
        }
        let rows = self.threads.iter().map(Row::cells);
        let more = |cursor| words!["There are more, at cursor ", view::name(cursor)];
        view.table(["Id", "State", "Age", "Repository", "Title"], rows)
            .line_if(self.next_cursor.as_deref().map(more))
    }
}
