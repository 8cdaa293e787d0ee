//! Backups: listing them, and `cloudron_backup_status`, which also follows any task.

pub mod create;
pub mod restore;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::page::{Page, Paging, Row};
use super::task::{Task, TaskWait, WaitMs};
use crate::backends::cloudron::client::Client;
use crate::backends::cloudron::rows::Rows;
use crate::backends::cloudron::text::Text;
use crate::core::view::{Render, View};
use crate::core::{Call, Error, Result};
use crate::tools::cloudron::format::{TextView, is_zero, left_out, size};
use crate::tools::cloudron::names::{Host, Id};

#[derive(Clone, Serialize, Deserialize)]
pub struct Backup {
    id: Text,
    #[serde(rename(deserialize = "creationTime"))]
    created: Text,
    /// Only a `normal` one can be restored.
    state: Text,
    #[serde(rename(deserialize = "packageVersion"))]
    version: Text,
    #[serde(rename(deserialize = "stats"), default, deserialize_with = "size_in_stats")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Text::is_empty")]
    label: Text,
}

fn size_in_stats<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    let stats = Value::deserialize(from)?;
    Ok(stats["upload"]["size"].as_u64().or(stats["size"].as_u64()))
}

impl Client {
    /// An app's backups or the whole server's, newest first.
    async fn backups(&self, app: Option<&Host>) -> Result<Rows<Backup>> {
        match app {
            Some(app) => self.app_backups(&self.app_id(app).await?).await,
            None => self.every_page(&["backups"]).await,
        }
    }

    async fn app_backups(&self, id: &str) -> Result<Rows<Backup>> {
        self.every_page(&["apps", id, "backups"]).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    /// Id or host name
    app: Option<Host>,
    #[serde(flatten)]
    paging: Paging,
}

pub async fn list(client: Arc<Client>, _: Call, input: ListInput) -> Result<Page<Backup>> {
    Ok(input.paging.page(client.backups(input.app.as_ref()).await?))
}

#[derive(Deserialize, JsonSchema)]
pub struct StatusInput {
    task_id: Option<Id>,
    app: Option<Host>,
    wait_ms: Option<WaitMs>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Status {
    Task(Task),
    Newest {
        newest_backup: Option<Backup>,
        /// How many backups could not be read. One of them may be newer.
        #[serde(skip_serializing_if = "is_zero")]
        unreadable: usize,
    },
}

pub async fn status(client: Arc<Client>, call: Call, input: StatusInput) -> Result<Status> {
    let waits = input.wait_ms.is_some_and(WaitMs::is_any);
    let Some(id) = input.task_id else {
        if waits {
            return Err(Error::invalid("wait_ms", "needs a task_id to wait for"));
        }
        let Rows { readable, unreadable } =
            call.bounded(client.backups(input.app.as_ref())).await?;
        return Ok(Status::Newest { newest_backup: readable.into_iter().next(), unreadable });
    };
    if !waits {
        return Ok(Status::Task(call.bounded(client.task(&id)).await?));
    }
    let task_wait = TaskWait::new(&client, &call, input.wait_ms);
    let mut task = call.bounded(client.task_state(&id)).await?;
    task_wait.refresh(&client, &mut task).await;
    Ok(Status::Task(task))
}

impl Row for Backup {
    const NOUN: &'static str = "backup";

    fn table(backups: &[Self]) -> View {
        let row = |backup: &Self| {
            let Self { id, created, state, version, bytes, label } = backup;
            let size = bytes.map(|bytes| size(bytes).into()).unwrap_or_default();
            [id.line(), created.line(), state.line(), version.line(), size, label.line()]
        };
        let head = ["Id", "Created", "State", "Version", "Size", "Label"];
        View::new().table(head, backups.iter().map(row))
    }
}

impl Render for Status {
    fn view(&self) -> View {
        match self {
            Self::Task(task) => task.view(),
            Self::Newest { newest_backup: None, unreadable: 0 } => {
                View::new().line("There is no backup yet.")
            }
            Self::Newest { newest_backup, unreadable } => View::new()
                .line("The newest backup:")
                .then(Backup::table(newest_backup.as_slice()))
                .line_if(left_out(*unreadable)),
        }
    }
}
