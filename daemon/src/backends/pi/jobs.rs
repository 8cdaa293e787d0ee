//! Local tasks as a [`Backend`].

use std::sync::Arc;

use async_trait::async_trait;

use super::board::Board;
use super::task::{self, Summary};
use crate::core::journal::Entry;
use crate::core::{Core, Error, Result};
use crate::jobs::list::{ListPage, ListQuery, ListedJob, SortKey};
use crate::jobs::{Backend, JobId, JobReport, JobStatus, State, TaskId, Watch};

/// The name under which the journal keeps dispatches.
pub const SERVER: &str = "pi";

pub struct PiBackend(&'static Board);

impl PiBackend {
    pub fn new(core: &'static Core) -> Self {
        Self(Board::of(core))
    }

    async fn follow_task(&self, id: &TaskId, watch: &Watch<'_>) -> Result<()> {
        let mut changes = self.0.watch_status(id).await?;
        let Summary { label, model, started_at, .. } =
            self.0.follow(id).await?.borrow().summary.clone();
        loop {
            let status = changes.borrow_and_update().clone();
            let has_ended = !status.state.is_under_way();
            let mut report = JobReport {
                task_id: Some(id.clone()),
                started_at: Some(started_at),
                title: label.clone(),
                model: model.clone(),
                status,
                ..JobReport::default()
            };
            if has_ended {
                let task = self.0.follow(id).await?;
                let task = task.borrow();
                report.answer = task.answer().map(Arc::from);
                // Pi says which model it chose only once it runs.
                report.model = task.summary.model.clone();
            }
            (watch.post)(report);
            if has_ended || watch.is_last_look || changes.changed().await.is_err() {
                return Ok(());
            }
        }
    }
}

#[async_trait]
impl Backend for PiBackend {
    fn server(&self) -> &str {
        SERVER
    }

    fn owns(&self, id: &JobId) -> bool {
        matches!(id, JobId::Task(_))
    }

    fn starts_job(&self, _: &Entry) -> Result<bool> {
        Ok(true)
    }

    async fn follow(&self, id: &JobId, watch: &Watch<'_>) -> Result<()> {
        let JobId::Task(id) = id else { return Ok(()) };
        self.follow_task(id, watch).await
    }

    async fn follow_request(&self, entry: &Entry, watch: &Watch<'_>) -> Result<()> {
        self.follow_task(&TaskId::of(&entry.id), watch).await
    }

    async fn list(&self, query: &ListQuery) -> Result<ListPage> {
        let mut page = ListPage::default();
        // A task belongs to no repository, and is never archived.
        if query.repo.is_some() || query.is_archived {
            return Ok(page);
        }
        match self.0.list().await {
            Ok(tasks) => {
                let is_meant = |task: &&Summary| {
                    query.only.as_ref().is_none_or(|only| only.contains(&*task.id))
                };
                page.jobs.extend(
                    tasks.iter().filter(is_meant).map(listed).filter(|job| matches(job, query)),
                )
            }
            Err(error) => page.gaps.note_journal_error(&error),
        }
        Ok(page)
    }
}

fn listed(task: &Summary) -> ListedJob {
    let JobStatus { state, duration_ms, .. } = task.status();
    ListedJob {
        id: JobId::Task(task.id.clone()),
        state,
        title: task.label.clone(),
        repo: None,
        model: task.model.clone(),
        duration_ms,
        work: None,
        hold_up: None,
        updated_at: task.updated_at,
        sort_key: SortKey::of(state, task.updated_at, &task.id),
    }
}

fn matches(job: &ListedJob, query: &ListQuery) -> bool {
    let title = job.title.as_deref().unwrap_or_default().to_lowercase();
    let mut words = query.words.as_deref().unwrap_or_default().split_whitespace();
    query.states.includes(job.state)
        && query.after.is_none_or(|after| job.sort_key > after)
        && words.all(|word| title.contains(&word.to_lowercase()))
}

impl Summary {
    pub fn status(&self) -> JobStatus {
        let mut status = JobStatus::new(match self.state {
            task::State::Starting => State::Queued,
            task::State::Running => State::Running,
            task::State::Done => State::Completed,
            task::State::Aborted => State::Cancelled,
            task::State::Error => State::Failed,
        });
        status.error = self.error.as_ref().map(Error::to_string);
        status.activity = self.activity.clone();
        if self.state.has_ended() {
            status.duration_ms = Some(self.duration_ms());
        }
        if self.tokens.total > 0 {
            status.tokens = Some(self.tokens);
        }
        status
    }
}

impl task::Task {
    /// Its final text, or as much as it had written.
    pub fn answer(&self) -> Option<&str> {
        if self.output.text.is_empty() { None } else { Some(&self.output.text) }
    }
}
