//! How an attempt's call ends: cut short by a deadline, a cancellation or a stop, or with an answer
//! that says truly whether anything may have happened.

use super::{Attempt, Recorded};
use crate::core::journal::Stage;
use crate::core::locks::LockName;
use crate::core::{Code, Error, Result};

const REPEAT_TO_LEARN: &str = "It may have taken effect. Repeat the call with this request_id: \
    roomd looks for the first attempt and does nothing twice.";

impl Attempt {
    /// Fails if the attempt may send nothing more.
    pub(super) fn check(&self) -> Result<()> {
        if self.withdrawn.is_cancelled() { Err(withdrawn()) } else { self.call.check() }
    }

    /// Returns when the call ends or a stop withdraws it.
    pub(super) async fn interrupted(&self) -> Error {
        let why =
            self.withdrawn.run_until_cancelled(self.call.ended()).await.unwrap_or_else(withdrawn);
        match &self.state.lock().queued_for {
            Some(LockName { kind, key, .. }) if why.is(Code::Timeout) => Error::new(
                Code::OperationLocked,
                format!(
                    "Earlier writes to {kind} {key} did not finish in time, so this call sent nothing."
                ),
            ),
            _ => why,
        }
    }

    /// Drops `work` if the call ends before anything has left.
    pub(super) async fn unless_abandoned<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let abandoned = async {
            let why = self.interrupted().await;
            if self.may_have_been_sent() { std::future::pending().await } else { why }
        };
        tokio::select! {
            biased;
            result = work => result,
            why = abandoned => Err(why),
        }
    }

    /// Returns if the call ends while the write goes on without it.
    pub(super) async fn outlasted_call(&self) -> Error {
        let why = self.call.ended().await;
        if self.may_have_been_sent() { why.unknown_if(true) } else { std::future::pending().await }
    }

    /// What the caller gets.
    pub(super) fn answer<T>(&self, result: Result<Recorded<T>>) -> Result<Recorded<T>> {
        let mut state = self.state.lock();
        let result = result.map_err(|error| {
            let error = error.unknown_if(state.in_doubt).with("request_id", &state.draft.id);
            let error = error.in_context(&state.context);
            let may_yet_learn = error.outcome_unknown() && !error.is(Code::OutcomeUnknown);
            if may_yet_learn { advise_repeating(error) } else { error }
        });
        let was_done = state.earlier.as_ref().is_some_and(|earlier| earlier.stage == Stage::Done);
        let is_definite = match &result {
            Ok(_) => true,
            // A replay that is refused leaves the request's own answer still to be given.
            Err(_) if was_done => false,
            Err(error) => !error.outcome_unknown() && !error.is(Code::NeedsConfirmation),
        };
        let awaited = state.awaited.take().filter(|_| is_definite && state.seq.is_some());
        let ids = &self.core().writes.awaited;
        self.call.effects.lock().awaited = awaited.map(|own| ids.hold_for_delivery(&own.id));
        result
    }
}

/// The error's own guidance stays, since a repeat may well meet the same cause.
fn advise_repeating(error: Error) -> Error {
    let guidance = match error.guidance() {
        Some(own) => format!("{REPEAT_TO_LEARN} If it fails the same way: {own}"),
        None => REPEAT_TO_LEARN.to_owned(),
    };
    error.guide(guidance)
}

fn withdrawn() -> Error {
    Error::new(Code::Cancelled, "A stop withdrew this request while it waited its turn.")
}
