//! Apps: finding one, and locking it for a write.

mod access;
pub mod configure;
mod environment;
pub mod install;
pub mod list;
mod redact;
pub mod restart;

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};
use uuid::Uuid;

use super::task::{Polling, Started, State, Task};
use crate::backends::cloudron::client::Client;
use crate::backends::cloudron::error::Failure;
use crate::backends::cloudron::rows::Rows;
use crate::backends::cloudron::text::{Text, lenient};
use crate::core::locks::LockGuard;
use crate::core::write::Attempt;
use crate::core::{Code, Error, Result};
use crate::tools::cloudron::names::Host;

/// A wait for an app ends this long before the call does, so that it can still say why.
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);

pub const PARALLEL_READS: usize = 8;

/// An app as the list gives it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct App {
    pub id: String,
    pub fqdn: Text,
    app_store_id: Text,
    label: Text,
    installation_state: Text,
    run_state: Text,
    health: Text,
    task_id: Text,
    manifest: Option<Manifest>,
}

#[derive(Default, Deserialize)]
struct Manifest {
    title: Text,
    version: Text,
}

/// An app with its settings. `env` holds secrets in clear.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    #[serde(flatten)]
    pub app: App,
    #[serde(default, deserialize_with = "lenient")]
    memory_limit: Option<u64>,
    #[serde(default, deserialize_with = "lenient")]
    cpu_quota: Option<u64>,
    env: Option<Map<String, Value>>,
    access_restriction: Option<access::Restriction>,
    /// Versions differ in which of these two they send.
    #[serde(default, deserialize_with = "lenient")]
    ports: Map<String, Value>,
    #[serde(default, deserialize_with = "lenient")]
    port_bindings: Map<String, Value>,
    #[serde(default, deserialize_with = "lenient")]
    tags: Option<Vec<Text>>,
    #[serde(default, deserialize_with = "lenient")]
    enable_backup: Option<bool>,
    #[serde(default, deserialize_with = "lenient")]
    enable_automatic_update: Option<bool>,
    error: Option<Value>,
}

impl App {
    /// Cloudron's three states in one word. It is `running` only if all is well.
    pub fn state(&self) -> &str {
        match (&*self.installation_state, &*self.run_state, &*self.health) {
            ("installed", "running", "healthy") => "running",
            ("installed", "running", "") => "starting",
            ("installed", "running", health) => health,
            ("installed", run_state, _) => run_state,
            (installation_state, ..) => installation_state,
        }
    }

    /// Only meaningful while no task is running on the app.
    fn last_task_state(&self) -> State {
        if &*self.installation_state == "error" { State::Failed } else { State::Done }
    }

    pub fn started(&self, task: Task) -> Started {
        Started {
            task,
            app_id: self.id.as_str().into(),
            host: self.fqdn.clone(),
            ..Started::default()
        }
    }
}

impl Client {
    pub async fn apps(&self) -> Result<Rows<App>> {
        self.list(&["apps"]).await
    }

    /// By id or host name.
    pub async fn app(&self, name: &Host) -> Result<Detail> {
        self.app_by_id(&self.app_id(name).await?).await
    }

    pub async fn app_id(&self, name: &Host) -> Result<String> {
        if Uuid::try_parse(name).is_ok() {
            return Ok(name.to_string());
        }
        let apps = self.apps().await?;
        let is_it = |app: &&App| app.fqdn.eq_ignore_ascii_case(name) || app.id == **name;
        let Some(app) = apps.readable.iter().find(is_it) else {
            let message = format!("No app has the id or host name {name}.");
            return Err(apps.mention_unreadable(Failure::NotFound.because(message)));
        };
        Ok(app.id.clone())
    }

    pub async fn app_by_id(&self, id: &str) -> Result<Detail> {
        let detail: Detail = self.get(&["apps", id]).await?;
        self.secrets.learn_all(detail.env.iter().flatten());
        Ok(detail)
    }

    /// Waits for roomd's earlier writes to the app, and then for its running task.
    pub async fn lock_app(&self, attempt: &Attempt, id: &str) -> Result<(LockGuard, Detail)> {
        let lock = attempt.lock("app", id).await?;
        Ok((lock, self.idle_app(attempt, id).await?))
    }

    async fn idle_app(&self, attempt: &Attempt, id: &str) -> Result<Detail> {
        let polling = Polling::until(attempt.deadline().at() - TIME_TO_ANSWER);
        let wait = async {
            loop {
                let detail = self.app_by_id(id).await?;
                if detail.app.task_id.is_empty() {
                    return Ok(detail);
                }
                if !polling.pause().await {
                    return Err(busy(&detail.app));
                }
            }
        };
        attempt.deadline().bounded(wait).await
    }
}

fn busy(app: &App) -> Error {
    let message = "The app's running task did not end in time, so this was not sent.";
    Error::new(Code::OperationLocked, message).with("task_id", &app.task_id).guide(format!(
        "Follow task {} with cloudron_backup_status, or try again with a longer wait_ms.",
        &*app.task_id
    ))
}
