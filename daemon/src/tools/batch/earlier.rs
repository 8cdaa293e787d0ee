//! The jobs from before a batch that it builds on: those of its group, and any that it names by id.

use std::collections::HashMap;
use std::sync::Arc;

use super::instruction::Instruction;
use crate::backends::cloudroom::{CloudroomSession, is_outage};
use crate::core::view::inert;
use crate::core::{Code, Error, Result};
use crate::jobs::group::{self, store};
use crate::jobs::{GroupId, JobId, JobName, Jobs, Member, State, ThreadId};

const QUOTED_CHARS: usize = 64;

pub struct EarlierJobs {
    session: Arc<CloudroomSession>,
    jobs: Jobs,
    /// Empty for a new group.
    pub members: Vec<Member>,
    pub label: Option<String>,
    pub max_parallel: Option<usize>,
    found: HashMap<String, EarlierJob>,
}

#[derive(Clone)]
pub struct EarlierJob {
    pub id: JobId,
    pub state: State,
    /// `owner/name`.
    pub repo: Option<String>,
    pub thread: Option<ThreadId>,
    /// The provider that its batch gave it.
    pub provider: Option<String>,
    /// Only of a job that has ended and belongs to no group.
    pub answer: Option<Arc<str>>,
}

impl EarlierJobs {
    pub async fn of(session: &Arc<CloudroomSession>, group: Option<&GroupId>) -> Result<Self> {
        let core = session.server.core;
        let mut earlier = Self {
            session: session.clone(),
            jobs: Jobs::new(core, vec![session.clone()], session.settings.timeout),
            members: Vec::new(),
            label: None,
            max_parallel: None,
            found: HashMap::new(),
        };
        if let Some(id) = group.cloned() {
            let visible = earlier.jobs.members(&id).await;
            earlier.members = visible.map_err(|error| error.with("field", "group"))?;
            let group = core.journal.store.read(move |db| store::read(db, &id)).await?;
            (earlier.label, earlier.max_parallel) = (group.label, group.max_parallel);
        }
        Ok(earlier)
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| *member.name == *name)
    }

    /// The instruction of the job that a new one of this name retries. `None` if there is no such
    /// job, or its prompt has been forgotten. Fails if the job may not be retried.
    pub async fn retried_by(&self, name: &JobName) -> Result<Option<Instruction>> {
        let Some(member) = self.members.iter().find(|it| it.name.eq_ignore_ascii_case(name)) else {
            return Ok(None);
        };
        let state = self.state_of(member).await?;
        if member.name != *name || state == State::Completed || !state.is_final() {
            let (name, state) = (&member.name, <&str>::from(state));
            let rule = format!("the group has a job {name} already, in the state {state}");
            let guidance = "Use another name. To retry a job that has not ended, stop it first.";
            return Err(Error::invalid("name", rule).guide(guidance));
        }
        let (journal, member) = (&self.session.server.core.journal, member.clone());
        let stored = journal.store.read(move |db| store::instruction(db, &member)).await?;
        let parsed = stored.map(serde_json::from_value).transpose();
        parsed.map_err(|why| Error::new(Code::OperationFailed, why))
    }

    /// The job that a name in the group, a request id or a thread id stands for. `field` is where
    /// it was written.
    pub async fn find(&mut self, field: &str, reference: &str) -> Result<EarlierJob> {
        if let Some(found) = self.found.get(reference) {
            return Ok(found.clone());
        }
        let found = match (self.member(reference), reference.parse()) {
            (Some(member), _) => self.describe(member).await,
            (None, Ok(id @ (JobId::Request(_) | JobId::Thread(_)))) => self.look_up(id).await,
            (None, _) => {
                let quoted = inert::excerpt(reference, QUOTED_CHARS);
                let rule =
                    format!("\"{quoted}\" is not the name of a job, a request id or a thread id");
                Err(Error::invalid(field, rule))
            }
        };
        let found = found.map_err(|error| error.with("field", field))?;
        self.found.insert(reference.to_owned(), found.clone());
        Ok(found)
    }

    /// The provider that the thread of a job from [`Self::find`] has now, or will start with.
    pub async fn provider_of(&self, reference: &str) -> Result<Option<String>> {
        let Some(job) = self.found.get(reference) else { return Ok(None) };
        let Some(thread) = &job.thread else { return Ok(job.provider.clone()) };
        let tracked = match self.session.open(thread).await {
            Ok(handle) => handle.tracked,
            // A batch is accepted while Cloudroom is closed.
            Err(error) if is_outage(&error) => return Ok(None),
            Err(error) => return Err(error),
        };
        let thread_state = tracked.thread_state();
        Ok(thread_state.snapshot.as_ref().and_then(|it| it.details.thread.provider_id.clone()))
    }

    /// The answers that [`Self::find`] has read, by the id that it was given.
    pub fn into_answers(self) -> Vec<(String, Arc<str>)> {
        self.found.into_iter().filter_map(|(id, job)| Some((id, job.answer?))).collect()
    }

    async fn state_of(&self, member: &Member) -> Result<State> {
        let state = self.jobs.present_state(member).await?;
        Ok(match state {
            _ if member.is_abandoned(state) => State::Interrupted,
            // Its answer is passed on from the journal, which does not have it yet.
            State::Completed if member.ending.is_none() => State::Running,
            _ => state,
        })
    }

    async fn describe(&self, member: &Member) -> Result<EarlierJob> {
        Ok(EarlierJob {
            id: JobId::Request(member.request_id.clone()),
            state: self.state_of(member).await?,
            repo: member.repo.clone(),
            thread: member.thread_id.clone(),
            provider: member.provider.clone(),
            answer: None,
        })
    }

    async fn look_up(&self, id: JobId) -> Result<EarlierJob> {
        if let JobId::Request(request) = &id
            && let Some(member) = group::member_of(self.session.server.core, request).await?
        {
            member.check_visible(&*self.session)?;
            return self.describe(&member).await;
        }
        let report = self.jobs.read(&id).await?;
        let repo = match &report.thread_id {
            Some(thread) => self.session.open(thread).await?.home.github_repo,
            None => None,
        };
        Ok(EarlierJob {
            // A thread stands for its newest message now, and not for a later one.
            id: report.request_id.map_or(id, |request| JobId::Request(request.lowercase())),
            state: report.status.state,
            repo: repo.map(|repo| repo.to_string()),
            thread: report.thread_id,
            provider: None,
            answer: report.answer.filter(|_| report.status.state.is_final()),
        })
    }
}
