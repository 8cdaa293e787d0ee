//! The threads that one session may see, as a page of jobs.

use std::collections::HashSet;

use futures::future::join_all;

use super::catch_up::{self, Page};
use super::mirror::Repos;
use super::mirror::cache::{Entry, Query};
use super::names::{GithubRepo, PERSONAL_PROJECT, ProjectId};
use super::{CloudroomSession, ProjectRef, is_outage};
use crate::core::{Error, Result};
use crate::jobs::list::{ListPage, ListQuery, ListedJob};
use crate::jobs::{Gaps, JobId, State};

pub async fn read(session: &CloudroomSession, wanted: &ListQuery) -> Result<ListPage> {
    let server = session.server;
    let only_repo = wanted.repo.as_deref().map(str::parse::<GithubRepo>).transpose();
    let only_repo = only_repo.map_err(|rule| Error::invalid("github_repo", rule))?;
    if let Some(repo) = &only_repo {
        session.allow_repo(repo)?;
    }

    let (repos, outage) = refresh(session, wanted).await?;
    let query = Query {
        server: Some(server.name().to_owned()),
        projects: visible_projects(session, &repos, only_repo.as_ref()),
        threads: wanted.only.clone(),
        states: wanted.states.clone(),
        words: wanted.words.clone(),
        is_archived: wanted.is_archived,
        after: wanted.after,
        limit: wanted.limit,
    };
    let (mut gaps, mut failure) = (Gaps::default(), None);
    let page = match outage {
        // Nothing more happens in an archived thread, so its events are not caught up on.
        None if query.is_archived => {
            Page { entries: server.cache().list(query).await?, unread: 0, skipped: 0 }
        }
        None => catch_up::current_page(session, &query, wanted.reads_all).await?,
        Some(outage) => {
            let page = cached_page(session, &query).await?;
            gaps.note_outage(&outage);
            gaps.as_of = page.entries.iter().map(|entry| entry.as_of).max();
            if page.entries.is_empty() && server.cache().newest(server.name(), 1).await?.is_empty()
            {
                failure = Some(outage);
            }
            page
        }
    };
    gaps.skipped_threads = server.skipped_threads() + page.skipped;
    gaps.unread_threads = page.unread;
    let mut jobs: Vec<ListedJob> =
        page.entries.into_iter().filter_map(|entry| listed(entry, &repos)).collect();
    // Over a whole history, this would be one more request for every thread.
    let is_whole_history = wanted.reads_all && wanted.only.is_none();
    if session.is_http() && !gaps.stale && !is_whole_history {
        join_all(jobs.iter_mut().map(|job| add_missing_work(session, job))).await;
    }
    Ok(ListPage { jobs, gaps, failure })
}

/// The cache lacks the changes of a turn that ended while roomd was not following its thread.
async fn add_missing_work(session: &CloudroomSession, job: &mut ListedJob) {
    if job.work.is_none()
        && job.repo.is_some()
        && job.state.is_final()
        && let JobId::Thread(id) = &job.id
        && let Some(tracked) = session.server.recall(id).await
    {
        job.work = session.finished_work(&tracked, job.state).await;
    }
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

/// The projects, and the error if Cloudroom cannot be read and the cache has to do.
async fn refresh(session: &CloudroomSession, wanted: &ListQuery) -> Result<(Repos, Option<Error>)> {
    let (server, transport) = (session.server, &session.transport);
    let read = async {
        // Without change notices, each page would otherwise read the whole list again.
        if !(wanted.follows_page && server.has_recent_list().await) {
            server.refresh_list(transport).await?;
        }
        server.repos(&**transport).await
    };
    match server.unless_slow(read).await {
        Err(down) if is_outage(&down) => Ok((server.last_known_repos().await?, Some(down))),
        repos => Ok((repos?, None)),
    }
}

/// `None` for all of them.
fn visible_projects(
    session: &CloudroomSession,
    repos: &Repos,
    only: Option<&GithubRepo>,
) -> Option<HashSet<String>> {
    if only.is_none() && !session.is_bound_by_allowlist {
        return None;
    }
    let mut visible = HashSet::new();
    for (project, repo) in repos {
        let home = ProjectRef { project_id: project.clone(), github_repo: repo.clone() };
        if (only.is_none() || repo.as_ref() == only) && session.allow(&home).is_ok() {
            visible.insert(project.to_string());
        }
    }
    if only.is_none() {
        visible.insert(PERSONAL_PROJECT.to_owned());
    }
    Some(visible)
}

/// The cache holds only ids that have been checked, so this is never `None` in practice.
fn listed(entry: Entry, repos: &Repos) -> Option<ListedJob> {
    let project: ProjectId = entry.project_id.parse().ok()?;
    // The summary of a thread that has changed since is about an earlier job.
    let has_ended = entry.state.is_final() && !entry.is_behind;
    Some(ListedJob {
        model: entry.summary.model,
        duration_ms: entry.summary.duration_ms.filter(|_| has_ended),
        hold_up: entry.summary.hold_up.filter(|_| entry.state == State::NeedsInput),
        work: entry.work.filter(|_| has_ended),
        id: JobId::Thread(entry.thread_id.parse().ok()?),
        state: entry.state,
        title: entry.title,
        repo: repos.get(&project).and_then(|repo| repo.as_ref()).map(GithubRepo::to_string),
        updated_at: entry.updated_at,
        sort_key: entry.sort_key,
    })
}
