//! Interrupting the running turn.

use super::{Note, Scope, Stop, Stopped};
use crate::backends::cloudroom::completion::Situation;
use crate::backends::cloudroom::mirror::history::What;
use crate::backends::cloudroom::model::Thread;
use crate::backends::cloudroom::transport::unsupported;
use crate::core::Result;
use crate::core::write::{Attempt, Settled};
use crate::jobs::State;

const NO_SIGN: &str = "Nothing shows that the stop arrived. If the thread is running what it \
    should not, stop it under a new request_id.";

impl Stop {
    pub(super) async fn interrupt(
        &self,
        attempt: &Attempt,
        thread: &Thread,
        stopped: &mut Stopped,
    ) -> Result<()> {
        let (room, thread_id, transport) =
            (&self.room, &self.order.thread_id, &*self.room.transport);
        let clears_queue = self.order.scope == Scope::TurnAndQueue;
        if clears_queue && !room.is_http() {
            return Err(unsupported("cancel queued messages, so nothing was stopped"));
        }
        stopped.tells = self.withdraw_unsent(attempt, None);
        // Once the thread is idle, messages that the sandbox has not taken are no longer listed.
        let queue = if clears_queue { self.queue().await? } else { Vec::new() };

        let send = async {
            let answer = transport.stop(thread_id).await?;
            let is_accepted = answer["ok"] == true && answer["threadId"] == **thread_id;
            if is_accepted {
                Ok(answer)
            } else {
                Err(transport.nonsense("no sign that the stop was accepted").unknown_if(true))
            }
        };
        let mut note = self.note(queue, &stopped.tells);
        if let Some(ahead) = thread.updated_at.filter(|updated_at| *updated_at > note.sent_at) {
            // The clock was set back. An older interruption must not pass for this stop's.
            note.sent_at = ahead.saturating_add(1);
        }
        stopped.result = attempt.send(&note, send).await?;
        if clears_queue { self.clear_queue(attempt, note, stopped).await } else { Ok(()) }
    }

    /// A stop has no key, and a late one would hit a later turn, so it is never sent again.
    pub(super) async fn settle_interruption(&self, note: &Note) -> Result<Settled<Stopped>> {
        if note.was_accepted {
            return Ok(Settled::SafeToRepeat);
        }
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
}
