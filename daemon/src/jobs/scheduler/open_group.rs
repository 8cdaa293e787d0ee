//! One group that the scheduler is working on: what it has read, and the tasks that it has set going.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::decide::{self, Decision, Job, Limits, Progress};
use super::follower::{Follower, Seen};
use super::launch::{Launch, Sender};
use super::{Connect, wake};
use crate::core::clock;
use crate::core::journal::RequestId;
use crate::core::store::Durability;
use crate::core::task::spawn_task;
use crate::core::{Core, Result};
use crate::jobs::group::store::{self, Group};
use crate::jobs::group::unsent;
use crate::jobs::{GroupId, JobId, JobStatus, Member, State};

/// A group whose jobs never end is followed for this long after its last batch.
const FOLLOWED_FOR: Duration = Duration::from_hours(7 * 24);

/// Keeps a launch that panics from being repeated without pause.
const PAUSE_AFTER_PANIC: Duration = Duration::from_secs(30);

pub struct OpenGroup {
    core: &'static Core,
    pub id: GroupId,
    /// `None` until it has been read.
    stored: Option<Group>,
    /// Whether `stored` may differ from the journal.
    is_stale: bool,
    /// By the `seq` of their batch.
    senders: HashMap<i64, Arc<Sender>>,
    launches: HashMap<RequestId, LaunchHandle>,
    /// By the `seq` of the batch under whose policy the job is read.
    followers: HashMap<(i64, JobId), Follower>,
    /// The group's state as last recorded, and the revision that it was of.
    recorded: Option<(State, i64)>,
    is_closed: bool,
}

struct LaunchHandle {
    task: JoinHandle<()>,
    stop: CancellationToken,
}

impl OpenGroup {
    pub fn new(core: &'static Core, id: GroupId) -> Self {
        let (senders, launches, followers) = Default::default();
        let (stored, recorded) = (None, None);
        Self {
            core,
            id,
            stored,
            is_stale: true,
            senders,
            launches,
            followers,
            recorded,
            is_closed: false,
        }
    }

    pub fn mark_changed(&mut self) {
        self.is_stale = true;
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn server(&self) -> Option<&str> {
        self.stored.as_ref().map(|group| group.server.as_str())
    }

    pub fn awaits_ending_of(&self, request: &str) -> bool {
        let is_awaited = |member: &Member| *member.request_id == *request && !has_ended(member);
        self.members().iter().any(is_awaited)
    }

    /// How many of its jobs count against the limit on running jobs.
    pub fn running(&self) -> usize {
        self.members().iter().filter(|member| self.progress(member).is_running()).count()
    }

    /// Reads the group again if it has changed, and follows the jobs that it now waits for.
    pub async fn refresh(&mut self, connect: Connect) -> Result<()> {
        // A launch is forgotten only before a read, which then shows what came of it.
        let launched = self.launches.len();
        self.launches.retain(|_, launch| !launch.task.is_finished());
        self.is_stale |= self.launches.len() < launched;
        if !self.is_stale {
            return Ok(());
        }
        let (core, id) = (self.core, self.id.clone());
        let group = core.journal.store.read(move |db| store::read(db, &id)).await?;
        for member in &group.members {
            if let Entry::Vacant(place) = self.senders.entry(member.batch) {
                place.insert(Arc::new(Sender::of_batch(core, member.batch, connect).await?));
            }
        }
        for (index, member) in group.members.iter().enumerate() {
            let is_same =
                |old: &Member| old.request_id == member.request_id && old.unsent == member.unsent;
            if !self.members().get(index).is_some_and(is_same) {
                unsent::note_change(core, &member.request_id);
            }
        }
        (self.stored, self.is_stale) = (Some(group), false);
        self.update_followers();
        Ok(())
    }

    /// Does what is due. `running` counts the jobs of all groups on its server.
    pub async fn advance(&mut self, running: usize) -> Result<()> {
        if self.is_stale {
            return Ok(());
        }
        for member in self.members().iter().filter(|member| member.is_stopped) {
            if let Some(launch) = self.launches.get(&member.request_id) {
                launch.stop.cancel();
            }
        }
        let decision = decide::decide(&self.jobs(), self.limits(running));
        self.record(&decision).await?;
        for index in decision.start {
            self.launch(index);
        }
        Ok(())
    }

    fn members(&self) -> &[Member] {
        self.stored.as_ref().map_or(&[], |group| &group.members)
    }

    fn position(&self, id: &JobId) -> Option<usize> {
        let JobId::Request(id) = id else { return None };
        self.members().iter().position(|member| member.request_id == *id)
    }

    /// Follows its own jobs that run, and the jobs outside it that an unsent one waits for.
    fn update_followers(&mut self) {
        let mut wanted = Vec::new();
        for member in self.members() {
            if member.is_pending() {
                let ids = member.prerequisites().map(|dependency| &dependency.id);
                let outside = ids.filter(|id| self.position(id).is_none());
                wanted.extend(outside.map(|id| (member.batch, id.clone())));
            } else if member.unsent.is_none() && member.ending.is_none() {
                wanted.push((member.batch, JobId::Request(member.request_id.clone())));
            }
        }
        self.followers.retain(|key, _| wanted.contains(key));
        for (batch, id) in wanted {
            let sender = &self.senders[&batch];
            let start = || {
                Follower::start(
                    self.core,
                    sender.jobs.clone(),
                    id.clone(),
                    sender.batch_id.to_string(),
                )
            };
            self.followers.entry((batch, id.clone())).or_insert_with(start);
        }
    }

    /// The latest report on a job, as it is followed for `member`.
    fn seen(&self, member: &Member, id: &JobId) -> Option<Seen> {
        self.followers.get(&(member.batch, id.clone()))?.latest()
    }

    fn progress(&self, member: &Member) -> Progress {
        if member.unsent.is_some() && self.launches.contains_key(&member.request_id) {
            return Progress::Sending;
        }
        if member.is_pending() {
            return if member.is_in_doubt { Progress::InDoubt } else { Progress::Waiting };
        }
        let state = match self.seen(member, &JobId::Request(member.request_id.clone())) {
            // Its answer is passed on from the journal, so only the journal says `completed`.
            Some(seen) if seen.state != State::Completed && !has_ended(member) => seen.state,
            _ => member.status().state,
        };
        if member.is_abandoned(state) { Progress::Abandoned } else { Progress::In(state) }
    }

    fn jobs(&self) -> Vec<Job<'_>> {
        let mut jobs = Vec::new();
        for member in self.members() {
            let progress = self.progress(member);
            let dependencies = member.prerequisites().filter(|_| progress == Progress::Waiting);
            let waits_on = dependencies.map(|dependency| decide::Prerequisite {
                name: &dependency.name,
                place: match self.position(&dependency.id) {
                    Some(index) => decide::Place::InGroup(index),
                    None => {
                        let seen = self.seen(member, &dependency.id);
                        decide::Place::Outside(seen.map_or(State::Running, |seen| seen.state))
                    }
                },
            });
            jobs.push(Job {
                progress,
                waits_on: waits_on.collect(),
                is_stopped: member.is_stopped,
                is_expired: is_expired(member),
            });
        }
        jobs
    }

    fn limits(&self, running: usize) -> Limits {
        let pending = self.members().iter().filter(|member| member.is_pending());
        let max_running =
            pending.map(|member| self.senders[&member.batch].launcher.max_running()).min();
        Limits {
            max_parallel: self.stored.as_ref().and_then(|group| group.max_parallel),
            free_slots: max_running.unwrap_or(0).saturating_sub(running),
        }
    }

    /// Writes what differs from the journal, in one transaction.
    async fn record(&mut self, decision: &Decision) -> Result<()> {
        let Some(group) = &self.stored else { return Ok(()) };
        // After a restart, what was held up looks under way until it has been read.
        let is_all_read = self.followers.values().all(|follower| follower.latest().is_some());
        let is_news = |(index, status): &&(usize, JobStatus)| {
            let before = group.members[*index].status();
            let is_release = before.state == State::Paused && status.state == State::Queued;
            before != *status && (is_all_read || !is_release || decision.start.contains(index))
        };
        let with_member =
            |(index, status): &(usize, JobStatus)| (group.members[*index].clone(), status.clone());
        let changes: Vec<_> = decision.statuses.iter().filter(is_news).map(with_member).collect();

        let is_old = group
            .members
            .iter()
            .all(|member| clock::is_surely_older(member.created_at, FOLLOWED_FOR));
        let is_open = !self.launches.is_empty() || !(decision.has_ended || is_old);
        let (state, revision) = (decision.state, group.revision);
        let is_state_due = !is_open
            || (self.recorded != Some((state, revision)) && (is_all_read || !state.is_under_way()));
        if changes.is_empty() && !is_state_due {
            return Ok(());
        }

        let (core, id, has_changes) = (self.core, self.id.clone(), !changes.is_empty());
        let write = move |db: &_| {
            for (member, status) in &changes {
                store::set_status(core, db, member, status)?;
            }
            if is_state_due {
                store::set_state(core, db, (&id, revision), state, is_open)?;
            }
            Ok(changes)
        };
        for (member, _) in core.journal.store.write(Durability::Written, write).await? {
            unsent::note_change(core, &member.request_id);
        }
        if is_state_due {
            self.recorded = Some((state, revision));
        }
        self.is_closed = !is_open;
        if has_changes && is_open {
            wake(core, &self.id);
        }
        Ok(())
    }

    fn launch(&mut self, index: usize) {
        let member = &self.members()[index];
        let outside_answers = member.prerequisites().filter_map(|dependency| {
            Some((dependency.id.clone(), self.seen(member, &dependency.id)?.answer?))
        });
        let (core, group, stop) = (self.core, self.id.clone(), CancellationToken::new());
        let id = member.request_id.clone();
        let launch = Launch {
            core,
            id: id.clone(),
            sender: self.senders[&member.batch].clone(),
            outside_answers: outside_answers.collect(),
            stop: stop.clone(),
        };
        let task = spawn_task(async move {
            // The panic hook has logged the cause.
            if spawn_task(launch.run()).await.is_err() {
                tokio::time::sleep(PAUSE_AFTER_PANIC).await;
            }
            wake(core, &group);
        });
        self.launches.insert(id, LaunchHandle { task, stop });
    }
}

fn has_ended(member: &Member) -> bool {
    member.status().state.is_final()
}

pub fn is_expired(member: &Member) -> bool {
    clock::is_surely_older(member.created_at, decide::START_WITHIN)
}
