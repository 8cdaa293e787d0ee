//! Checking a batch as a whole, before any of it is journaled.

use std::sync::Arc;

use super::earlier::{EarlierJob, EarlierJobs};
use super::input::{Input, JobInput, in_job};
use super::instruction::{Agent, Instruction, Start};
use super::order;
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::transport::unsupported;
use crate::core::journal::RequestId;
use crate::core::view::inert;
use crate::core::write::Writer;
use crate::core::{Error, Result};
use crate::jobs::group::{Dependency, MAX_JOBS};
use crate::jobs::{JobId, JobName, State};
use crate::tools::threads::switch::model_required;

/// With a job's name after it, a title stays within its limit.
const TITLE_PREFIX_CHARS: usize = 150;

pub struct Plan {
    pub max_parallel: Option<usize>,
    pub jobs: Vec<PlannedJob>,
    /// Of the jobs that it names by id, and that have ended.
    pub answers: Vec<(String, Arc<str>)>,
}

pub struct PlannedJob {
    pub name: JobName,
    pub request_id: RequestId,
    pub title: String,
    pub instruction: Instruction,
    pub agent: Agent,
    /// `owner/name`. For a job that continues another, it is that job's.
    pub repo: Option<String>,
    pub waits_on: Vec<Dependency>,
    /// It can start once jobs of earlier steps have completed. The first step is 1.
    pub step: usize,
}

/// One batch, while it is being checked.
struct Planner<'a> {
    session: &'a CloudroomSession,
    input: &'a Input,
    batch_id: &'a RequestId,
    earlier: EarlierJobs,
    jobs: Vec<PlannedJob>,
}

impl Plan {
    pub async fn check(
        session: &Arc<CloudroomSession>,
        input: &Input,
        batch_id: &RequestId,
    ) -> Result<Self> {
        if !session.is_http() {
            return Err(unsupported("run a batch, whose jobs start while no agent is connected"));
        }
        if let Some(repo) = &input.github_repo {
            session.allow_repo(repo).map_err(|error| error.with("field", "github_repo"))?;
        }
        let jobs = input.jobs()?;
        let earlier = EarlierJobs::of(session, input.group.as_ref()).await?;
        let added = jobs.iter().filter(|job| earlier.member(&job.name).is_none()).count();
        if earlier.members.len() + added > MAX_JOBS {
            let rule = format!("would make the group longer than {MAX_JOBS} jobs");
            return Err(Error::invalid("jobs", rule));
        }

        let mut planner = Planner { session, input, batch_id, earlier, jobs: Vec::new() };
        for (index, job) in jobs.into_iter().enumerate() {
            let name = job.name.clone();
            planner.add(job).await.map_err(|error| in_job(error, index, Some(&name)))?;
        }
        for index in 0..planner.jobs.len() {
            let linked = planner.link(index).await;
            linked.map_err(|error| in_job(error, index, Some(&planner.jobs[index].name)))?;
        }
        planner.put_in_steps()?;
        for (index, job) in planner.jobs.iter().enumerate() {
            let checked = planner.check_provider_change(job).await;
            checked.map_err(|error| in_job(error, index, Some(&job.name)))?;
        }
        let max_parallel = input.max_parallel.or(planner.earlier.max_parallel);
        Ok(Self { max_parallel, jobs: planner.jobs, answers: planner.earlier.into_answers() })
    }
}

impl PlannedJob {
    /// The job whose thread it forks or follows up on.
    fn source(&self) -> Option<&Dependency> {
        self.waits_on.iter().find(|before| before.is_source)
    }

    fn is_tell(&self) -> bool {
        matches!(self.instruction.start, Start::Tell(_))
    }
}

impl Planner<'_> {
    async fn add(&mut self, job: JobInput) -> Result<()> {
        let (name, settings) = (job.name.clone(), &self.session.settings);
        // Names become folders and branches, and some file systems ignore case.
        if self.jobs.iter().any(|other| other.name.eq_ignore_ascii_case(&name)) {
            return Err(Error::invalid("name", "an earlier job has this name too"));
        }
        let retried = self.earlier.retried_by(&name).await?;
        let instruction = Instruction::resolve(job, self.input, retried, settings)?;
        let mut repo = None;
        if let Start::Afresh { github_repo: Some(github_repo), .. } = &instruction.start {
            let allowed = self.session.allow_repo(github_repo);
            allowed.map_err(|error| error.with("field", "github_repo"))?;
            repo = Some(github_repo.to_string());
        }
        let title = self.title(&name, &instruction);
        self.jobs.push(PlannedJob {
            request_id: Writer::child_id(self.batch_id, &name),
            agent: instruction.known_agent(settings),
            name,
            title,
            instruction,
            repo,
            waits_on: Vec::new(),
            step: 1,
        });
        Ok(())
    }

    fn title(&self, name: &JobName, instruction: &Instruction) -> String {
        let Input { title, label, .. } = self.input;
        let prefix = title.as_deref().or(label.as_deref()).or(self.earlier.label.as_deref());
        match (&instruction.title, prefix) {
            (Some(own), _) => own.to_string(),
            (None, Some(prefix)) => {
                format!("{}: {name}", inert::excerpt(prefix, TITLE_PREFIX_CHARS))
            }
            (None, None) => name.to_string(),
        }
    }

    /// Finds the jobs that this one names.
    async fn link(&mut self, index: usize) -> Result<()> {
        let Instruction { start, after, .. } = self.jobs[index].instruction.clone();
        let after = after.iter().map(|reference| ("after", reference.as_str()));
        // The source comes first, so that its entry is there if `after` names it too.
        let references: Vec<(&str, &str)> = start.source().into_iter().chain(after).collect();
        for (field, reference) in references {
            let (name, is_source) = (JobId::trim(reference), field != "after");
            let before = match self.jobs.iter().find(|job| *job.name == *name) {
                Some(job) => EarlierJob {
                    id: JobId::Request(job.request_id.clone()),
                    state: State::Queued,
                    repo: None,
                    thread: None,
                    provider: None,
                    answer: None,
                },
                None => self.earlier.find(field, name).await?,
            };
            let job = &mut self.jobs[index];
            if let Some(known) = job.waits_on.iter_mut().find(|known| known.id == before.id) {
                known.passes_answer = true;
                continue;
            }
            let has_failed = before.state.is_unsuccessful();
            if has_failed && !(is_source && before.thread.is_some()) {
                let rule = format!(
                    "{name} ended as {}, so this job could never start",
                    <&str>::from(before.state)
                );
                return Err(Error::invalid(field, rule).guide("Retry that job in the same batch."));
            }
            if is_source {
                job.repo = before.repo;
            }
            job.waits_on.push(Dependency {
                id: before.id,
                name: name.to_owned(),
                passes_answer: !is_source,
                is_source,
                had_ended: before.state.is_final(),
            });
        }
        Ok(())
    }

    /// Refuses a cycle. Then gives each job its step, and the repository of its source.
    fn put_in_steps(&mut self) -> Result<()> {
        let waits_on: Vec<Vec<usize>> = self
            .jobs
            .iter()
            .map(|job| job.waits_on.iter().filter_map(|before| self.position(before)).collect())
            .collect();
        let steps = order::steps(&waits_on).map_err(|cycle| self.refuse_cycle(&cycle))?;

        let mut in_order: Vec<usize> = (0..self.jobs.len()).collect();
        in_order.sort_by_key(|index| steps[*index]);
        for index in in_order {
            if let Some(source) = self.jobs[index].source().and_then(|source| self.position(source))
            {
                self.jobs[index].repo = self.jobs[source].repo.clone();
            }
            self.jobs[index].step = steps[index];
        }
        Ok(())
    }

    /// Refuses now a tell that would fail when it is due, for changing the provider with no model.
    async fn check_provider_change(&self, job: &PlannedJob) -> Result<()> {
        let Agent { provider: Some(provider), model: None, .. } = &job.agent else { return Ok(()) };
        let provider: &str = provider;
        if !job.is_tell() || self.may_be_switched_to(provider) {
            return Ok(());
        }
        match self.provider_of_source(job).await? {
            Some(current) if current != provider => Err(model_required()),
            _ => Ok(()),
        }
    }

    /// Whether another job that has not been sent could give a thread this provider first.
    fn may_be_switched_to(&self, provider: &str) -> bool {
        let mut tells = self.jobs.iter().filter(|job| job.is_tell()).map(|job| &job.agent);
        let mut unsent = self.earlier.members.iter().filter(|member| member.is_pending());
        tells.any(|agent| agent.provider.as_deref() == Some(provider) && agent.model.is_some())
            || unsent.any(|member| member.provider.as_deref() == Some(provider))
    }

    /// A job that names no provider has that of its own source.
    async fn provider_of_source(&self, job: &PlannedJob) -> Result<Option<String>> {
        let mut next = job.source();
        while let Some(source) = next {
            let Some(index) = self.position(source) else {
                return self.earlier.provider_of(&source.name).await;
            };
            if let Some(provider) = &self.jobs[index].agent.provider {
                return Ok(Some(provider.to_string()));
            }
            next = self.jobs[index].source();
        }
        Ok(None)
    }

    /// `None` for a job from before this batch.
    fn position(&self, dependency: &Dependency) -> Option<usize> {
        let JobId::Request(id) = &dependency.id else { return None };
        self.jobs.iter().position(|job| job.request_id == *id)
    }

    fn refuse_cycle(&self, cycle: &[usize]) -> Error {
        let names: Vec<&str> =
            cycle.iter().chain(&cycle[..1]).map(|index| &*self.jobs[*index].name).collect();
        let first = &self.jobs[cycle[0]];
        let source = first.instruction.start.source().filter(|(_, source)| *source == names[1]);
        let rule =
            format!("makes a cycle, in which each job waits for the next: {}", names.join(", "));
        let error = Error::invalid(source.map_or("after", |(field, _)| field), rule);
        in_job(error, cycle[0], Some(&first.name))
    }
}
