//! Seeing a request through: replay it, settle it or perform it, then record how it came out.

use std::sync::Arc;

use serde_json::{Value, json};

use super::identity::REQUEST_LANE;
use super::{Attempt, Reconciled, Recorded, Write};
use crate::core::journal::{Entry, Outcome, Stage};
use crate::core::locks::LockName;
use crate::core::{Code, Core, Error, Result};

pub(super) async fn run<W: Write>(write: W, attempt: Arc<Attempt>) -> Result<Recorded<W::Output>> {
    let result = see_through(&write, &attempt).await;
    let mut state = attempt.state.lock();
    (state.finished, state.left) = (true, None);
    let (tool, request_id) = (W::TOOL, state.draft.id.clone());
    match &result {
        Ok((_, replayed)) => tracing::info!(tool, %request_id, replayed, "write done"),
        Err(error) => {
            tracing::info!(tool, %request_id, code = error.code(), in_doubt = state.in_doubt, "write failed")
        }
    }
    let (output, replayed) = result?;
    let made_at = state.earlier.as_ref().map(|earlier| earlier.created_at);
    Ok(Recorded { request_id, replayed, first_made_at: made_at.filter(|_| replayed), output })
}

/// The output, and whether it is an earlier attempt's.
async fn see_through<W: Write>(write: &W, attempt: &Attempt) -> Result<(W::Output, bool)> {
    let _lanes = attempt.identify(write).await?;
    tracing::Span::current()
        .record("request_id", tracing::field::display(&attempt.state.lock().draft.id));
    let journal = &attempt.core().journal;

    let recorded = match attempt.earlier() {
        Some(entry) if entry.stage == Stage::Done && W::REPLAYS => {
            Some(journal.result(&entry).await.map_err(|error| error.unknown_if(true))?)
        }
        Some(entry) if entry.stage.is_in_doubt() => reconcile(write, attempt, &entry).await?,
        _ => None,
    };
    if let Some(output) = recorded {
        // The request took effect, so running out of time here is no proof that it did not.
        let replay = async { Ok(write.replay(&output, attempt).await) };
        attempt.unless_abandoned(replay).await.map_err(|error| error.unknown_if(true))??;
        return Ok((output, true));
    }

    let result = attempt.unless_abandoned(write.perform(attempt)).await;
    match &result {
        Ok(output) => record(write, attempt, done::<W>(output)).await,
        Err(error) if error.is(Code::NeedsConfirmation) => {}
        Err(error) if attempt.in_doubt() => {
            record(write, attempt, Outcome::Unknown(reason(error))).await
        }
        Err(error) => record(write, attempt, Outcome::Failed(reason(error))).await,
    }
    Ok((result?, false))
}

/// The earlier attempt's output if it happened, or `None` if the request is to be performed.
async fn reconcile<W: Write>(
    write: &W,
    attempt: &Attempt,
    earlier: &Entry,
) -> Result<Option<W::Output>> {
    attempt.core().journal.touch(earlier.seq).await?;
    match attempt.unless_abandoned(write.reconcile(earlier)).await? {
        Reconciled::Happened(output) => {
            record(write, attempt, done::<W>(&output)).await;
            let mut state = attempt.state.lock();
            (state.in_doubt, state.earlier) =
                (false, Some(Entry { stage: Stage::Done, ..earlier.clone() }));
            Ok(Some(output))
        }
        Reconciled::NeverHappened => {
            attempt.state.lock().in_doubt = false;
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

/// A fault here is logged by the store. The entry then stays in doubt, and is settled by looking.
async fn record<W: Write>(write: &W, attempt: &Attempt, outcome: Outcome) {
    let Some(seq) = attempt.seq() else { return };
    if let Ok(entry) = attempt.core().journal.conclude(seq, outcome).await {
        attempt.announce(entry.stage);
        write.recorded(&entry).await;
    }
}

/// Settles an entry that an earlier daemon left unfinished, by looking only. Returns the output if
/// the request turns out to have happened, and fails if it could not be looked up.
pub async fn recover<W: Write>(
    core: &'static Core,
    write: &W,
    entry: &Entry,
) -> Result<Option<W::Output>> {
    let name =
        LockName { server: entry.server.clone(), kind: REQUEST_LANE, key: entry.id.to_string() };
    let _lock = core.locks.enter(name, &entry.id).await?;
    let current = core.journal.find(Some(&entry.server), &entry.id).await?;
    let Some(entry) = current.filter(|current| current.stage.is_in_doubt()) else {
        return Ok(None);
    };

    let (outcome, output) = match write.reconcile(&entry).await {
        Ok(Reconciled::Happened(output)) => (done::<W>(&output), Ok(Some(output))),
        Ok(Reconciled::NeverHappened) => (Outcome::Failed("It never arrived.".into()), Ok(None)),
        Ok(Reconciled::SafeToRepeat) => (
            Outcome::Unknown(
                "Nothing shows that it was carried out. Repeating the call is safe.".into(),
            ),
            Ok(None),
        ),
        Ok(Reconciled::Unknown(what_to_check)) => (Outcome::Unknown(what_to_check), Ok(None)),
        Err(error) => (
            Outcome::Unknown(format!("It could not be looked up: {}.", reason(&error))),
            Err(error),
        ),
    };
    write.recorded(&core.journal.conclude(entry.seq, outcome).await?).await;
    output
}

fn done<W: Write>(output: &W::Output) -> Outcome {
    let result = json!(output);
    let mut unquoted = result.clone();
    for pointer in W::QUOTES {
        if let Some(quote) = unquoted.pointer_mut(pointer) {
            *quote = Value::Null;
        }
    }
    Outcome::Done { result, unquoted, target: W::created(output) }
}

/// The code alone: a message may quote the prompt, and a reason is kept for good.
fn reason(error: &Error) -> String {
    error.code().to_owned()
}
