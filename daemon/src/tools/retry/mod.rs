//! `job_retry`: the call that runs a failed job again, for `roomd retry`. It only reads. The
//! command then makes that call, so a retry is checked and journaled like any other write.

mod in_group;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::threads::spawn;
use crate::backends::cloudroom::message::{SPAWN, TELL};
use crate::backends::cloudroom::names::{Model, Provider};
use crate::core::journal::Entry;
use crate::core::view::{self, Render, View};
use crate::core::{Call, Core, Error, Result};
use crate::jobs::{GroupId, JobId, Jobs, State, group};

pub const NAME: &str = "job_retry";
pub const ABOUT: &str = "Give the call that runs a failed job, or those of a group, again.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// A group, a request, or a thread for its newest job.
    id: String,
    #[serde(flatten)]
    agent: Agent,
}

/// What is not named stays as the job had it.
#[derive(Deserialize, JsonSchema)]
struct Agent {
    provider: Option<Provider>,
    model: Option<Model>,
}

#[derive(Serialize, Deserialize)]
pub struct Retry {
    pub tool: String,
    pub arguments: Value,
    /// About jobs that are left out.
    notes: Vec<String>,
}

pub async fn retry(jobs: Arc<Jobs>, call: Call, Input { id, agent }: Input) -> Result<Retry> {
    let core = call.caller.core;
    if let Ok(group) = id.parse::<GroupId>() {
        return in_group::retry(&jobs, &group, None, &agent).await;
    }
    let report = jobs.read(&id.parse::<JobId>()?).await?;
    if !report.status.state.is_unsuccessful() {
        return Err(not_failed(report.status.state));
    }
    let Some(request) = report.request_id else {
        return Err(refusal(format!("roomd did not send the newest message of {id}")));
    };
    match group::member_of(core, &request).await? {
        Some(member) => in_group::retry(&jobs, &member.group, Some(&member), &agent).await,
        None => repeat(core, &core.journal.get(&request).await?, &agent).await,
    }
}

/// A spawn starts a new thread, and a tell goes to the same one.
async fn repeat(core: &Core, entry: &Entry, agent: &Agent) -> Result<Retry> {
    let Some(recorded) = core.journal.arguments::<Value>(entry).await? else {
        return Err(refusal("roomd no longer has its prompt"));
    };
    if recorded.get("attachments").is_some() {
        return Err(refusal("it had files or local changes, which roomd has not kept"));
    }
    let arguments = match entry.tool.as_str() {
        SPAWN => spawn::arguments_as_sent(recorded, entry),
        TELL => Some(recorded),
        _ => None,
    };
    let mut arguments = arguments.ok_or_else(|| refusal("it was not sent to a Cloud thread"))?;
    agent.apply_to(&mut arguments);
    Ok(Retry { tool: entry.tool.clone(), arguments, notes: Vec::new() })
}

impl Agent {
    /// A model goes with its provider.
    fn apply_to(&self, arguments: &mut Value) {
        let provider = json!(self.provider);
        let changes_provider = self.provider.is_some() && arguments["provider"] != provider;
        if changes_provider {
            arguments["provider"] = provider;
        }
        if changes_provider || self.model.is_some() {
            arguments["model"] = json!(self.model);
        }
    }
}

fn not_failed(state: State) -> Error {
    let rule = format!("the state of this job is {}", <&str>::from(state));
    Error::invalid("id", rule).guide("Only a job that failed or was stopped can be retried.")
}

fn refusal(reason: impl std::fmt::Display) -> Error {
    Error::invalid("id", format!("cannot be retried: {reason}"))
        .guide("Start it again with `roomd spawn`, or go on in its thread with `roomd tell`.")
}

impl Render for Retry {
    fn view(&self) -> View {
        self.notes.iter().map(|note| view::prose(note)).fold(View::new(), View::line)
    }
}
