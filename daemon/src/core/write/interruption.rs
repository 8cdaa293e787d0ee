//! What happens to an attempt when its call times out or is cancelled, or a stop withdraws it.

use super::Attempt;
use super::phase::Phase;
use crate::core::locks::LockName;
use crate::core::{Code, Error, Result};

impl Attempt {
    /// Fails if the attempt must send nothing more.
    pub(super) fn check(&self) -> Result<()> {
        if self.withdrawn.is_cancelled() { Err(withdrawn()) } else { self.deadline().check() }
    }

    /// Waits until the call ends or a stop withdraws the attempt, and says which it was.
    pub(super) async fn interrupted(&self) -> Error {
        let ended = self.withdrawn.run_until_cancelled(self.deadline().ended()).await;
        let why = ended.unwrap_or_else(withdrawn);
        match &self.state.lock().phase {
            Phase::Queued(LockName { kind, key, .. }) if why.is(Code::Timeout) => Error::new(
                Code::OperationLocked,
                format!(
                    "Earlier writes to {kind} {key} did not finish in time, so this call sent nothing."
                ),
            ),
            _ => why,
        }
    }

    /// Runs `work`, and drops it if the attempt is interrupted before it is committed.
    pub(super) async fn unless_abandoned<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let abandoned = async {
            let why = self.interrupted().await;
            if self.is_committed() { std::future::pending().await } else { why }
        };
        tokio::select! {
            biased;
            result = work => result,
            why = abandoned => Err(why),
        }
    }

    /// Returns only if the call ends while the attempt is committed, and so goes on without it.
    pub(super) async fn call_ended_after_commit(&self) -> Error {
        let why = self.deadline().ended().await;
        if self.is_committed() { why.unknown_if(true) } else { std::future::pending().await }
    }
}

fn withdrawn() -> Error {
    Error::new(Code::Cancelled, "A stop withdrew this request while it waited its turn.")
}
