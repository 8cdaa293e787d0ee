//! `cloudron_configure_app`. Cloudron takes one setting at a time, and some lock the app with a
//! task, so a change can end half done. The result says how far it got.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Detail;
use super::access::{Access, Choice};
use super::environment::Environment;
use crate::backends::cloudron::client::{Client, Route};
use crate::backends::cloudron::error::Failure;
use crate::backends::cloudron::text::Text;
use crate::core::journal::{Entry, RequestId};
use crate::core::view::{self, Render, Tone, View};
use crate::core::write::{Attempt, Reconciled, Request, WriteResult};
use crate::core::{Call, Error, Result, Write};
use crate::tools::cloudron::format::TextView;
use crate::tools::cloudron::names::{Host, Name};
use crate::tools::cloudron::task::{State, Task, TaskWait, WaitMs};
use crate::tools::cloudron::write::{On, resumes, shortfall};
use crate::words;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Input {
    /// Id or host name
    app: Host,
    /// 0 is the package's default
    memory_mb: Option<u32>,
    #[schemars(range(min = 1, max = 100))]
    cpu_percent: Option<u8>,
    /// Merged with the app's variables
    env: Option<Environment>,
    unset_env: Option<Vec<Name>>,
    access: Option<Access>,
    users: Option<Vec<Name>>,
    groups: Option<Vec<Name>>,
    label: Option<String>,
    tags: Option<Vec<Name>>,
    automatic_backup: Option<bool>,
    automatic_update: Option<bool>,
    /// A UUID, to make a repeat safe
    request_id: Option<RequestId>,
    wait_ms: Option<WaitMs>,
}

#[derive(Serialize, Deserialize)]
pub struct Output {
    /// Why the remaining settings were not applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped: Option<String>,
    /// The task of the last setting that has one. It is done from the start if none has.
    #[serde(flatten)]
    task: Task,
    settings: Vec<Step>,

    app_id: Text,
    host: Text,
}

#[derive(Serialize, Deserialize)]
struct Step {
    setting: Setting,
    effect: Effect,
}

/// In the order of sending: those that take effect at once come first.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Setting {
    Access,
    Label,
    Tags,
    AutomaticBackup,
    AutomaticUpdate,
    MemoryMb,
    CpuPercent,
    Env,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Effect {
    Applied,
    AlreadySet,
    /// Its task has not ended yet.
    Started,
    Failed,
    NotSent,
    /// It was sent, and no answer came.
    Unknown,
}

pub async fn run(client: Arc<Client>, call: Call, input: Input) -> WriteResult<Output> {
    client.secrets.learn_all(input.env.iter().flat_map(Environment::in_clear));
    let task_wait = TaskWait::new(&client, &call, input.wait_ms);
    let mut result = task_wait.call.write(On { client: client.clone(), input }).await?;
    let output = &mut result.output;
    task_wait.refresh(&client, &mut output.task).await;
    output.note_task();
    if output.stopped.is_some() && output.task.state == State::Done {
        output.task = Task::ended(State::Failed);
    }
    Ok(result)
}

impl Write for On<Input> {
    const TOOL: &'static str = "cloudron_configure_app";
    type Output = Output;

    fn request(&self) -> Request {
        self.describe(&self.input.request_id, &self.input.app)
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Output> {
        let wanted = self.input.wanted(&self.client).await?;
        let id = self.client.app_id(&self.input.app).await?;
        let (_lock, mut detail) = self.client.lock_app(attempt, &id).await?;
        if wanted.iter().any(|(setting, _)| *setting == Setting::Env) {
            self.input.merged_env(&detail)?;
        }
        let unsent =
            |(setting, _): &(Setting, _)| Step { setting: *setting, effect: Effect::NotSent };
        let mut output = Output {
            task: Task::ended(State::Done),
            settings: wanted.iter().map(unsent).collect(),
            stopped: None,
            app_id: detail.app.id.as_str().into(),
            host: detail.app.fqdn.clone(),
        };

        for (index, (_, value)) in wanted.into_iter().enumerate() {
            let step = self.step(attempt, &mut detail, &mut output, index, value).await;
            attempt.add_error_field("settings", &output.settings);
            match step {
                Ok(()) => {}
                Err(error) if output.changed_anything() || resumes(attempt) => {
                    output.stopped = Some(shortfall(error)?);
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        if !output.changed_anything() {
            // Journaled all the same, so that a late repeat cannot undo a later change.
            attempt.send((), async { Ok(()) }).await?;
        }
        Ok(output)
    }

    /// A repeat skips the settings that already have the wanted value.
    async fn reconcile(&self, _: &Entry) -> Result<Reconciled<Output>> {
        Ok(Reconciled::SafeToRepeat)
    }
}

impl On<Input> {
    /// Waits for the previous setting's task, then sends this setting if its value differs.
    async fn step(
        &self,
        attempt: &Attempt,
        detail: &mut Detail,
        output: &mut Output,
        index: usize,
        value: Value,
    ) -> Result<()> {
        let client = &self.client;
        if !output.task.has_ended()
            && let Some(task_id) = output.task.task_id.clone()
        {
            *detail = client.idle_app(attempt, &detail.app.id).await?;
            output.task = client.task(&task_id).await?;
            if !output.task.has_ended() {
                // The app can be free a moment before the task's own record says so.
                output.task = Task::new(task_id, detail.app.last_task_state());
            }
            output.note_task();
            if output.task.state == State::Failed {
                return Err(Failure::Conflict.because("A setting's task failed."));
            }
        }

        let setting = output.settings[index].setting;
        let value = if setting == Setting::Env { self.input.merged_env(detail)? } else { value };
        // A failed task leaves its value stored, but not in force.
        if setting.current(detail) == value && detail.app.last_task_state() == State::Done {
            output.settings[index].effect = Effect::AlreadySet;
            return Ok(());
        }

        output.settings[index].effect = Effect::Unknown;
        attempt.add_error_field("settings", &output.settings);
        let (name, key) = setting.route();
        let route =
            Route::post(&["apps", &detail.app.id, "configure", name], json!({ key: value }));
        let sent = client.start_task(attempt, route).await;
        output.settings[index].effect = match &sent {
            Ok(task) if task.task_id.is_some() => Effect::Started,
            Ok(_) => Effect::Applied,
            Err(error) if error.outcome_unknown() => Effect::Unknown,
            Err(error) if error.http_status().is_some() => Effect::Failed,
            Err(_) => Effect::NotSent,
        };
        if let task @ Task { task_id: Some(_), .. } = sent? {
            output.task = task;
        }
        Ok(())
    }
}

impl Input {
    /// Each named setting with its value for Cloudron. That of `env` depends on the app.
    async fn wanted(&self, client: &Client) -> Result<Vec<(Setting, Value)>> {
        let access = match self.access {
            Some(access) => {
                Some(Choice::new(access, &self.users, &self.groups)?.resolve(client).await?)
            }
            None if self.users.is_none() && self.groups.is_none() => None,
            None => return Err(Error::invalid("access", "is required with users or groups")),
        };
        if self.label.as_ref().is_some_and(|label| label.chars().count() > 128) {
            return Err(Error::invalid("label", "must be at most 128 characters"));
        }
        let memory_bytes = self.memory_mb.map(|megabytes| u64::from(megabytes) << 20);
        let changes_env = self.env.is_some() || self.unset_env.is_some();
        let all = [
            (Setting::Access, access.map(|restriction| json!(restriction))),
            (Setting::Label, self.label.clone().map(Value::from)),
            (Setting::Tags, self.tags.as_ref().map(|tags| json!(tags))),
            (Setting::AutomaticBackup, self.automatic_backup.map(Value::from)),
            (Setting::AutomaticUpdate, self.automatic_update.map(Value::from)),
            (Setting::MemoryMb, memory_bytes.map(Value::from)),
            (Setting::CpuPercent, self.cpu_percent.map(Value::from)),
            (Setting::Env, changes_env.then_some(Value::Null)),
        ];
        let named: Vec<_> =
            all.into_iter().filter_map(|(setting, value)| Some((setting, value?))).collect();
        if named.is_empty() {
            return Err(Error::invalid("app", "needs at least one setting to change beside it"));
        }
        Ok(named)
    }

    /// Cloudron replaces the whole map, so it has to be sent whole.
    fn merged_env(&self, detail: &Detail) -> Result<Value> {
        let mut merged: Map<String, Value> = detail.env.clone().ok_or_else(|| {
            let message =
                "Cloudron did not show the app's variables, so a change would erase them.";
            Failure::BadResponse.because(message).guide("Use a token with the admin role.")
        })?;
        for name in self.unset_env.iter().flatten() {
            merged.shift_remove(&**name);
        }
        merged.extend(self.env.iter().flat_map(|env| env.in_clear().clone()));
        Ok(merged.into())
    }
}

impl Setting {
    /// The last segment of its route, and the key of its value in the body.
    fn route(self) -> (&'static str, &'static str) {
        match self {
            Self::Access => ("access_restriction", "accessRestriction"),
            Self::Label => ("label", "label"),
            Self::Tags => ("tags", "tags"),
            Self::AutomaticBackup => ("automatic_backup", "enable"),
            Self::AutomaticUpdate => ("automatic_update", "enable"),
            Self::MemoryMb => ("memory_limit", "memoryLimit"),
            Self::CpuPercent => ("cpu_quota", "cpuQuota"),
            Self::Env => ("env", "env"),
        }
    }

    fn current(self, detail: &Detail) -> Value {
        match self {
            Self::Access => json!(detail.access_restriction),
            Self::Label => json!(*detail.app.label),
            Self::Tags => json!(detail.tags),
            Self::AutomaticBackup => json!(detail.enable_backup),
            Self::AutomaticUpdate => json!(detail.enable_automatic_update),
            Self::MemoryMb => json!(detail.memory_limit),
            Self::CpuPercent => json!(detail.cpu_quota),
            Self::Env => json!(detail.env),
        }
    }
}

impl Output {
    fn changed_anything(&self) -> bool {
        let is_change = |step: &Step| step.effect == Effect::Applied;
        self.task.task_id.is_some() || self.settings.iter().any(is_change)
    }

    /// Passes the end of the task on to the setting that started it.
    fn note_task(&mut self) {
        for step in self.settings.iter_mut().filter(|step| step.effect == Effect::Started) {
            step.effect = match self.task.state {
                State::Done => Effect::Applied,
                State::Failed => Effect::Failed,
                _ => Effect::Started,
            };
        }
    }
}

impl Render for Output {
    fn view(&self) -> View {
        let row =
            |step: &Step| [<&str>::from(step.setting).into(), <&str>::from(step.effect).into()];
        let stopped = |why| {
            words![
                view::toned(Tone::Attention, "Not every setting took effect:"),
                " ",
                view::prose(why)
            ]
        };
        View::new()
            .line_if(self.stopped.as_deref().map(stopped))
            .table(["Setting", "Effect"], self.settings.iter().map(row))
            .then(self.task.view())
            .field("Host", self.host.span())
            .field("App", self.app_id.span())
    }
}
