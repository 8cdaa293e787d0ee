//! Retrying jobs of a group, as a batch that takes their names again.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{Agent, Retry};
use crate::core::{Error, Result};
use crate::jobs::group::Dependency;
use crate::jobs::{GroupId, JobId, Jobs, Member, State, ThreadId};
use crate::tools::batch::BATCH;

struct Job {
    member: Member,
    state: State,
    /// Its thread, if a later message has taken up the work that this job left unfinished.
    continued_in: Option<ThreadId>,
}

/// Without `only`, it takes every job that needs it.
pub(super) async fn retry(
    jobs: &Jobs,
    group: &GroupId,
    only: Option<&Member>,
    agent: &Agent,
) -> Result<Retry> {
    let members = jobs.members(group).await?;
    let all = try_join_all(members.into_iter().map(|member| Job::read(jobs, member))).await?;
    let is_named = |job: &Job| match only {
        Some(only) => job.member.request_id == only.request_id,
        None => job.needs_retry(),
    };
    let named = BTreeSet::from_iter((0..all.len()).filter(|index| is_named(&all[*index])));
    if named.is_empty() {
        let rule = match only {
            Some(only) => format!("{} of {group} has been retried already", only.name),
            None => format!("no job of {group} is left to retry"),
        };
        return Err(Error::invalid("id", rule).guide(format!("`roomd show {group}` lists them.")));
    }

    let chosen = with_linked_jobs(&all, named.clone());
    let left_out = (0..all.len()).filter(|index| !chosen.contains(index));
    let left_out: Vec<&Job> = left_out.map(|index| &all[index]).collect();
    let arguments = chosen.iter().map(|index| {
        let job = &all[*index];
        let mut arguments = job.arguments(&left_out);
        // A job that never ran says nothing about its agent.
        if named.contains(index) && (only.is_some() || job.state != State::Cancelled) {
            agent.apply_to(&mut arguments);
        }
        arguments
    });
    let note = |job: &&Job| {
        let (name, thread) = (&job.member.name, job.continued_in.as_ref()?);
        Some(format!("{name} is not started again, since a reply in {thread} has taken it up."))
    };
    Ok(Retry {
        tool: BATCH.to_owned(),
        arguments: json!({ "group": group, "jobs": Vec::from_iter(arguments) }),
        notes: left_out.iter().filter_map(note).collect(),
    })
}

/// Adds the jobs that were cancelled because of these, and those that these cannot start without.
fn with_linked_jobs(all: &[Job], mut chosen: BTreeSet<usize>) -> BTreeSet<usize> {
    loop {
        let is_linked = |job: &Job| {
            let mut chosen = chosen.iter().map(|index| &all[*index]);
            chosen.any(|other| other.waits_for(job) || job.waits_for(other))
        };
        let is_next = |index: &usize| {
            !chosen.contains(index) && all[*index].needs_retry() && is_linked(&all[*index])
        };
        let Some(next) = (0..all.len()).find(is_next) else { return chosen };
        chosen.insert(next);
    }
}

impl Job {
    async fn read(jobs: &Jobs, member: Member) -> Result<Self> {
        let mut state = jobs.present_state(&member).await?;
        let has_run =
            member.unsent.is_none() && matches!(state, State::Failed | State::Interrupted);
        let mut continued_in = None;
        if let Some(thread) = member.thread_id.as_ref().filter(|_| has_run)
            // A thread that cannot be read is no reason to refuse a fresh start.
            && let Ok(newest) = jobs.read(&JobId::Thread(thread.clone())).await
            && !newest.status.state.is_unsuccessful()
            && newest.status.state != State::Unknown
        {
            continued_in = Some(thread.clone());
        }
        if member.is_abandoned(state) {
            state = State::Interrupted;
        }
        Ok(Self { member, state, continued_in })
    }

    fn needs_retry(&self) -> bool {
        self.state.is_unsuccessful() && self.continued_in.is_none()
    }

    fn is(&self, dependency: &Dependency) -> bool {
        dependency.name == *self.member.name
    }

    fn waits_for(&self, other: &Self) -> bool {
        self.member.prerequisites().any(|dependency| other.is(dependency))
    }

    /// In place of a job that a reply has taken up, it waits for that reply.
    fn arguments(&self, left_out: &[&Self]) -> Value {
        let Member { name, provider, model, waits_on, .. } = &self.member;
        let after = waits_on.iter().filter_map(|dependency| {
            let job = left_out.iter().find(|job| job.is(dependency));
            match job.and_then(|job| job.continued_in.as_ref()) {
                Some(thread) => Some(thread.to_string()),
                None => dependency.passes_answer.then(|| dependency.name.clone()),
            }
        });
        json!({ "name": name, "provider": provider, "model": model, "after": Vec::from_iter(after) })
    }
}
