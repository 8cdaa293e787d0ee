//! Tasks as the rest of roomd sees them: beside threads in waits and lists, and on the socket.

use async_trait::async_trait;
use axum::{Json, extract};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::board::Board;
use super::task::{State, Summary, Task, TaskId};
use crate::core::route::{Paging, Params};
use crate::core::view::{self, Render, View};
use crate::core::{Core, Error, Result};
use crate::jobs::{self, Job, JobStatus, Jobs};
use crate::tools::tasks::status::{Brief, trace_view};

impl Summary {
    pub fn job(&self) -> Job {
        let status = JobStatus {
            state: match self.state {
                State::Starting => jobs::State::Queued,
                State::Running => jobs::State::Running,
                State::Done => jobs::State::Completed,
                State::Aborted => jobs::State::Cancelled,
                State::Error => jobs::State::Failed,
            },
            error: self.error.as_ref().map(Error::to_string),
            duration_ms: self.state.has_ended().then(|| self.duration_ms()),
            tokens: Some(self.tokens).filter(|tokens| tokens.total > 0),
            activity: self.activity.clone(),
            ..JobStatus::default()
        };
        Job {
            id: self.id.to_string(),
            title: self.label.clone(),
            updated_at: self.updated_at,
            status,
        }
    }
}

#[async_trait]
impl Jobs for Board {
    fn owns(&self, id: &str) -> bool {
        id.starts_with("task_")
    }

    async fn list(&self) -> Result<Vec<Job>> {
        Ok(Board::list(self).await?.iter().map(Summary::job).collect())
    }

    async fn watch(&self, id: &str) -> Result<watch::Receiver<Job>> {
        let id = parse(id)?;
        match self.live(&id) {
            Some(live) => Ok(live.job.subscribe()),
            None => Ok(watch::channel(self.follow(&id).await?.borrow().summary.job()).1),
        }
    }

    async fn answer(&self, id: &str) -> Result<Option<String>> {
        let text = self.follow(&parse(id)?).await?.borrow().output.text.clone();
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    async fn transcript(&self, id: &str) -> Result<View> {
        let task = self.follow(&parse(id)?).await?;
        let Task { summary, output } = &*task.borrow();
        let view = Brief::of(summary)
            .view()
            .field("Folder", view::name(&summary.cwd))
            .then(trace_view(&output.trace));
        Ok(if output.text.is_empty() { view } else { view.fence(&output.text) })
    }
}

fn parse(id: &str) -> Result<TaskId> {
    id.parse().map_err(|rule| Error::invalid("id", rule))
}

/// Needs no challenge, so it shows nothing that a model, a tool or a provider said.
pub async fn route(
    extract::State(core): extract::State<&'static Core>,
    Params(paging): Params<Paging>,
) -> Result<Json<Value>> {
    let describe = |task: &Summary| {
        json!({
            "taskId": task.id,
            "state": task.state,
            "error_code": task.error.as_ref().map(Error::code),
            "label": task.label,
            "client": task.client,
            "cwd": task.cwd,
            "model": task.model,
            "tools": task.tools,
            "turns": task.turns,
            "tool_calls": task.tool_calls,
            "tokens": task.tokens,
            "cost": task.cost,
            "started_at": task.started_at,
            "updated_at": task.updated_at,
        })
    };
    let tasks = Board::of(core).list().await?;
    paging.page("tasks", &Vec::from_iter(tasks.iter().map(describe)))
}
