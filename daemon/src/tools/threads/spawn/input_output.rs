//! What a spawn takes and gives, and how the person is shown it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fork::Fork;
use crate::backends::cloudroom::Code;
use crate::backends::cloudroom::answers::permanent_thread_fields;
use crate::backends::cloudroom::names::{
    Branch, GithubRepo, Model, ProjectId, Prompt, Provider, ReasoningLevel, ThreadId, Title,
};
use crate::backends::cloudroom::settings::CloudroomSettings;
use crate::core::consent::Question;
use crate::core::journal::RequestId;
use crate::core::view::{self, Render, Tone, View};
use crate::core::{Error, Result};
use crate::tools::files::{FilePaths, LocalChanges, Sent};
use crate::tools::threads::model_line::model_line;
use crate::words;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// The whole job. At most 48,000 bytes.
    pub prompt: Prompt,
    /// A UUID that makes a retry safe. Made for you if omitted.
    pub request_id: Option<RequestId>,
    pub title: Option<Title>,
    /// owner/name, from the allowlist.
    pub github_repo: Option<GithubRepo>,
    /// A branch on GitHub to start from.
    pub base_branch: Option<Branch>,
    /// A thread whose conversation and code to copy.
    pub fork: Option<ThreadId>,
    pub machine: Option<Machine>,
    /// Such as codex, claude-code, pi or acp-devin. Alone, it gets its default model.
    pub provider: Option<Provider>,
    pub model: Option<Model>,
    pub reasoning_level: Option<ReasoningLevel>,
    pub files: Option<FilePaths>,
    pub local_changes: Option<LocalChanges>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Machine {
    Cloud,
}

/// The request, with the connection's defaults filled in.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub(super) prompt: Prompt,
    pub(super) title: Option<Title>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) fork: Option<Fork>,
    #[serde(flatten)]
    pub(super) execution: Execution,
    /// If the caller named no level and the model lacks the default one, another is used.
    #[serde(skip)]
    pub(super) level_is_default: bool,
    /// If the caller named no model, the one in `execution` gives way to the provider's own default.
    #[serde(skip)]
    pub(super) model_is_default: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Execution {
    pub provider: Provider,
    pub model: Model,
    pub reasoning_level: ReasoningLevel,
    pub(super) machine: Machine,
    pub base_branch: Option<Branch>,
    pub github_repo: Option<GithubRepo>,
}

#[derive(Serialize, Deserialize)]
pub struct SpawnOutput {
    pub thread_id: ThreadId,
    pub(super) completion_verified: bool,
    pub(super) repository_registration_used: bool,
    pub(super) note: String,
    /// What the job lacks of the caller's own clone. It is not recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) warning: Option<String>,
    #[serde(flatten)]
    pub(super) sent: Sent,
    pub requested_execution: ExecutionInProject,
    pub(super) thread: Value,
}

/// What the journal keeps of a [`SpawnOutput`] for good.
#[derive(Serialize)]
pub(super) struct SpawnRecord<'a> {
    thread_id: &'a ThreadId,
    completion_verified: bool,
    repository_registration_used: bool,
    note: &'a str,
    requested_execution: &'a ExecutionInProject,
    thread: Value,
}

impl<'a> SpawnRecord<'a> {
    pub fn of(output: &'a SpawnOutput) -> Self {
        Self {
            thread_id: &output.thread_id,
            completion_verified: output.completion_verified,
            repository_registration_used: output.repository_registration_used,
            note: &output.note,
            requested_execution: &output.requested_execution,
            thread: permanent_thread_fields(&output.thread),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ExecutionInProject {
    #[serde(flatten)]
    pub execution: Execution,
    pub(super) project: ProjectId,
}

impl Job {
    pub(super) fn resolve(input: Input, defaults: &CloudroomSettings) -> Result<Self> {
        let fork = Fork::of(&input)?;
        let github_repo = match fork {
            Some(_) => None,
            None => input.github_repo.or_else(|| defaults.default_repo.clone()),
        };
        let base_branch = match (&github_repo, input.base_branch) {
            (Some(_), named) => named.or_else(|| defaults.base_branch.clone()),
            (None, None) => None,
            (None, Some(_)) => {
                let message = "Personal has no repository, so it has no branch to start from.";
                return Err(Error::new(Code::BranchNotApplicable, message));
            }
        };
        let model_is_default = input.model.is_none();
        let execution = Execution {
            provider: input.provider.unwrap_or_else(|| defaults.provider.clone()),
            model: input.model.unwrap_or_else(|| defaults.model.clone()),
            reasoning_level: input.reasoning_level.unwrap_or(defaults.reasoning_level),
            machine: input.machine.unwrap_or(Machine::Cloud),
            base_branch,
            github_repo,
        };
        let level_is_default = input.reasoning_level.is_none();
        Ok(Self {
            prompt: input.prompt,
            title: input.title,
            fork,
            execution,
            level_is_default,
            model_is_default,
        })
    }

    pub(super) fn question(&self) -> Question {
        let heading = View::new().heading("Start a Cloud thread?");
        let view = self
            .execution
            .describe(heading)
            .field_if("Fork of", self.fork.as_ref().map(|fork| view::name(&fork.source)))
            .field_if("Title", self.title.as_deref().map(view::prose))
            .line("Prompt:")
            .fence(&self.prompt)
            .hidden_in(&self.prompt);
        Question::new(view, "Start this thread")
    }
}

impl Execution {
    /// Refuses values that Cloudroom would refuse. The input type accepts them, so that a recorded
    /// request with such a value still replays.
    pub(super) fn check(&self) -> Result<()> {
        self.reasoning_level.check()?;
        self.base_branch.as_ref().map_or(Ok(()), Branch::check_as_base)
    }

    fn describe(&self, view: View) -> View {
        let level: &'static str = self.reasoning_level.into();
        view.field("Repository", self.github_repo.as_deref().map_or("Personal".into(), view::name))
            .field_if("Base branch", self.base_branch.as_deref().map(view::name))
            .field("Model", model_line(&self.provider, &self.model, level.into()))
    }
}

impl Render for SpawnOutput {
    fn view(&self) -> View {
        let started = View::new().line(words!["Started ", view::name(&self.thread_id)]);
        let note = |text| words![view::toned(Tone::Attention, "Note:"), " ", view::prose(text)];
        let started = started.line_if(self.warning.as_deref().map(note));
        self.sent.describe(self.requested_execution.execution.describe(started))
    }
}
