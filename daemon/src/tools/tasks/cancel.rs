//! `cancel_task`. Doing it twice is the same as doing it once, so it needs no journal entry.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::status::Status;
use crate::backends::pi::board::Board;
use crate::backends::pi::settings::Config;
use crate::backends::pi::task::TaskId;
use crate::core::{Call, Result};

pub const ABOUT: &str = "Stop a task and its running command. Its partial output stays readable. \
    A task that has already ended is left as it is.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    #[serde(rename = "taskId")]
    id: TaskId,
}

pub async fn run(_: Arc<Config>, call: Call, input: Input) -> Result<Status> {
    let board = Board::of(call.caller.core);
    if let Some(live) = board.live(&input.id) {
        live.stop.cancel();
    }
    call.bounded(async {
        let mut task = board.follow(&input.id).await?;
        // The channel closes only after the task has ended.
        let _ = task.wait_for(|task| task.summary.state.has_ended()).await;
        Ok(Status::of(&task.borrow()))
    })
    .await
}
