//! Which request a call is: a new one, the one under its id, or an earlier one that it carelessly
//! repeats.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Attempt, Retry, Write, Writes};
use crate::core::journal::{Draft, Entry, Journal, RequestId};
use crate::core::locks::LockGuard;
use crate::core::{Call, Code, Error, Result};

pub(super) const REQUEST_LANE: &str = "request";

/// The requests that a caller still waits on, each with a token for every such caller. A call that
/// looks like one of these is a request of its own, not a retry.
#[derive(Default)]
pub(super) struct PendingAcks(Mutex<HashMap<RequestId, Vec<CancellationToken>>>);

/// Counts as a caller who waits, until it is dropped or its call is cancelled. The retry may come
/// right behind the cancellation, before the cancelled attempt has wound down.
pub struct PendingAck {
    ids: &'static PendingAcks,
    pub id: RequestId,
    gone: CancellationToken,
}

impl PendingAcks {
    pub fn hold(&'static self, id: &RequestId, call: &Call) -> PendingAck {
        self.hold_until(id, call.cancellation.child_token())
    }

    /// For an answer on its way, which outlasts its call.
    pub fn hold_for_delivery(&'static self, id: &RequestId) -> PendingAck {
        self.hold_until(id, CancellationToken::new())
    }

    fn hold_until(&'static self, id: &RequestId, gone: CancellationToken) -> PendingAck {
        let id = id.lowercase();
        self.0.lock().entry(id.clone()).or_default().push(gone.clone());
        PendingAck { ids: self, id, gone }
    }

    fn claim(&'static self, id: &RequestId, call: &Call) -> Option<PendingAck> {
        self.is_free(id).then(|| self.hold(id, call))
    }

    fn is_free(&self, id: &RequestId) -> bool {
        self.0.lock().get(id).into_iter().flatten().all(|gone| gone.is_cancelled())
    }
}

impl Drop for PendingAck {
    fn drop(&mut self) {
        self.gone.cancel();
        let mut ids = self.ids.0.lock();
        let mut callers = ids.remove(&self.id).unwrap_or_default();
        callers.retain(|gone| !gone.is_cancelled());
        if !callers.is_empty() {
            ids.insert(self.id.clone(), callers);
        }
    }
}

impl Writes {
    /// The caller has its definite answer, so the same call from now on is a new request.
    pub fn delivered(&'static self, journal: &'static Journal, id: RequestId) {
        let until_recorded = self.awaited.hold_for_delivery(&id);
        tokio::spawn(async move {
            // A fault is logged by the store, and errs towards sending nothing twice.
            let _ = journal.mark_answered(id).await;
            drop(until_recorded);
        });
    }

    /// This caller has been shown how this request ended. If it made the request, that is as good
    /// as the answer that it missed, so the same call from now on is a new request.
    pub fn ending_shown(&'static self, call: &Call, entry: &Entry) {
        let caller = &call.caller;
        let is_own = entry.client == caller.name()
            && entry.directory == caller.directory.display().to_string();
        // A call that still waits may yet fail, and tell its caller to repeat it.
        let is_awaited = !self.awaited.is_free(&entry.id);
        if entry.answered || !is_own || is_awaited || call.cancellation.is_cancelled() {
            return;
        }
        let until_recorded = self.awaited.hold_for_delivery(&entry.id);
        let (journal, seq) = (&caller.core.journal, entry.seq);
        tokio::spawn(async move {
            // As above.
            let _ = journal.mark_ending_shown(seq).await;
            drop(until_recorded);
        });
    }
}

impl Attempt {
    /// Finds the request's entry and takes its lane, so that no other attempt runs beside this one.
    pub(super) async fn identify<W: Write>(&self, write: &W) -> Result<Vec<LockGuard>> {
        let (draft, journal) = (self.draft(), &self.core().journal);
        let mut locks = vec![self.request_lane(&draft.id).await?];
        let may_be_careless = match W::RETRY {
            Retry::Never => false,
            Retry::WithoutId => !self.id_was_given,
            Retry::WithFreshId => true,
        };
        let asked = draft.clone();
        let look_up = move |db: &_| match asked.entry(db)? {
            None if may_be_careless => Ok((None, asked.look_alikes(db, &journal.activity)?)),
            entry => Ok((entry, Vec::new())),
        };
        let (mut entry, look_alikes) = journal.store.read(look_up).await?;
        if entry.is_none() {
            entry = self.continue_one_of(write, look_alikes).await?;
        }
        if let Some(earlier) = entry.as_ref().filter(|entry| entry.id != draft.id.lowercase()) {
            self.take_over(earlier);
            locks.push(self.request_lane(&earlier.id).await?);
            entry = journal.find(Some(&draft.server), &earlier.id).await?;
        }

        let mut state = self.state.lock();
        let is_same = entry.as_ref().is_some_and(|entry| entry.fingerprint == draft.fingerprint);
        state.in_doubt = is_same && entry.as_ref().is_some_and(|entry| entry.stage.is_in_doubt());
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

    /// Whoever holds the lane is sending this very request, so giving up here leaves it in doubt.
    async fn request_lane(&self, id: &RequestId) -> Result<LockGuard> {
        let key = id.lowercase();
        self.lock(REQUEST_LANE, &key).await.map_err(|error| error.unknown_if(true))
    }

    async fn continue_one_of(
        &self,
        write: &impl Write,
        look_alikes: Vec<Entry>,
    ) -> Result<Option<Entry>> {
        let core = self.core();
        for candidate in look_alikes {
            let Some(_claim) = core.writes.awaited.claim(&candidate.id, &self.call) else {
                continue;
            };
            // Its answer may have been delivered since the list was read.
            let entry = core.journal.find(Some(&candidate.server), &candidate.id).await?;
            if let Some(entry) = entry.filter(|entry| !entry.answered)
                && !self.is_superseded(write, &entry).await
            {
                self.state.lock().in_doubt = entry.stage.may_have_been_sent();
                core.journal.add_alias(self.id(), &entry).await?;
                self.take_over(&entry);
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// If that cannot be found out, the call is taken for a retry, which does nothing twice.
    async fn is_superseded(&self, write: &impl Write, earlier: &Entry) -> bool {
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
        state.awaited = Some(self.core().writes.awaited.hold(&earlier.id, &self.call));
        state.in_doubt = earlier.stage.may_have_been_sent();
    }
}
