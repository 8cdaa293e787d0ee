//! Withdrawing one tell, whether it waits in roomd or in Cloudroom's queue.

use super::{Stop, StopNote, StopOutput};
use crate::backends::cloudroom::Code;
use crate::backends::cloudroom::message::TELL;
use crate::backends::cloudroom::transport::unsupported;
use crate::core::journal::RequestId;
use crate::core::write::{Attempt, Reconciled};
use crate::core::{Error, Result};
use crate::jobs::State;

const CANCELLATION_UNCONFIRMED: &str = "The message has left the queue, which does not prove that it was \
    cancelled. thread_wait shows if it runs.";

impl Stop {
    pub(super) async fn withdraw(
        &self,
        attempt: &Attempt,
        request: &RequestId,
        stopped: &mut StopOutput,
    ) -> Result<()> {
        let (session, thread_id) = (&self.session, &self.arguments.thread_id);
        let (core, server) = (session.server.core, session.server.name());
        stopped.tells = self.withdraw_unsent(attempt, Some(request));
        if !stopped.tells.withdrawn.is_empty() {
            return record_only(attempt).await;
        }
        let entry = core.journal.find(Some(server), request).await?;
        let entry =
            entry.filter(|entry| entry.tool == TELL && entry.target.as_deref() == Some(thread_id));
        let entry = entry.ok_or_else(|| {
            Error::invalid("cancel_request", "is not the request_id of a tell to this thread")
        })?;
        if !session.is_http() {
            return Err(unsupported("cancel a queued message"));
        }

        let (_, message_ref) = session.track(&entry).await.ok_or_else(not_queued)?;
        let handle = session.open_fresh(thread_id).await?;
        let (id, state) = {
            let thread_state = handle.tracked.thread_state();
            let ids = message_ref.message.aliases(&thread_state.history.tags).ids;
            let mut queue = thread_state.snapshot.iter().flat_map(|snapshot| &snapshot.queue);
            let queued = queue.find(|queued| ids.contains(&queued.id));
            (queued.map(|queued| queued.id.clone()), thread_state.judge(&message_ref).status.state)
        };
        match id {
            Some(id) => {
                attempt.send(self.note(vec![id.clone()], &stopped.tells), self.cancel(&id)).await?
            }
            None if state == State::Cancelled => return record_only(attempt).await,
            None => return Err(not_queued().with("state", state)),
        }
        stopped.queued_messages_cancelled = 1;
        stopped.queued_messages_kept = stopped.queued_messages_kept.saturating_sub(1);
        Ok(())
    }

    /// Cancelling twice does no harm, but a message that has left the queue may have run.
    pub(super) async fn reconcile_withdrawal(
        &self,
        request: &RequestId,
        note: &StopNote,
    ) -> Result<Reconciled<StopOutput>> {
        let session = &self.session;
        let message_ref =
            match session.server.core.journal.find(Some(session.server.name()), request).await? {
                Some(entry) => session.track(&entry).await.map(|(_, message_ref)| message_ref),
                None => None,
            };
        let handle = session.open_fresh(&self.arguments.thread_id).await?;
        let (_, assessment) = handle.tracked.find(&*session.transport, message_ref).await?;
        let queue = self.queue().await?;
        Ok(match assessment.status.state {
            _ if note.messages.iter().any(|message| queue.contains(message)) => {
                Reconciled::SafeToRepeat
            }
            State::Cancelled => {
                let stopped = self.output(handle.home, queue.len(), note.tells.clone());
                Reconciled::Happened(
                    StopOutput { queued_messages_cancelled: 1, ..stopped }
                        .with_note(&self.arguments.scope),
                )
            }
            state if state.is_final() => Reconciled::NeverHappened,
            _ => Reconciled::Unknown(CANCELLATION_UNCONFIRMED.into()),
        })
    }
}

/// Journals a request that has nothing to send, so that its repeat is a replay.
async fn record_only(attempt: &Attempt) -> Result<()> {
    attempt.prepare(async { Ok(()) }).await
}

fn not_queued() -> Error {
    let message = "That message is not waiting in the queue, so nothing was cancelled.";
    Error::new(Code::NotQueued, message)
}
