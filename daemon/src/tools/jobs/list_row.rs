//! One row of a list: a thread, a task, or a job of a group.

use serde::{Deserialize, Serialize};

use super::changes::Changes;
use super::relations::Relations;
use crate::core::clock::Millis;
use crate::core::journal::RequestId;
use crate::core::view::{self, Line, Span, StreamedTable, View, inert};
use crate::jobs::list::ListedJob;
use crate::jobs::{GroupId, JobId, JobReport, SentJob, State};

const TEXT_CHARS: usize = 100;

const COLUMNS: [&str; 13] = [
    "Name",
    "Id",
    "State",
    "Age",
    "Repository",
    "Model",
    "Took",
    "Changes",
    "Uncommitted",
    "Group",
    "Request",
    "Note",
    "Title",
];

#[derive(Default, Serialize, Deserialize)]
pub struct Row {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<GroupId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<RequestId>,
    pub state: State,
    /// What holds it up, or why a job of a group failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    pub title: Option<String>,
    github_repo: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<i64>,
    #[serde(flatten)]
    changes: Changes,
    #[serde(flatten)]
    relations: Relations,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Millis>,
}

impl Row {
    /// `sent` is the newest request that the caller's directory made of it, if that was asked for.
    pub(super) fn of_listed(job: &ListedJob, sent: Option<&SentJob>) -> Self {
        let (thread_id, task_id) = match &job.id {
            JobId::Thread(id) => (Some(id.to_string()), None),
            JobId::Task(id) => (None, Some(id.to_string())),
            JobId::Request(_) => (None, None),
        };
        Self {
            name: sent.and_then(|sent| sent.name.clone()),
            group: sent.and_then(|sent| sent.group.clone()),
            thread_id,
            task_id,
            request_id: sent.map(|sent| sent.request_id.clone()),
            state: job.state,
            error: short(&job.hold_up),
            title: short(&job.title),
            github_repo: job.repo.clone(),
            model: short(&job.model),
            duration_ms: job.duration_ms,
            changes: Changes::without_branch(job.work.as_ref()),
            relations: Relations::default(),
            updated_at: Some(job.updated_at),
        }
    }

    pub(super) fn of_member(report: &JobReport) -> Self {
        Self {
            name: report.name.clone(),
            thread_id: report.thread_id.as_ref().map(ToString::to_string),
            request_id: report.request_id.clone(),
            state: report.status.state,
            error: short(&report.status.error),
            title: short(&report.title),
            github_repo: report.repo.clone(),
            model: short(&report.model),
            duration_ms: report.status.duration_ms,
            changes: Changes::without_branch(report.work.as_ref()),
            relations: Relations::of(report),
            ..Self::default()
        }
    }

    /// Empty for a job that has not been sent.
    pub fn id(&self) -> &str {
        self.thread_id.as_deref().or(self.task_id.as_deref()).unwrap_or_default()
    }

    pub(super) fn table(rows: &[Self]) -> View {
        View::new().wide_table(COLUMNS, optional_columns(rows), rows.iter().map(Self::cells))
    }

    /// A table for these rows and the pages after them.
    pub fn streamed_table(first_page: &[Self], width: usize) -> StreamedTable {
        let mut expected = vec!["Model", "Took", "Changes", "Uncommitted", "Note", "Title"];
        if first_page.iter().any(|row| row.request_id.is_some()) {
            expected.extend(["Name", "Id", "Group"]);
        }
        let sample = first_page.iter().map(Self::cells);
        StreamedTable::new(COLUMNS, optional_columns(first_page), &expected, sample, width)
    }

    /// One for each column of its table.
    pub fn cells(&self) -> [Line; 13] {
        let cell = |span: Option<Span>| span.map(Line::from).unwrap_or_default();
        let repo = match (&self.github_repo, &self.task_id) {
            (Some(repo), _) => view::tail(repo),
            (None, Some(_)) => "local task".into(),
            (None, None) => "-".into(),
        };
        let [changes, uncommitted] = self.changes.cells();
        [
            cell(self.name.as_deref().map(view::name)),
            view::name(self.id()).into(),
            self.relations.mark_state(view::state(self.state).into()),
            cell(self.updated_at.map(view::age)),
            repo.into(),
            cell(self.model.as_deref().map(view::text)),
            cell(self.duration_ms.map(view::duration)),
            self.relations.mark_changes(changes),
            uncommitted,
            cell(self.group.as_deref().map(view::name)),
            cell(self.request_id.as_deref().map(view::name)),
            cell(self.error.as_deref().map(view::text)),
            cell(self.title.as_deref().map(view::text)),
        ]
    }
}

/// In the order in which a narrow terminal gives them up.
fn optional_columns(rows: &[Row]) -> &'static [&'static str] {
    if rows.iter().all(|row| row.name.is_some()) {
        &[
            "Request",
            "Title",
            "Repository",
            "Took",
            "Group",
            "Model",
            "Uncommitted",
            "Age",
            "Changes",
        ]
    } else {
        &[
            "Request",
            "Note",
            "Took",
            "Model",
            "Group",
            "Name",
            "Uncommitted",
            "Changes",
            "Repository",
            "Age",
        ]
    }
}

fn short(text: &Option<String>) -> Option<String> {
    text.as_deref().map(|text| inert::excerpt(text, TEXT_CHARS).into())
}
