//! One call of one tool: who made it, and when it has to end.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::consent::Pending;
use super::journal::RequestId;
use super::tool::DEFAULT_TIMEOUT;
use super::view::View;
use super::write::PendingAck;
use super::{Caller, Code, Error, Result};

#[derive(Clone)]
pub struct Call {
    pub caller: Arc<Caller>,
    /// How long a wait may last, where the door lifts the tool's own limit.
    pub patience: Option<Duration>,
    /// How long it was open before this daemon began on it.
    pub age: Duration,
    /// The id of this call's write if it names none. A resent call arrives at the same one.
    pub(super) default_id: RequestId,
    started: Instant,
    deadline: Instant,
    pub(super) cancellation: CancellationToken,
    progress: Option<watch::Sender<Progress>>,
    pub(super) effects: Arc<Mutex<CallEffects>>,
}

#[derive(Clone, Default)]
pub struct Progress {
    /// One line in roomd's own words.
    pub summary: String,
    pub view: View,
    /// Rises with each report.
    pub step: u32,
}

/// What a write leaves for the door to deal with.
#[derive(Default)]
pub struct CallEffects {
    /// Set after a definite answer. The door holds it until the caller has that answer.
    pub awaited: Option<PendingAck>,
    /// Set after `needs_confirmation`.
    pub question: Option<Pending>,
}

impl Call {
    /// `tag` is the call's id on its connection.
    pub fn new(caller: &Arc<Caller>, tag: &str, cancellation: CancellationToken) -> Self {
        let started = Instant::now();
        Self {
            caller: caller.clone(),
            patience: None,
            age: Duration::ZERO,
            default_id: Uuid::new_v5(&caller.session, tag.as_bytes()).into(),
            started,
            deadline: started + DEFAULT_TIMEOUT,
            cancellation,
            progress: None,
            effects: Arc::default(),
        }
    }

    /// The same call made again, with fresh time, now that the person has answered for `request`.
    pub fn resumed(&self, request: RequestId) -> Self {
        Self { default_id: request, started: Instant::now(), ..self.clone() }
    }

    /// Counts the call's time from when its client made it, if that was earlier. A call can lie
    /// in the socket for any length of time while the daemon is stopped.
    pub fn made_at(&mut self, made: Instant) {
        let delay = self.started.saturating_duration_since(made);
        self.started -= delay;
        self.deadline -= delay;
        self.age += delay;
    }

    /// Moves the deadline to `timeout` after the start of the call.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { deadline: self.started + timeout, ..self.clone() }
    }

    /// When a wait of this length ends. A restart of the daemon does not begin it anew.
    pub fn end_of_wait(&self, wait: Duration) -> Instant {
        Instant::now() + wait.saturating_sub(self.age)
    }

    /// Names this call, and stays the same when the call is resent to another daemon.
    pub fn id(&self) -> &RequestId {
        &self.default_id
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn watch_progress(&mut self) -> watch::Receiver<Progress> {
        self.progress.insert(watch::Sender::default()).subscribe()
    }

    pub fn report(&self, summary: String, view: View) {
        if let Some(watchers) = &self.progress {
            watchers.send_modify(|last| *last = Progress { summary, view, step: last.step + 1 });
        }
    }

    pub fn take_effects(&self) -> CallEffects {
        std::mem::take(&mut self.effects.lock())
    }

    /// Runs a write that follows on this call's first. The first counts as answered only if this
    /// one succeeds, so that a careless retry continues it, and a form resumes under its id.
    pub async fn second_step<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let first = self.take_effects().awaited;
        let result = step.await;
        let mut effects = self.effects.lock();
        if let (Some(question), Some(first)) = (&mut effects.question, &first) {
            question.request_id = first.id.clone();
        }
        effects.awaited = first.filter(|_| result.is_ok());
        result
    }

    /// Drops `work` when the call is cancelled or its deadline passes.
    pub async fn bounded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            result = work => result,
            why = self.ended() => Err(why),
        }
    }

    pub async fn cancellable<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancellation.run_until_cancelled(work).await.unwrap_or_else(|| Err(cancelled()))
    }

    pub async fn ended(&self) -> Error {
        match self.cancellation.run_until_cancelled(sleep_until(self.deadline)).await {
            Some(()) => self.timed_out(),
            None => cancelled(),
        }
    }

    /// Fails if the call is already over.
    pub fn check(&self) -> Result<()> {
        if self.cancellation.is_cancelled() {
            return Err(cancelled());
        }
        if Instant::now() >= self.deadline {
            return Err(self.timed_out());
        }
        Ok(())
    }

    fn timed_out(&self) -> Error {
        let allowed = (self.deadline - self.started).as_millis();
        Error::new(Code::Timeout, format!("The call did not finish within {allowed} ms."))
    }
}

fn cancelled() -> Error {
    Error::new(Code::Cancelled, "The call was cancelled.")
}
