//! One job of a batch, with its defaults filled in. The journal keeps it until the job is due, and
//! a retry starts from it, so fields may only be added.

use serde::{Deserialize, Serialize};

use super::input::{Input, JobInput};
use crate::backends::cloudroom::Code;
use crate::backends::cloudroom::names::{
    Branch, GithubRepo, Model, PROMPT_BYTES, Prompt, Provider, ReasoningLevel, Title,
};
use crate::backends::cloudroom::settings::CloudroomSettings;
use crate::core::{Error, Result};
use crate::jobs::scheduler::prompt::room_for;
use crate::tools::files::Kept;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Instruction {
    pub start: Start,
    /// The batch's prompt, if this job gets it.
    pub shared_prompt: Option<Prompt>,
    pub prompt: Option<Prompt>,
    pub title: Option<Title>,
    /// Names or ids, as they were written.
    pub after: Vec<String>,
    pub agent: Agent,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attached: Option<Kept>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// A new thread. Without a repository it is in Personal.
    Afresh {
        github_repo: Option<GithubRepo>,
        base_branch: Option<Branch>,
    },
    Fork(String),
    Tell(String),
}

/// What is left out is left to the spawn's or the tell's own default.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Agent {
    pub provider: Option<Provider>,
    pub model: Option<Model>,
    pub reasoning_level: Option<ReasoningLevel>,
}

impl Default for Start {
    fn default() -> Self {
        Self::Afresh { github_repo: None, base_branch: None }
    }
}

impl Start {
    /// The field that names the job which it continues, and that job.
    pub fn source(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Afresh { .. } => None,
            Self::Fork(source) => Some(("fork", source)),
            Self::Tell(source) => Some(("tell", source)),
        }
    }

    fn resolve(
        job: &JobInput,
        batch: &Input,
        earlier: Option<&Self>,
        defaults: &CloudroomSettings,
    ) -> Result<Self> {
        let names_code = job.github_repo.is_some() || job.base_branch.is_some();
        let shared_fork = batch.fork.as_ref().filter(|source| **source != *job.name);
        match (&job.fork, &job.tell) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("tell", "cannot be combined with fork"));
            }
            (Some(_), _) | (_, Some(_)) if names_code => {
                let field = if job.github_repo.is_some() { "github_repo" } else { "base_branch" };
                return Err(Error::invalid(
                    field,
                    "does not apply to a job that continues another",
                ));
            }
            (Some(source), None) => return Ok(Self::Fork(source.clone())),
            (None, Some(source)) => return Ok(Self::Tell(source.clone())),
            (None, None) => {}
        }
        let (usual_repo, usual_branch) = match (shared_fork, earlier) {
            (Some(source), _) if !names_code => return Ok(Self::Fork(source.clone())),
            (_, Some(Self::Afresh { github_repo, base_branch })) => (github_repo, base_branch),
            (_, Some(earlier)) if !names_code => return Ok(earlier.clone()),
            _ => (&defaults.default_repo, &defaults.base_branch),
        };
        let github_repo = first([&job.github_repo, &batch.github_repo, usual_repo]);
        let base_branch = first([&job.base_branch, &batch.base_branch]);
        if github_repo.is_none() && base_branch.is_some() {
            let message = "Personal has no repository, so it has no branch to start from.";
            return Err(Error::new(Code::BranchNotApplicable, message).with("field", "base_branch"));
        }
        let base_branch = first([&base_branch, usual_branch]).filter(|_| github_repo.is_some());
        base_branch.as_ref().map_or(Ok(()), Branch::check_as_base)?;
        Ok(Self::Afresh { github_repo, base_branch })
    }
}

impl Agent {
    /// These settings, with the gaps filled from `defaults`. A model goes with its provider.
    fn over(self, defaults: Self) -> Self {
        let is_other_provider = matches!((&self.provider, &defaults.provider), (Some(own), Some(usual)) if own != usual);
        Self {
            provider: self.provider.or(defaults.provider),
            model: if is_other_provider { self.model } else { self.model.or(defaults.model) },
            reasoning_level: self.reasoning_level.or(defaults.reasoning_level),
        }
    }
}

impl Instruction {
    /// What the job gives comes first, then what the batch gives, then what the job that it retries
    /// had, and last the connection's defaults.
    pub fn resolve(
        job: JobInput,
        batch: &Input,
        earlier: Option<Self>,
        defaults: &CloudroomSettings,
    ) -> Result<Self> {
        let start = Start::resolve(&job, batch, earlier.as_ref().map(|it| &it.start), defaults)?;
        let earlier = earlier.unwrap_or_default();
        let prompt = job.prompt.or(earlier.prompt);

        let names_source = job.fork.is_some() || job.tell.is_some();
        let is_afresh = start.source().is_none() || (batch.fork.is_some() && !names_source);
        let shared_prompt = if is_afresh || prompt.is_none() {
            batch.prompt.clone().or(earlier.shared_prompt)
        } else {
            earlier.shared_prompt.filter(|_| !names_source)
        };

        // A follow-up keeps its thread's agent unless the job itself names another.
        let shared_agent = match start {
            Start::Tell(_) => Agent::default(),
            _ => Agent {
                provider: batch.provider.clone(),
                model: batch.model.clone(),
                reasoning_level: batch.reasoning_level,
            },
        };
        let own_agent = Agent {
            provider: job.provider,
            model: job.model,
            reasoning_level: job.reasoning_level,
        };
        let instruction = Self {
            start,
            shared_prompt,
            prompt,
            title: job.title.or(earlier.title),
            after: job.after.unwrap_or(earlier.after),
            agent: own_agent.over(shared_agent.over(earlier.agent)),
            attached: earlier.attached,
        };
        instruction.check()?;
        Ok(instruction)
    }

    /// The prompt, before the answers of earlier jobs are added.
    pub fn text(&self) -> String {
        let parts = [&self.shared_prompt, &self.prompt].map(Option::as_deref);
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }

    /// The provider and the model, as far as they are known before the job is sent.
    pub fn known_agent(&self, defaults: &CloudroomSettings) -> Agent {
        if self.start.source().is_some() {
            return self.agent.clone();
        }
        let provider = Some(defaults.provider.clone());
        let model = defaults.default_model_of(&defaults.provider).cloned();
        self.agent.clone().over(Agent { provider, model, reasoning_level: None })
    }

    fn check(&self) -> Result<()> {
        self.agent.reasoning_level.map_or(Ok(()), ReasoningLevel::check)?;
        let (length, reserved) = (self.text().len(), room_for(self.after.len()));
        if length == 0 {
            return Err(Error::invalid("prompt", "is required, since the batch has none"));
        }
        if length + reserved > PROMPT_BYTES {
            let rule = format!(
                "is {length} bytes with the batch's prompt, and {reserved} more are kept for the \
                 answers of earlier jobs. The limit is 48,000 in all"
            );
            return Err(Error::invalid("prompt", rule));
        }
        Ok(())
    }
}

fn first<T: Clone, const N: usize>(choices: [&Option<T>; N]) -> Option<T> {
    choices.into_iter().flatten().next().cloned()
}
