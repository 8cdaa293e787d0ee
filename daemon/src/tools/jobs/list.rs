//! `thread_list`: find work again, with what needs the person first.

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryFutureExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::catch_up::{self, Page};
use super::gaps::Gaps;
use crate::backends::cloudroom::mirror::Repos;
use crate::backends::cloudroom::mirror::cache::{Entry, Query, SortKey};
use crate::backends::cloudroom::names::{GithubRepo, PERSONAL_PROJECT, ProjectId};
use crate::backends::cloudroom::{CloudroomSession, ProjectRef, is_outage};
use crate::core::clock::Millis;
use crate::core::view::{self, Line, RESULT_BYTES, Render, View, inert};
use crate::core::{Call, Error, Result};
use crate::jobs::{Job, State};
use crate::words;

pub const ABOUT: &str =
    "List or search Cloud threads, those that need the person first, then running, then newest.";

pub const LONGEST_PAGE: usize = 100;
const QUERY_BYTES: usize = 500;
const TITLE_CHARS: usize = 100;

#[derive(Clone, Deserialize, JsonSchema)]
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
    thread_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<String>,
    pub state: State,
    title: Option<String>,
    github_repo: Option<GithubRepo>,
    updated_at: Millis,
    #[serde(skip)]
    place: SortKey,
}

pub async fn list(session: Arc<CloudroomSession>, call: Call, input: Input) -> Result<ListOutput> {
    session.server.cache().consistently(|| read(&session, &call, input.clone())).await
}

async fn read(session: &CloudroomSession, call: &Call, input: Input) -> Result<ListOutput> {
    let words = search_words(input.query)?;
    let after = parse_cursor(input.cursor.as_deref())?;
    input.github_repo.iter().try_for_each(|repo| session.allow_repo(repo))?;

    let (repos, outage) = refresh(session).await?;
    let limit = input.limit.unwrap_or(20);
    let query = Query {
        server: Some(session.server.name().to_owned()),
        projects: visible_projects(session, call, &repos, input.github_repo.as_ref()),
        state: input.state,
        words,
        after,
        limit: limit + 1,
    };
    let reads_all = input.read_all.unwrap_or(false);
    let mut gaps = Gaps::default();
    let page = match &outage {
        None => catch_up::current_page(session, &query, reads_all).await?,
        Some(outage) => {
            let page = cached_page(session, &query).await?;
            gaps.note_outage(outage);
            gaps.as_of = page.entries.iter().map(|entry| entry.as_of).max();
            page
        }
    };
    gaps.skipped_threads = session.server.skipped_threads() + page.skipped;
    gaps.unread_threads = page.unread;
    if page.unread > 0 {
        let needs_all = query.needs_events() && !reads_all;
        gaps.note = Some(how_to_read_the_rest(call, needs_all).to_owned());
    }

    let mut rows: Vec<Row> =
        page.entries.into_iter().map(|entry| Row::of_thread(entry, &repos)).collect();
    if input.github_repo.is_none() {
        for jobs in call.caller.jobs() {
            match jobs.list().await {
                Ok(jobs) => {
                    rows.extend(jobs.into_iter().filter_map(|job| Row::of_job(job, &query)))
                }
                Err(error) => gaps.note_journal_error(&error),
            }
        }
    }
    if let Some(outage) = outage.as_ref().filter(|_| rows.is_empty())
        && session.server.cache().newest(session.server.name(), 1).await?.is_empty()
    {
        return Err(outage.clone());
    }
    rows.sort_by_key(|row| row.place);

    let mut spent = view::weight(&gaps);
    let fits = |row: &&Row| {
        spent += view::weight(row);
        spent <= RESULT_BYTES || call.caller.is_person()
    };
    let shown = rows.iter().take(limit).take_while(fits).count();
    let next_cursor =
        rows[..shown].last().filter(|_| shown < rows.len()).map(|last| last.place.to_string());
    rows.truncate(shown);
    Ok(ListOutput { next_cursor, gaps, threads: rows })
}

async fn cached_page(session: &CloudroomSession, query: &Query) -> Result<Page> {
    let cache = session.server.cache();
    let entries = cache.list(query.clone()).await?;
    let mut unread = 0;
    if query.needs_events() {
        unread = cache.count_unread(query.clone(), HashSet::new()).await?;
    }
    Ok(Page { entries, unread, skipped: 0 })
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

/// The projects, and the error if Cloudroom cannot be read and the cache has to do.
async fn refresh(session: &CloudroomSession) -> Result<(Repos, Option<Error>)> {
    let (server, transport) = (session.server, &session.transport);
    let read = server.refresh_list(transport).and_then(|()| server.repos(&**transport));
    match server.unless_slow(read).await {
        Err(down) if is_outage(&down) => Ok((server.last_known_repos().await?, Some(down))),
        repos => Ok((repos?, None)),
    }
}

/// `None` for all of them.
fn visible_projects(
    session: &CloudroomSession,
    call: &Call,
    repos: &Repos,
    only: Option<&GithubRepo>,
) -> Option<HashSet<String>> {
    if only.is_none() && call.caller.is_person() {
        return None;
    }
    let is_visible = |(project, repo): &(&ProjectId, &Option<GithubRepo>)| {
        let home = ProjectRef { project_id: (*project).clone(), github_repo: (*repo).clone() };
        only.is_none_or(|only| repo.as_ref() == Some(only)) && session.allow(&home).is_ok()
    };
    let projects = repos.iter().filter(is_visible).map(|(project, _)| project.to_string());
    Some(projects.chain(only.is_none().then(|| PERSONAL_PROJECT.to_owned())).collect())
}

impl Row {
    fn of_thread(entry: Entry, repos: &Repos) -> Self {
        let repo = entry.project_id.parse().ok().and_then(|project: ProjectId| repos.get(&project));
        Self {
            thread_id: Some(entry.thread_id),
            task_id: None,
            state: entry.state,
            title: entry.title.map(|title| inert::excerpt(&title, TITLE_CHARS).into()),
            github_repo: repo.cloned().flatten(),
            updated_at: entry.updated_at,
            place: entry.place,
        }
    }

    /// `None` if the query leaves it out.
    fn of_job(Job { id, title, updated_at, status }: Job, query: &Query) -> Option<Self> {
        let place = SortKey::of(status.state, updated_at, &id);
        let lowered = title.as_deref().unwrap_or_default().to_lowercase();
        let mut words = query.words.iter().flat_map(|words| words.split_whitespace());
        let is_wanted = query.state.is_none_or(|state| state == status.state)
            && Some(place) > query.after
            && words.all(|word| lowered.contains(&word.to_lowercase()));
        let title = title.map(|title| inert::excerpt(&title, TITLE_CHARS).into());
        is_wanted.then_some(Self {
            thread_id: None,
            task_id: Some(id),
            state: status.state,
            title,
            github_repo: None,
            updated_at,
            place,
        })
    }
}

impl Render for ListOutput {
    fn view(&self) -> View {
        let row = |row: &Row| -> [Line; 5] {
            let place = match (&row.github_repo, &row.task_id) {
                (Some(repo), _) => view::tail(repo),
                (None, Some(_)) => "local task".into(),
                (None, None) => "-".into(),
            };
            let id = row.thread_id.as_deref().or(row.task_id.as_deref()).unwrap_or_default();
            let title = view::text(row.title.as_deref().unwrap_or_default());
            [view::name(id), view::state(row.state), view::age(row.updated_at), place, title]
                .map(Line::from)
        };
        self.gaps
            .view()
            .line_if(self.threads.is_empty().then_some("No threads found."))
            .table(["Id", "State", "Age", "Repository", "Title"], self.threads.iter().map(row))
            .line_if(
                self.next_cursor
                    .as_deref()
                    .map(|cursor| words!["There are more, at cursor ", view::name(cursor)]),
            )
    }
}
