//! What a batch takes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backends::cloudroom::names::{
    Branch, GithubRepo, Model, Prompt, Provider, ReasoningLevel, Title,
};
use crate::core::journal::RequestId;
use crate::core::{Error, Result, input};
use crate::jobs::group::MAX_JOBS;
use crate::jobs::{GroupId, JobName};
use crate::tools::files::{FilePaths, LocalChanges};
use crate::tools::threads::spawn::Machine;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Input {
    // Each is parsed by itself, so that an error can name its job.
    #[schemars(with = "Vec<JobInput>", length(min = 1, max = MAX_JOBS))]
    jobs: Vec<Value>,
    /// Comes before each new thread's own.
    pub prompt: Option<Prompt>,
    pub label: Option<Title>,
    #[schemars(range(min = 1, max = MAX_JOBS))]
    pub max_parallel: Option<usize>,
    /// Add to it. Names alone retry its failed and cancelled jobs.
    pub group: Option<GroupId>,
    pub request_id: Option<RequestId>,
    pub title: Option<Title>,
    pub github_repo: Option<GithubRepo>,
    pub base_branch: Option<Branch>,
    pub fork: Option<String>,
    pub machine: Option<Machine>,
    pub provider: Option<Provider>,
    pub model: Option<Model>,
    pub reasoning_level: Option<ReasoningLevel>,
    pub files: Option<FilePaths>,
    pub local_changes: Option<LocalChanges>,
}

#[derive(Deserialize, JsonSchema)]
pub struct JobInput {
    pub name: JobName,
    pub prompt: Option<Prompt>,
    /// Jobs to complete first. Their answers are appended.
    #[schemars(length(max = MAX_JOBS))]
    pub after: Option<Vec<String>>,
    /// A job whose code and conversation to copy.
    pub fork: Option<String>,
    /// A job to follow up on.
    pub tell: Option<String>,
    pub title: Option<Title>,
    pub github_repo: Option<GithubRepo>,
    pub base_branch: Option<Branch>,
    pub provider: Option<Provider>,
    pub model: Option<Model>,
    pub reasoning_level: Option<ReasoningLevel>,
    pub files: Option<FilePaths>,
    pub local_changes: Option<LocalChanges>,
}

impl Input {
    pub fn jobs(&self) -> Result<Vec<JobInput>> {
        let parse = |(index, job): (usize, &Value)| {
            let name = job["name"].as_str().and_then(|name| name.parse().ok());
            input::deserialize(job.clone()).map_err(|error| in_job(error, index, name.as_ref()))
        };
        self.jobs.iter().enumerate().map(parse).collect()
    }

    /// What tells this batch from another. It has only what was given, so a new input changes nothing.
    pub fn arguments(&self) -> Value {
        let mut arguments = serde_json::json!(self);
        arguments["files"] = serde_json::json!(self.files.as_ref().map(FilePaths::names));
        if let Value::Object(fields) = &mut arguments {
            fields.retain(|name, value| name != "request_id" && !value.is_null());
        }
        arguments
    }
}

/// Makes an error about one job say which. Its `field` becomes a path, such as `jobs[3].after`.
pub fn in_job(error: Error, index: usize, name: Option<&JobName>) -> Error {
    let path = match error.field("field").and_then(Value::as_str) {
        Some(field) => format!("jobs[{index}].{field}"),
        None => format!("jobs[{index}]"),
    };
    let error = error.with("field", path);
    match name {
        Some(name) => error.preface(&format!("In job {name}:")).with("job", name),
        None => error.preface(&format!("In jobs[{index}]:")),
    }
}
