//! One call of one tool: who made it, and when it has to end.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::deadline::Deadline;
use super::journal::RequestId;
use super::tool::DEFAULT_TIMEOUT;
use super::view::View;
use super::wait_limits::{WaitLimits, WaitMode};
use super::write::{WriteResult, Writer};
use super::{Caller, Code, Error, Result, Write};

#[derive(Clone)]
pub struct Call {
    pub caller: Arc<Caller>,
    /// How long a wait may last, where the API lifts the tool's own limit.
    pub wait_limit: Option<Duration>,
    pub wait_mode: WaitMode,
    /// How long the client had been waiting when this daemon got the call.
    pub age: Duration,
    /// The id of this call's write if it names none. A resent call gets the same id.
    default_id: RequestId,
    pub(super) deadline: Deadline,
    progress: Option<watch::Sender<Progress>>,
}

#[derive(Clone, Default)]
pub struct Progress {
    /// One line in roomd's own words.
    pub summary: String,
    pub view: View,
    /// Rises with each report.
    pub step: u32,
}

impl Call {
    /// `tag` is the call's id on its connection.
    pub fn new(caller: &Arc<Caller>, tag: &str, cancellation: CancellationToken) -> Self {
        Self {
            caller: caller.clone(),
            wait_limit: None,
            wait_mode: WaitMode::default(),
            age: Duration::ZERO,
            default_id: Uuid::new_v5(&caller.session, tag.as_bytes()).into(),
            deadline: Deadline::after(DEFAULT_TIMEOUT, cancellation),
            progress: None,
        }
    }

    /// The same call made again, with fresh time, now that the person has answered for `request`.
    pub fn resumed(&self, request: RequestId) -> Self {
        let deadline = Deadline { started: Instant::now(), ..self.deadline.clone() };
        Self { default_id: request, deadline, ..self.clone() }
    }

    /// Counts the call's time from when its client made it, if that was earlier. A call can lie
    /// in the socket for any length of time while the daemon is stopped.
    pub fn made_at(&mut self, made: Instant) {
        let delay = self.deadline.started.saturating_duration_since(made);
        self.deadline.started -= delay;
        self.age += delay;
    }

    /// Moves the deadline to `timeout` after the start of the call.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { deadline: Deadline { timeout, ..self.deadline.clone() }, ..self.clone() }
    }

    pub fn wait_limits(&self) -> Result<WaitLimits> {
        WaitLimits::read(self.caller.settings())
            .map_err(|bad| Error::new(Code::InvalidSettings, bad))
    }

    /// How long this call is to wait, if it was given this `wait_ms`.
    pub fn wait_length(&self, wait_ms: Option<u64>) -> Result<Duration> {
        let length = self.wait_limits()?.length(wait_ms, self.wait_mode);
        Ok(self.wait_limit.unwrap_or(length))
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
        self.deadline.at()
    }

    pub fn watch_progress(&mut self) -> watch::Receiver<Progress> {
        self.progress.insert(watch::Sender::default()).subscribe()
    }

    pub fn report(&self, summary: String, view: View) {
        if let Some(watchers) = &self.progress {
            watchers.send_modify(|last| *last = Progress { summary, view, step: last.step + 1 });
        }
    }

    /// Makes writes in the caller's name, within this call's deadline.
    pub fn writer(&self) -> Writer {
        let (core, identity) = (self.caller.core, self.caller.identity());
        Writer::new(core, identity, self.default_id.clone(), self.deadline.clone())
    }

    pub async fn write<W: Write>(&self, write: W) -> WriteResult<W::Output> {
        self.writer().write(write).await
    }

    /// Drops `work` when the call is cancelled or its deadline passes.
    pub async fn bounded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.deadline.bounded(work).await
    }

    /// Drops `work` when the call is cancelled.
    pub async fn cancellable<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.deadline.cancellable(work).await
    }

    pub fn cancellation(&self) -> &CancellationToken {
        &self.deadline.cancellation
    }
}
