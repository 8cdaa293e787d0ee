//! When a piece of work has to end: at a fixed time, or earlier if it is cancelled.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Code, Error, Result};

#[derive(Clone)]
pub struct Deadline {
    pub(super) started: Instant,
    pub(super) timeout: Duration,
    pub(super) cancellation: CancellationToken,
}

impl Deadline {
    pub fn after(timeout: Duration, cancellation: CancellationToken) -> Self {
        Self { started: Instant::now(), timeout, cancellation }
    }

    pub fn at(&self) -> Instant {
        self.started + self.timeout
    }

    /// Runs `work`, and drops it on cancellation or when the time is up.
    pub async fn bounded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            result = work => result,
            why = self.ended() => Err(why),
        }
    }

    /// Runs `work`, and drops it on cancellation only.
    pub async fn cancellable<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancellation.run_until_cancelled(work).await.unwrap_or_else(|| Err(cancelled()))
    }

    /// Waits for cancellation or for the time to be up, and says which it was.
    pub async fn ended(&self) -> Error {
        match self.cancellation.run_until_cancelled(sleep_until(self.at())).await {
            Some(()) => self.timed_out(),
            None => cancelled(),
        }
    }

    /// Fails if the work is cancelled or the time is up.
    pub fn check(&self) -> Result<()> {
        if self.cancellation.is_cancelled() {
            return Err(cancelled());
        }
        if Instant::now() >= self.at() {
            return Err(self.timed_out());
        }
        Ok(())
    }

    fn timed_out(&self) -> Error {
        let allowed = self.timeout.as_millis();
        Error::new(Code::Timeout, format!("The call did not finish within {allowed} ms."))
    }
}

fn cancelled() -> Error {
    Error::new(Code::Cancelled, "The call was cancelled.")
}
