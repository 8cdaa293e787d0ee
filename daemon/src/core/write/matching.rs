//! Which request a call belongs to: a new one, the one under its id, or an earlier one that it
//! retries without that one's id.

use std::sync::Arc;

use super::any_write::AnyWrite;
use super::{Attempt, Retry};
use crate::core::journal::{Draft, Entry, RequestId};
use crate::core::locks::LockGuard;
use crate::core::{Code, Error, Result};

pub(super) const REQUEST_LOCK: &str = "request";

impl Attempt {
    /// Finds the request's entry and takes its lock, so that no other attempt runs beside this one.
    pub(super) async fn identify(&self, write: &dyn AnyWrite) -> Result<Vec<LockGuard>> {
        let (draft, journal) = (self.draft(), &self.core().journal);
        let mut locks = vec![self.lock_request(&draft.id).await?];
        let may_be_retry = match write.retry() {
            _ if self.writer.parent.is_some() => false,
            Retry::Never => false,
            Retry::WithoutId => !self.id_was_given,
            Retry::WithFreshId => true,
        };
        let asked = draft.clone();
        let look_up = move |db: &_| match asked.entry(db)? {
            None if may_be_retry => Ok((None, asked.look_alikes(db, &journal.activity)?)),
            entry => Ok((entry, Vec::new())),
        };
        let (mut entry, look_alikes) = journal.store.read(look_up).await?;
        if entry.is_none() {
            entry = self.continue_one_of(write, look_alikes).await?;
        }
        if let Some(earlier) = entry.as_ref().filter(|entry| entry.id != draft.id.lowercase()) {
            self.take_over(earlier);
            locks.push(self.lock_request(&earlier.id).await?);
            entry = journal.find(Some(&draft.server), &earlier.id).await?;
        }

        let mut state = self.state.lock();
        let is_same = entry.as_ref().is_some_and(|entry| entry.fingerprint == draft.fingerprint);
        state.earlier_may_have_applied =
            is_same && entry.as_ref().is_some_and(|entry| entry.stage.is_in_doubt());
        match entry {
            Some(entry) if is_same => (state.seq, state.earlier) = (Some(entry.seq), Some(entry)),
            Some(entry) if entry.stage.may_have_been_sent() => {
                let message = format!(
                    "This request_id belongs to a {} call with other arguments.",
                    entry.tool
                );
                return Err(Error::new(Code::RequestConflict, message));
            }
            _ => {}
        }
        Ok(locks)
    }

    /// Whoever holds the lock is sending this same request, so after a timeout the outcome is unknown.
    async fn lock_request(&self, id: &RequestId) -> Result<LockGuard> {
        let key = id.lowercase();
        self.lock(REQUEST_LOCK, &key).await.map_err(|error| error.unknown_if(true))
    }

    async fn continue_one_of(
        &self,
        write: &dyn AnyWrite,
        look_alikes: Vec<Entry>,
    ) -> Result<Option<Entry>> {
        let core = self.core();
        for candidate in look_alikes {
            let Some(_claim) = core.writes.acks.claim(&candidate.id, self.deadline()) else {
                continue;
            };
            // Its answer may have been delivered since the list was read.
            let entry = core.journal.find(Some(&candidate.server), &candidate.id).await?;
            if let Some(entry) = entry.filter(|entry| !entry.answered)
                && !self.is_superseded(write, &entry).await
            {
                self.state.lock().earlier_may_have_applied = entry.stage.may_have_been_sent();
                core.journal.add_alias(self.id(), &entry).await?;
                self.take_over(&entry);
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// If the check fails, the call counts as a retry, because that sends nothing twice.
    async fn is_superseded(&self, write: &dyn AnyWrite, earlier: &Entry) -> bool {
        if !earlier.stage.may_have_been_sent() {
            return false;
        }
        self.unless_abandoned(write.is_superseded(earlier)).await.unwrap_or_else(|error| {
            let request_id = &earlier.id;
            tracing::warn!(%request_id, code = error.code(), "taken for a retry without a check");
            false
        })
    }

    fn take_over(&self, earlier: &Entry) {
        let mut state = self.state.lock();
        state.draft = Arc::new(Draft { id: earlier.id.clone(), ..Draft::clone(&state.draft) });
        state.waiting_caller = Some(self.core().writes.acks.hold(&earlier.id, self.deadline()));
        state.earlier_may_have_applied = earlier.stage.may_have_been_sent();
    }
}
