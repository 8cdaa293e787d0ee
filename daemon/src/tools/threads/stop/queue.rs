//! Clearing the queue behind a turn that was stopped.

use futures::future::join_all;

use super::{Stop, StopNote, StopOutput};
use crate::backends::cloudroom::{UpstreamCode, is_gone};
use crate::core::write::Attempt;
use crate::core::{Error, Result, clock};

impl Stop {
    /// Cancels the note's messages, and any others that were queued by the time of the stop. If some
    /// may be left, it fails, and the journal's note tells a repeat what is still to do.
    pub(super) async fn clear_queue(
        &self,
        attempt: &Attempt,
        mut note: StopNote,
        stopped: &mut StopOutput,
    ) -> Result<()> {
        let is_repeat = attempt.earlier_in_doubt().is_some();
        note.was_accepted = true;
        let mut failure = None;
        let mut later_messages = 0;
        match self.session.transport.queue(&self.arguments.thread_id).await {
            Ok(queue) => {
                let unread_at = note.queue_unread_at.take();
                for queued in queue {
                    if note.messages.contains(&queued.id) {
                        continue;
                    }
                    let was_overlooked =
                        queued.created_at.zip(unread_at).is_some_and(|(made, at)| made <= at);
                    if !is_repeat || was_overlooked {
                        note.messages.push(queued.id);
                    } else {
                        later_messages += 1;
                    }
                }
            }
            Err(error) => {
                if !is_repeat {
                    note.queue_unread_at = Some(clock::now());
                }
                failure =
                    Some(error.preface("The stop was accepted, but the queue cannot be read."));
            }
        }

        let messages = std::mem::take(&mut note.messages);
        let outcomes = join_all(messages.iter().map(|message| self.cancel(message))).await;
        for (message, outcome) in messages.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => note.cancelled += 1,
                Err(error) if has_left_the_queue(&error) => note.missed += 1,
                Err(error) => {
                    note.messages.push(message);
                    let summary =
                        "The stop was accepted, but not every queued message was cancelled.";
                    failure.get_or_insert(error.preface(summary));
                }
            }
        }

        stopped.queued_messages_kept = note.messages.len() + later_messages;
        stopped.queued_messages_cancelled = note.cancelled;
        stopped.queued_messages_missed = note.missed;
        let Some(failure) = failure else { return Ok(()) };
        attempt.update_note(&note).await?;
        Err(failure
            .with("queued_messages_kept", stopped.queued_messages_kept)
            .with("queued_messages_cancelled", note.cancelled)
            .guide("what is still queued will run after the next thread_tell."))
    }
}

/// Whether Cloudroom itself said that there is nothing left to cancel.
fn has_left_the_queue(error: &Error) -> bool {
    let code = UpstreamCode::of(error);
    let is_too_late = matches!(
        (error.http_status(), code),
        (Some(404), Some(UpstreamCode::InvalidRequest))
            | (Some(409), Some(UpstreamCode::QueuedMessageStarted))
    );
    is_too_late || is_gone(error)
}
