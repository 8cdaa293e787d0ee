//! Which requests have a caller who is still waiting for the answer.
//!
//! A call with the same arguments as an unanswered request is taken for a retry of it, unless that
//! request's caller is still waiting. Then the two calls run side by side, and are two requests.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::core::deadline::Deadline;
use crate::core::journal::RequestId;

/// One token for each waiting caller, by request. A token is cancelled when its caller gives up.
#[derive(Default)]
pub(super) struct PendingAcks(Mutex<HashMap<RequestId, Vec<CancellationToken>>>);

/// Counts as a waiting caller until it is dropped or its call is cancelled. Cancellation counts at
/// once, because the retry may arrive before the cancelled attempt has finished.
pub struct PendingAck {
    acks: &'static PendingAcks,
    pub id: RequestId,
    gave_up: CancellationToken,
}

impl PendingAcks {
    pub fn hold(&'static self, id: &RequestId, deadline: &Deadline) -> PendingAck {
        self.hold_until(id, deadline.cancellation.child_token())
    }

    /// For an answer that is on its way to the caller, and so outlives the call.
    pub fn hold_for_delivery(&'static self, id: &RequestId) -> PendingAck {
        self.hold_until(id, CancellationToken::new())
    }

    /// Like [`Self::hold`], but only if nobody else is waiting.
    pub fn claim(&'static self, id: &RequestId, deadline: &Deadline) -> Option<PendingAck> {
        let id = id.lowercase();
        let mut acks = self.0.lock();
        let callers = acks.entry(id.clone()).or_default();
        if is_anyone_waiting(callers) {
            return None;
        }
        let gave_up = deadline.cancellation.child_token();
        callers.push(gave_up.clone());
        Some(PendingAck { acks: self, id, gave_up })
    }

    pub fn is_awaited(&self, id: &RequestId) -> bool {
        self.0.lock().get(id).is_some_and(|callers| is_anyone_waiting(callers))
    }

    fn hold_until(&'static self, id: &RequestId, gave_up: CancellationToken) -> PendingAck {
        let id = id.lowercase();
        self.0.lock().entry(id.clone()).or_default().push(gave_up.clone());
        PendingAck { acks: self, id, gave_up }
    }
}

fn is_anyone_waiting(callers: &[CancellationToken]) -> bool {
    callers.iter().any(|gave_up| !gave_up.is_cancelled())
}

impl Drop for PendingAck {
    fn drop(&mut self) {
        self.gave_up.cancel();
        let mut acks = self.acks.0.lock();
        let mut callers = acks.remove(&self.id).unwrap_or_default();
        callers.retain(|gave_up| !gave_up.is_cancelled());
        if !callers.is_empty() {
            acks.insert(self.id.clone(), callers);
        }
    }
}
