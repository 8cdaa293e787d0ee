//! Interrupting the running turn.

use super::{Scope, Stop, StopNote, StopOutput};
use crate::backends::cloudroom::completion::ThreadSnapshot;
use crate::backends::cloudroom::history::LifecycleKind;
use crate::backends::cloudroom::model::Thread;
use crate::backends::cloudroom::transport::unsupported;
use crate::core::Result;
use crate::core::write::{Attempt, Reconciled};
use crate::jobs::State;

const STOP_UNCONFIRMED: &str = "Nothing shows that the stop arrived. If the thread is running what it \
    should not, stop it under a new request_id.";

impl Stop {
    pub(super) async fn interrupt(
        &self,
        attempt: &Attempt,
        thread: &Thread,
        stopped: &mut StopOutput,
    ) -> Result<()> {
        let (session, thread_id, transport) =
            (&self.session, &self.arguments.thread_id, &*self.session.transport);
        let clears_queue = self.arguments.scope == Scope::TurnAndQueue;
        if clears_queue && !session.is_http() {
            return Err(unsupported("cancel queued messages, so nothing was stopped"));
        }
        stopped.tells = self.withdraw_unsent(attempt, None);
        // Once the thread is idle, messages that the sandbox has not taken are no longer listed.
        let queue = if clears_queue { self.queue().await? } else { Vec::new() };

        let mut note = self.note(queue, &stopped.tells);
        if let Some(ahead) = thread.updated_at.filter(|updated_at| *updated_at > note.sent_at) {
            // The clock was set back. An older interruption must not be taken for this stop's.
            note.sent_at = ahead.saturating_add(1);
        }
        stopped.result = attempt.send(&note, transport.stop(thread_id)).await?;
        if clears_queue { self.clear_queue(attempt, note, stopped).await } else { Ok(()) }
    }

    /// A stop has no key, and a late one would hit a later turn, so it is never sent again.
    pub(super) async fn reconcile_interruption(
        &self,
        note: &StopNote,
    ) -> Result<Reconciled<StopOutput>> {
        if note.was_accepted {
            return Ok(Reconciled::SafeToRepeat);
        }
        let handle = self.session.open_fresh(&self.arguments.thread_id).await?;
        let thread_state = handle.tracked.thread_state();
        let mut recent = thread_state
            .history
            .lifecycle
            .iter()
            .rev()
            .take_while(|event| event.at >= note.sent_at);
        let was_interrupted = recent.any(|event| {
            matches!(event.what, LifecycleKind::Ended { state: State::Interrupted, .. })
        });
        let is_stopped =
            |now: &&ThreadSnapshot| was_interrupted || now.details.cloud.paused == Some(true);
        Ok(match thread_state.snapshot.as_ref().filter(is_stopped) {
            // Only the cancelling is done again.
            Some(_) if !note.messages.is_empty() => Reconciled::SafeToRepeat,
            Some(now) => {
                let stopped = self.output(handle.home, now.queue.len(), note.tells.clone());
                Reconciled::Happened(stopped.with_note(&self.arguments.scope))
            }
            None => Reconciled::Unknown(STOP_UNCONFIRMED.into()),
        })
    }
}
