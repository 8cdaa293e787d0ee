//! Noting that a caller has read how its request ended, after which the same words are a new
//! instruction and no longer a retry.

use super::CloudroomSession;
use super::message::Message;
use super::names::ThreadId;
use crate::core::journal::{Entry, RequestId, Stage};
use crate::core::{Call, Result};
use crate::jobs::State;

impl CloudroomSession {
    /// For a tool that is about to answer with this `state`, of `request` or else of the thread's
    /// newest message.
    pub async fn note_ending_shown(
        &self,
        call: &Call,
        thread: Option<&ThreadId>,
        request: Option<&RequestId>,
        state: State,
    ) {
        let is_acknowledged = request.is_some_and(|id| self.acknowledged.lock().contains(id));
        if !state.is_final() || is_acknowledged {
            return;
        }
        let core = self.server.core;
        let entry = match (request, thread) {
            (Some(request), _) => core.journal.find(Some(self.server.name()), request).await,
            (None, Some(thread)) if !self.is_http() => self.last_unmarked_tell(thread).await,
            (None, _) => return,
        };
        // The store logs a fault, which errs towards sending nothing twice.
        let Ok(Some(entry)) = entry else { return };
        if entry.is_acknowledged() {
            self.acknowledged.lock().insert(entry.id);
        } else {
            call.writer().ending_shown(&entry);
        }
    }

    /// An older `room-cli` cannot mark a message, so its ending is shown as the thread's.
    async fn last_unmarked_tell(&self, thread: &ThreadId) -> Result<Option<Entry>> {
        let entries = self.server.core.journal.reaching(self.server.name(), thread).await?;
        let Some(last) = entries.into_iter().next().filter(|last| last.stage == Stage::Done) else {
            return Ok(None);
        };
        let tracked = self.track(&last).await;
        let is_unmarked = tracked.is_some_and(|(_, it)| it.message == Message::Untraceable);
        Ok(is_unmarked.then_some(last))
    }
}
