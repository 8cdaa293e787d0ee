//! Running an attempt: replay, reconcile or perform the request, then record the outcome.

use std::sync::Arc;

use super::any_write::{AnyOutput, AnyWrite};
use super::{Attempt, Reconciled, Recorded};
use crate::core::journal::{Entry, Outcome, Stage};
use crate::core::{Code, Error, Result};

pub(super) async fn run(
    write: Box<dyn AnyWrite>,
    attempt: Arc<Attempt>,
) -> Result<Recorded<AnyOutput>> {
    let result = replay_or_perform(&*write, &attempt).await;
    attempt.finish();
    let state = attempt.state.lock();
    let (tool, request_id) = (state.draft.tool, state.draft.id.clone());
    match &result {
        Ok((_, replayed)) => tracing::info!(tool, %request_id, replayed, "write done"),
        Err(error) => {
            tracing::info!(tool, %request_id, code = error.code(), in_doubt = state.in_doubt(), "write failed")
        }
    }
    let (output, replayed) = result?;
    let first_made_at = match &state.earlier {
        Some(earlier) if replayed => Some(earlier.created_at),
        _ => None,
    };
    Ok(Recorded { request_id, replayed, first_made_at, output, receipt: None })
}

/// The output, and whether it is an earlier attempt's.
async fn replay_or_perform(write: &dyn AnyWrite, attempt: &Attempt) -> Result<(AnyOutput, bool)> {
    let _locks = attempt.identify(write).await?;
    tracing::Span::current().record("request_id", tracing::field::display(attempt.id()));
    let journal = &attempt.core().journal;

    let recorded = match attempt.earlier() {
        Some(entry) if entry.stage == Stage::Done && write.replays() => {
            Some(write.read_output(journal, &entry).await.map_err(|error| error.unknown_if(true))?)
        }
        Some(entry) if entry.stage.is_in_doubt() => reconcile(write, attempt, &entry).await?,
        _ => None,
    };
    if let Some(output) = recorded {
        // The request took effect, so a timeout here must not say that nothing happened.
        let replay = async { Ok(write.replay(&output, attempt).await) };
        attempt.unless_abandoned(replay).await.map_err(|error| error.unknown_if(true))??;
        return Ok((output, true));
    }

    let result = attempt.unless_abandoned(write.perform(attempt)).await;
    match &result {
        Ok(output) => record(write, attempt, write.done(output)).await,
        Err(error) if error.is(Code::NeedsConfirmation) => {}
        Err(error) if attempt.in_doubt() => {
            record(write, attempt, Outcome::Unknown(reason(error))).await
        }
        Err(error) => record(write, attempt, Outcome::Failed(reason(error))).await,
    }
    Ok((result?, false))
}

/// The earlier attempt's output if it happened, or `None` if the request is to be performed.
async fn reconcile(
    write: &dyn AnyWrite,
    attempt: &Attempt,
    earlier: &Entry,
) -> Result<Option<AnyOutput>> {
    attempt.core().journal.touch(earlier.seq).await?;
    match attempt.unless_abandoned(write.reconcile(earlier)).await? {
        Reconciled::Happened(output) => {
            record(write, attempt, write.done(&output)).await;
            let mut state = attempt.state.lock();
            state.earlier_may_have_applied = false;
            state.earlier = Some(Entry { stage: Stage::Done, ..earlier.clone() });
            Ok(Some(output))
        }
        Reconciled::NeverHappened => {
            attempt.state.lock().earlier_may_have_applied = false;
            Ok(None)
        }
        Reconciled::SafeToRepeat => Ok(None),
        Reconciled::Unknown(what_to_check) => {
            record(write, attempt, Outcome::Unknown(what_to_check.clone())).await;
            let message = "An earlier attempt at this request got no answer, and it is not safe to send it again.";
            Err(Error::new(Code::OutcomeUnknown, message).guide(what_to_check))
        }
    }
}

/// The store logs a failure. The entry then stays in doubt, and is reconciled later.
async fn record(write: &dyn AnyWrite, attempt: &Attempt, outcome: Outcome) {
    let Some(seq) = attempt.seq() else { return };
    if let Ok(entry) = attempt.core().journal.conclude(seq, outcome).await {
        attempt.announce(entry.stage);
        write.recorded(&entry).await;
    }
}

/// The code alone: a message may quote the prompt, and a reason is kept for good.
pub(super) fn reason(error: &Error) -> String {
    error.code().to_owned()
}
