//! `thread_list`: find work again, with what needs the person first.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryFutureExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::core::clock::Millis;
use crate::core::jobs::{Job, State};
use crate::core::view::{self, Line, RESULT_BYTES, Render, View, inert};
use crate::core::{Call, Error, Result};
use crate::toolsets::cloudroom::mirror::Repos;
use crate::toolsets::cloudroom::mirror::cache::{Entry, Place, Query};
use crate::toolsets::cloudroom::names::{GithubRepo, PERSONAL_PROJECT, ProjectId, ThreadId};
use crate::toolsets::cloudroom::{Code, Home, Room};
use crate::words;

pub const ABOUT: &str =
    "List or search Cloud threads, those that need the person first, then running, then newest.";

pub const LONGEST_PAGE: usize = 100;
const QUERY_BYTES: usize = 500;
const TITLE_CHARS: usize = 100;

/// A search or a filter first reads the events of this many of the newest threads.
const RECENT: usize = 200;
const CATCH_UP_TIME: Duration = Duration::from_secs(3);
const CATCH_UP_AT_ONCE: usize = 8;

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
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub next_cursor: Option<String>,
    stale: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    as_of: Option<Millis>,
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
    place: Place,
}

pub async fn list(room: Arc<Room>, call: Call, input: Input) -> Result<Listed> {
    let began = Instant::now();
    let listed = read(room.clone(), &call, input.clone()).await;
    let lost_the_cache = room.server.cache().rebuilt_at() > Some(began);
    if lost_the_cache { read(room, &call, input).await } else { listed }
}

async fn read(room: Arc<Room>, call: &Call, input: Input) -> Result<Listed> {
    let words = search_words(input.query)?;
    let after = parse_cursor(input.cursor.as_deref())?;
    input.github_repo.iter().try_for_each(|repo| room.allow_repo(repo))?;

    let (repos, outage) = refresh(&room).await?;
    let limit = input.limit.unwrap_or(20);
    let query = Query {
        server: Some(room.server.name().to_owned()),
        projects: visible_projects(&room, call, &repos, input.github_repo.as_ref()),
        state: input.state,
        words,
        after,
        limit: limit + 1,
    };
    let entries = if outage.is_some() {
        room.server.cache().list(query.clone()).await?
    } else {
        current_entries(&room, &query).await?
    };
    let as_of = entries.iter().map(|entry| entry.as_of).max().filter(|_| outage.is_some());

    let mut rows: Vec<Row> =
        entries.into_iter().map(|entry| Row::of_thread(entry, &repos)).collect();
    if input.github_repo.is_none() {
        for jobs in call.caller.jobs() {
            rows.extend(jobs.list().await?.into_iter().filter_map(|job| Row::of_job(job, &query)));
        }
    }
    if let Some(outage) = outage.as_ref().filter(|_| rows.is_empty())
        && room.server.cache().newest(room.server.name(), 1).await?.is_empty()
    {
        return Err(outage.clone());
    }
    rows.sort_by_key(|row| row.place);

    let mut spent = 0;
    let fits = |row: &&Row| {
        spent += view::weight(row);
        spent <= RESULT_BYTES || call.caller.is_person()
    };
    let shown = rows.iter().take(limit).take_while(fits).count();
    let next_cursor =
        rows[..shown].last().filter(|_| shown < rows.len()).map(|last| last.place.to_string());
    rows.truncate(shown);
    Ok(Listed { next_cursor, stale: outage.is_some(), as_of, threads: rows })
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

pub(super) fn parse_cursor(cursor: Option<&str>) -> Result<Option<Place>> {
    cursor.map(str::parse).transpose().map_err(|rule| Error::invalid("cursor", rule))
}

/// The projects, and the error if Cloudroom is down and the cache has to do.
async fn refresh(room: &Room) -> Result<(Repos, Option<Error>)> {
    let (server, transport) = (room.server, &*room.transport);
    match server.refresh_list(transport).and_then(|()| server.repos(transport)).await {
        Err(down) if down.is(Code::CloudroomUnreachable) => {
            Ok((server.cache().repos(server.name()).await?, Some(down)))
        }
        repos => Ok((repos?, None)),
    }
}

/// `None` for all of them.
fn visible_projects(
    room: &Room,
    call: &Call,
    repos: &Repos,
    only: Option<&GithubRepo>,
) -> Option<HashSet<String>> {
    if only.is_none() && call.caller.is_person() {
        return None;
    }
    let is_visible = |(project, repo): &(&ProjectId, &Option<GithubRepo>)| {
        let home = Home { project_id: (*project).clone(), github_repo: (*repo).clone() };
        only.is_none_or(|only| repo.as_ref() == Some(only)) && room.allow(&home).is_ok()
    };
    let projects = repos.iter().filter(is_visible).map(|(project, _)| project.to_string());
    Some(projects.chain(only.is_none().then(|| PERSONAL_PROJECT.to_owned())).collect())
}

/// Cloudroom's list says only that a thread is idle. How it ended and what was said take its events,
/// which are read for the threads shown, and for the newest ones before a search or a filter.
async fn current_entries(room: &Room, query: &Query) -> Result<Vec<Entry>> {
    let (server, cache) = (room.server, room.server.cache());
    if query.words.is_some() || query.state.is_some() {
        let mut recent = cache.newest(server.name(), RECENT).await?;
        recent.retain(|entry| {
            query.projects.as_ref().is_none_or(|visible| visible.contains(&entry.project_id))
        });
        catch_up(room, &recent, query.words.is_some() && cache.has_room().await).await;
    }
    let entries = cache.list(query.clone()).await?;
    let has_changed = catch_up(room, &entries, false).await;
    if has_changed { cache.list(query.clone()).await } else { Ok(entries) }
}

/// False if there was nothing to read. A thread that cannot be read in time keeps its status.
async fn catch_up(room: &Room, entries: &[Entry], with_older_events: bool) -> bool {
    let threads = |is_due: &(dyn Fn(&Entry) -> bool + Sync)| -> Vec<ThreadId> {
        let due = entries.iter().filter(|entry| is_due(entry));
        due.filter_map(|entry| entry.thread_id.parse().ok()).collect()
    };
    let behind = threads(&|entry| entry.is_behind);
    let partial = threads(&|entry| with_older_events && (entry.is_behind || entry.is_partial));
    let (has_work, transport) = (!behind.is_empty(), &*room.transport);

    let mend = async |id| drop(room.server.follow(&id, false).mend_entry(transport).await);
    let complete = async |id| {
        let Some(followed) = room.server.recall(&id).await else { return };
        while let Ok(Some(true)) = followed.read_older(transport).await {}
    };
    let read = async {
        stream::iter(behind).for_each_concurrent(CATCH_UP_AT_ONCE, mend).await;
        stream::iter(partial).for_each_concurrent(CATCH_UP_AT_ONCE, complete).await;
    };
    let _ = tokio::time::timeout(CATCH_UP_TIME, read).await;
    has_work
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
    fn of_job(Job { id, title, updated_at, standing }: Job, query: &Query) -> Option<Self> {
        let place = Place::of(standing.state, updated_at, &id);
        let lowered = title.as_deref().unwrap_or_default().to_lowercase();
        let mut words = query.words.iter().flat_map(|words| words.split_whitespace());
        let is_wanted = query.state.is_none_or(|state| state == standing.state)
            && Some(place) > query.after
            && words.all(|word| lowered.contains(&word.to_lowercase()));
        let title = title.map(|title| inert::excerpt(&title, TITLE_CHARS).into());
        is_wanted.then_some(Self {
            thread_id: None,
            task_id: Some(id),
            state: standing.state,
            title,
            github_repo: None,
            updated_at,
            place,
        })
    }
}

impl Render for Listed {
    fn view(&self) -> View {
        let row = |row: &Row| -> [Line; 5] {
            let place = match (&row.github_repo, &row.task_id) {
                (Some(repo), _) => view::tail(repo),
                (None, Some(_)) => "local task".into(),
                (None, None) => "-".into(),
            };
            let id = row.thread_id.as_deref().or(row.task_id.as_deref()).unwrap_or_default();
            let title = view::text(row.title.as_deref().unwrap_or_default());
            [view::name(id), row.state.span(), view::age(row.updated_at), place, title]
                .map(Line::from)
        };
        let stale = match self.as_of {
            Some(as_of) => {
                words!["Cloudroom is not answering. This is as of ", view::time(as_of), "."]
            }
            None => "Cloudroom is not answering, so its threads may be missing.".into(),
        };
        View::new()
            .line_if(self.stale.then_some(stale))
            .line_if(self.threads.is_empty().then_some("No threads found."))
            .table(["Id", "State", "Age", "Repository", "Title"], self.threads.iter().map(row))
            .line_if(
                self.next_cursor
                    .as_deref()
                    .map(|cursor| words!["There are more, at cursor ", view::name(cursor)]),
            )
    }
}
