//! `GET /v1/tasks`.

use axum::{Json, extract};
use serde_json::{Value, json};

use crate::backends::pi::board::Board;
use crate::backends::pi::task::Summary;
use crate::core::route::{Paging, Params};
use crate::core::{Core, Error, Result};

/// Needs no challenge, so it shows nothing that a model, a tool or a provider said.
pub async fn tasks(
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
