//! Sending one job that is due, as an ordinary request in the name of its batch's caller.
//!
//! Every try uses the job's own request id. So the write path looks up an earlier try that got no
//! answer, and sends again only where that cannot do the job twice.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::open_group::is_expired;
use super::prompt::Answer;
use super::{Connect, Signals, wake};
use crate::core::caller::CallerIdentity;
use crate::core::deadline::Deadline;
use crate::core::journal::{Entry, RequestId, Text};
use crate::core::store::Durability;
use crate::core::tool::Session;
use crate::core::view::inert;
use crate::core::write::Writer;
use crate::core::{Code, Core, Error, Result};
use crate::jobs::group::{Dependency, existing_member, store};
use crate::jobs::{Backend, JobId, JobStatus, Jobs, Member, State, ThreadId};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// How much of an error is kept as a job's reason.
const REASON_CHARS: usize = 400;

/// What a backend has to offer for its jobs to be scheduled, under one caller's policy.
#[async_trait]
pub trait Launcher: Send + Sync {
    fn backend(&self) -> Arc<dyn Backend>;

    /// How long one try may take.
    fn timeout(&self) -> Duration;

    fn max_running(&self) -> usize;

    /// Makes the job's request through `writer`.
    async fn send(&self, job: Outgoing, writer: &Writer) -> Result<()>;

    /// Makes the request of an entry again, exactly as it was journaled.
    async fn repeat(&self, entry: &Entry, writer: &Writer) -> Result<()>;

    /// Whether the same request may succeed later.
    fn is_temporary(&self, error: &Error) -> bool;
}

/// A job that is due, with what the jobs before it have left.
pub struct Outgoing {
    /// As the batch stored it.
    pub instruction: Value,
    pub title: Option<String>,
    /// The thread to fork or to follow up on.
    pub source: Option<ThreadId>,
    pub answers: Vec<Answer>,
}

/// Stands in for the caller of one batch.
pub struct Sender {
    pub batch_id: RequestId,
    identity: CallerIdentity,
    pub launcher: Arc<dyn Launcher>,
    pub jobs: Arc<Jobs>,
}

impl Sender {
    pub async fn of_batch(core: &'static Core, seq: i64, connect: Connect) -> Result<Self> {
        let batch = core.journal.store.read(move |db| store::batch(db, seq)).await?;
        let launcher = connect(core, batch.policy)?;
        let jobs = Arc::new(Jobs::new(core, vec![launcher.backend()], launcher.timeout()));
        Ok(Self { batch_id: batch.id, identity: batch.identity, launcher, jobs })
    }
}

pub struct Launch {
    pub core: &'static Core,
    pub id: RequestId,
    pub sender: Arc<Sender>,
    /// The answers of those jobs before it that are not in its group.
    pub outside_answers: HashMap<JobId, Arc<str>>,
    pub stop: CancellationToken,
}

#[derive(PartialEq)]
enum Next {
    Finish,
    TryAgain,
}

impl Launch {
    /// Tries until the job has been delivered, has been refused, or is no longer to be sent.
    pub async fn run(self) {
        let pauses =
            ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        for pause in pauses.without_max_times().build() {
            let job_ended = self.core.shared::<Signals>().job_ended.notified();
            // Only the journal's own faults come out here, and the store logs those.
            if self.try_once().await.is_ok_and(|next| next == Next::Finish) {
                return;
            }
            tokio::select! {
                () = self.stop.cancelled() => return,
                () = job_ended => {}
                () = tokio::time::sleep(pause) => {}
            }
        }
    }

    async fn try_once(&self) -> Result<Next> {
        let (core, Sender { batch_id, identity, jobs, .. }) = (self.core, &*self.sender);
        let member = existing_member(core, &self.id).await?;
        if !member.is_pending() || member.is_stopped || is_expired(&member) {
            return Ok(Next::Finish);
        }
        let deadline = Deadline::after(jobs.timeout(), self.stop.clone());
        let writer = Writer::new(core, identity.clone(), batch_id.clone(), deadline);
        let writer = writer.child(batch_id, &member.name);

        if let Err(error) = self.send(&member, &writer).await {
            writer.until_recorded(&member.server).await?;
            let member = existing_member(core, &self.id).await?;
            if member.is_pending() {
                return self.note_failure(member, &error).await;
            }
        }
        // Nobody will repeat it, so an agent that sends the same words is not taken to be retrying.
        core.writes.delivered(&core.journal, self.id.clone());
        Ok(Next::Finish)
    }

    async fn send(&self, member: &Member, writer: &Writer) -> Result<()> {
        let (journal, launcher) = (&self.core.journal, &self.sender.launcher);
        if member.is_in_doubt {
            return launcher.repeat(&journal.get(&self.id).await?, writer).await;
        }
        let stored = member.clone();
        let instruction = journal.store.read(move |db| store::instruction(db, &stored)).await?;
        let forgotten = || Error::new(Code::OperationFailed, "Its prompt is no longer kept.");
        let mut job = Outgoing {
            instruction: instruction.ok_or_else(forgotten)?,
            title: member.title.clone(),
            source: member.source_thread(self.core).await?,
            answers: Vec::new(),
        };
        for dependency in member.waits_on.iter().filter(|dependency| dependency.passes_answer) {
            job.answers.push(self.answer_of(dependency, member).await?);
        }
        launcher.send(job, writer).await
    }

    async fn answer_of(&self, dependency: &Dependency, member: &Member) -> Result<Answer> {
        let journal = &self.core.journal;
        let mut text = self.outside_answers.get(&dependency.id).cloned();
        if dependency.had_ended {
            let (batch, job) = (member.batch, dependency.name.clone());
            text = journal.store.read(move |db| store::kept_answer(db, batch, &job)).await?;
        }
        if let (None, JobId::Request(id)) = (&text, &dependency.id)
            && let Some(entry) = journal.find(Some(&member.server), id).await?
        {
            text = journal.text(&entry, Text::Answer).await?.map(Arc::from);
        }
        Ok(Answer { job: dependency.name.clone(), text })
    }

    async fn note_failure(&self, member: Member, error: &Error) -> Result<Next> {
        // The scheduler says what becomes of a job that was stopped.
        if self.stop.is_cancelled() {
            return Ok(Next::Finish);
        }
        let is_temporary =
            error.is(Code::StorageUnavailable) || self.sender.launcher.is_temporary(error);
        let status = status_after(error, member.is_in_doubt, is_temporary);
        let next = if status.state == State::Queued { Next::TryAgain } else { Next::Finish };
        if member.unsent.as_ref() != Some(&status) {
            let (core, group) = (self.core, member.group.clone());
            let record = move |db: &_| store::set_status(core, db, &member, &status);
            core.journal.store.write(Durability::Written, record).await?;
            wake(core, &group);
        }
        Ok(next)
    }
}

/// Where a job stands after a try that failed.
fn status_after(error: &Error, is_in_doubt: bool, is_temporary: bool) -> JobStatus {
    let cause = inert::excerpt(error.message(), REASON_CHARS);
    let (state, reason) = if error.is(Code::OutcomeUnknown) {
        let what_to_check = error.guidance().unwrap_or_default();
        (
            State::Unknown,
            format!("It was sent, and nothing shows whether it arrived. {what_to_check}"),
        )
    } else if is_in_doubt && is_temporary {
        (
            State::Queued,
            format!("It was sent and got no answer, so roomd is looking it up. {cause}"),
        )
    } else if is_in_doubt {
        (State::Unknown, format!("It was sent, and cannot be looked up. {cause}"))
    } else if error.is(Code::Cancelled) {
        (State::Cancelled, cause.into_owned())
    } else if is_temporary {
        (State::Queued, format!("It cannot start yet, and roomd will try again. {cause}"))
    } else {
        (State::Failed, format!("It was never delivered ({}). {cause}", error.code()))
    };
    JobStatus::because(state, reason)
}
