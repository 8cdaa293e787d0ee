//! Interrupting the running turn, and clearing the queue behind it.

use futures::future::join_all;

use super::{Note, Scope, Stop, Stopped};
use crate::core::Result;
use crate::core::jobs::State;
use crate::core::journal::Entry;
use crate::core::write::{Attempt, Settled};
use crate::toolsets::cloudroom::is_gone;
use crate::toolsets::cloudroom::mirror::history::What;
use crate::toolsets::cloudroom::proof::Situation;
use crate::toolsets::cloudroom::transport::unsupported;

const NO_SIGN: &str = "Nothing shows that the stop arrived. If the thread is running what it \
    should not, stop it under a new request_id.";

impl Stop {
    pub(super) async fn interrupt(&self, attempt: &Attempt, stopped: &mut Stopped) -> Result<()> {
        let (room, thread_id, transport) =
            (&self.room, &self.order.thread_id, &*self.room.transport);
        let clears_queue = self.order.scope == Scope::TurnAndQueue;
        if clears_queue && !room.is_http() {
            return Err(unsupported("cancel queued messages, so nothing was stopped"));
        }
        stopped.tells = self.withdraw_unsent(attempt, None);
        // Once the thread is idle, messages that the sandbox has not taken are no longer listed.
        let mut queue = if clears_queue { self.queue().await? } else { Vec::new() };

        let send = async {
            let answer = transport.stop(thread_id).await?;
            let is_accepted = answer["ok"] == true && answer["threadId"] == **thread_id;
            if is_accepted {
                Ok(answer)
            } else {
                Err(transport.nonsense("no sign that the stop was accepted").unknown_if(true))
            }
        };
        stopped.result = attempt.send(self.note(queue.clone(), &stopped.tells), send).await?;

        if clears_queue {
            queue.extend(self.queue().await.unwrap_or_default());
            queue.sort();
            queue.dedup();
            stopped.queued_messages_cancelled =
                self.cancel_all(&queue).await.iter().flatten().count();
            stopped.queued_messages_kept = queue.len() - stopped.queued_messages_cancelled;
        }
        Ok(())
    }

    /// An earlier attempt's stop arrived. Whatever was queued since is not this request's to cancel.
    pub(super) async fn finish_clearing(
        &self,
        earlier: &Entry,
        stopped: &mut Stopped,
    ) -> Result<()> {
        let note = Note::of(earlier)?;
        stopped.tells = note.tells;
        for outcome in self.cancel_all(&note.messages).await {
            match outcome {
                Ok(()) => stopped.queued_messages_cancelled += 1,
                Err(error) if is_gone(&error) => {}
                Err(error) => return Err(error),
            }
        }
        stopped.queued_messages_kept = self.queue().await?.len();
        Ok(())
    }

    /// A stop has no key, and a late one would hit a later turn, so it is never sent again.
    pub(super) async fn settle_interruption(&self, note: &Note) -> Result<Settled<Stopped>> {
        let opened = self.room.open_fresh(&self.order.thread_id).await?;
        let picture = opened.followed.picture();
        let mut recent =
            picture.history.marks.iter().rev().take_while(|mark| mark.at >= note.sent_at);
        let was_interrupted =
            recent.any(|mark| matches!(mark.what, What::Ended { state: State::Interrupted, .. }));
        let is_stopped = |now: &&Situation| was_interrupted || now.shown.cloud.paused == Some(true);
        Ok(match picture.situation.as_ref().filter(is_stopped) {
            // Only the cancelling is done again.
            Some(_) if !note.messages.is_empty() => Settled::SafeToRepeat,
            Some(now) => {
                let stopped = self.stopped(opened.home, now.queue.len(), note.tells.clone());
                Settled::Happened(stopped.with_note(&self.order.scope))
            }
            None => Settled::Unknown(NO_SIGN.into()),
        })
    }

    async fn cancel_all(&self, messages: &[String]) -> Vec<Result<()>> {
        join_all(messages.iter().map(|message| self.cancel(message))).await
    }
}
