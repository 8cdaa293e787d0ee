//! Withdrawing one tell, whether it waits in roomd or in Cloudroom's queue.

use super::{Note, Stop, Stopped};
use crate::backends::cloudroom::Code;
use crate::backends::cloudroom::message::TELL;
use crate::backends::cloudroom::transport::unsupported;
use crate::core::journal::RequestId;
use crate::core::write::{Attempt, Settled};
use crate::core::{Error, Result};
use crate::jobs::State;

const NO_PROOF: &str = "The message has left the queue, which does not prove that it was \
    cancelled. thread_wait shows if it runs.";

impl Stop {
    pub(super) async fn withdraw(
        &self,
        attempt: &Attempt,
        request: &RequestId,
        stopped: &mut Stopped,
    ) -> Result<()> {
        let (room, thread_id) = (&self.room, &self.order.thread_id);
        let (core, server) = (room.server.core, room.server.name());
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
        if !room.is_http() {
            return Err(unsupported("cancel a queued message"));
        }

        let (_, subject) = room.track(&entry).await.ok_or_else(not_queued)?;
        let opened = room.open_fresh(thread_id).await?;
        let (id, state) = {
            let picture = opened.followed.picture();
            let ids = subject.message.aliases(&picture.history.tags).ids;
            let mut queue = picture.situation.iter().flat_map(|situation| &situation.queue);
            let queued = queue.find(|queued| ids.contains(&queued.id));
            (queued.map(|queued| queued.id.clone()), picture.judge(&subject).standing.state)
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
    pub(super) async fn settle_withdrawal(
        &self,
        request: &RequestId,
        note: &Note,
    ) -> Result<Settled<Stopped>> {
        let room = &self.room;
        let subject = match room.server.core.journal.find(Some(room.server.name()), request).await?
        {
            Some(entry) => room.track(&entry).await.map(|(_, subject)| subject),
            None => None,
        };
        let opened = room.open_fresh(&self.order.thread_id).await?;
        let (_, finding) = opened.followed.find(&*room.transport, subject).await?;
        let queue = self.queue().await?;
        Ok(match finding.standing.state {
            _ if note.messages.iter().any(|message| queue.contains(message)) => {
                Settled::SafeToRepeat
            }
            State::Cancelled => {
                let stopped = self.stopped(opened.home, queue.len(), note.tells.clone());
                Settled::Happened(
                    Stopped { queued_messages_cancelled: 1, ..stopped }
                        .with_note(&self.order.scope),
                )
            }
            state if state.is_final() => Settled::NeverHappened,
            _ => Settled::Unknown(NO_PROOF.into()),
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
