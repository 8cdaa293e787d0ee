//! A spawn that starts from another thread's conversation and code.
//!
//! Cloudroom puts a fork in its source's project, whatever project the request names. So the
//! allowlist is checked on the source, and never on the connection's default repository.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::input_output::{Execution, Input, Job};
use super::{Spawn, SpawnNote, default_model};
use crate::backends::cloudroom::model::ThreadDetails;
use crate::backends::cloudroom::names::{ProjectId, Provider, ThreadId};
use crate::backends::cloudroom::transport::{ForkPoint, unsupported};
use crate::backends::cloudroom::{CloudroomSession, Code, ProjectRef, UpstreamCode};
use crate::core::write::Attempt;
use crate::core::{Error, Result};

/// A fork of Codex needs the checkpoint of its turn, which Cloudroom saves just after that turn's
/// end. A batch can be faster, so such a refusal is tried once more after this long.
pub(super) const CHECKPOINT_DELAY: Duration = Duration::from_secs(1);

/// The fork that was asked for. A setting that the caller did not name is the source's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Fork {
    pub source: ThreadId,
    pub(super) names_provider: bool,
    names_model: bool,
    names_level: bool,
}

/// The source as it was at the first attempt. Cloudroom compares a resend with that attempt, so a
/// later turn or a change of model in the source must not alter it.
#[derive(Clone, Serialize, Deserialize)]
pub struct PinnedFork {
    pub point: ForkPoint,
    pub project: ProjectId,
    execution: Execution,
}

impl Fork {
    pub(super) fn of(input: &Input) -> Result<Option<Self>> {
        let Some(source) = input.fork.clone() else { return Ok(None) };
        let rule = "does not apply to a fork, which starts from its source's code";
        if input.github_repo.is_some() {
            return Err(Error::invalid("github_repo", rule));
        }
        if input.base_branch.is_some() {
            return Err(Error::invalid("base_branch", rule));
        }
        Ok(Some(Self {
            source,
            names_provider: input.provider.is_some(),
            names_model: input.model.is_some(),
            names_level: input.reasoning_level.is_some(),
        }))
    }

    async fn pin(&self, session: &CloudroomSession, asked: &Execution) -> Result<PinnedFork> {
        if !session.is_http() {
            return Err(unsupported("fork a thread"));
        }
        let (source, home) = session.inspect(&self.source).await?;
        if source.thread.is_archived() {
            return Err(self.unavailable("is archived"));
        }
        let last_seq = last_turn_end(session, &self.source).await?;
        let last_seq = last_seq.ok_or_else(|| self.unavailable("has not finished a turn"))?;
        let mut execution = self.inherit(&source, asked)?;
        if !self.names_model && source.thread.provider_id.as_deref() != Some(&*execution.provider) {
            execution.model = default_model::of(session, &execution.provider).await?;
        }
        Ok(PinnedFork {
            point: ForkPoint { source: self.source.clone(), last_seq },
            project: home.project_id,
            execution: Execution { github_repo: home.github_repo, ..execution },
        })
    }

    fn inherit(&self, source: &ThreadDetails, asked: &Execution) -> Result<Execution> {
        let unknown = || {
            let message = format!("Cloudroom does not say which model {} has.", self.source);
            Error::new(Code::ExecutionUnknown, message).guide("Name a provider and a model.")
        };
        let provider: Option<Provider> = parsed(&source.thread.provider_id);
        let mut execution = asked.clone();
        if !self.names_provider {
            execution.provider = provider.clone().ok_or_else(unknown)?;
        }
        if self.names_model || provider.as_ref() != Some(&execution.provider) {
            return Ok(execution);
        }
        execution.model = parsed(&source.cloud.model).ok_or_else(unknown)?;
        if !self.names_level {
            execution.reasoning_level =
                parsed(&source.cloud.reasoning).unwrap_or(asked.reasoning_level);
        }
        Ok(execution)
    }

    fn unavailable(&self, why: &str) -> Error {
        let message = format!("{} {why}, so it cannot be forked.", self.source);
        Error::new(Code::ForkUnavailable, message)
    }
}

impl Spawn {
    /// This spawn, with the project and the settings that it takes from its source.
    pub(super) async fn with_source(&self, fork: &Fork, attempt: &Attempt) -> Result<Self> {
        let earlier = attempt.earlier_in_doubt();
        let earlier = earlier.and_then(|entry| SpawnNote::deserialize(entry.note).ok()?.fork);
        let pinned = match earlier {
            Some(pinned) => {
                let github_repo = pinned.execution.github_repo.clone();
                self.session
                    .allow(&ProjectRef { project_id: pinned.project.clone(), github_repo })?;
                pinned
            }
            None => fork.pin(&self.session, &self.job.execution).await?,
        };
        let job = Job { execution: pinned.execution.clone(), ..self.job.clone() };
        let mut spawn = Self::of(self.session.clone(), self.id.clone(), job);
        spawn.pinned_fork = Some(pinned);
        Ok(spawn.attaching(self.attachments.clone()))
    }
}

pub(super) fn lacks_checkpoint(refusal: &Error) -> bool {
    UpstreamCode::of(refusal) == Some(UpstreamCode::ForkSourceSessionUnavailable)
}

/// The `seq` of the event that ended the thread's last finished turn.
async fn last_turn_end(session: &CloudroomSession, thread: &ThreadId) -> Result<Option<u32>> {
    let tracked = session.open_fresh(thread).await?.tracked;
    let last_known = || tracked.thread_state().last_turn_end().map(|end| end.seq);
    if last_known().is_none() {
        tracked.read_whole(&*session.transport).await?;
    }
    Ok(last_known())
}

fn parsed<T: std::str::FromStr>(name: &Option<String>) -> Option<T> {
    name.as_deref()?.parse().ok()
}
