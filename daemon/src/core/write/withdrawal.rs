//! Withdrawing writes that have not been sent yet, as a stop does.

use super::matching::REQUEST_LOCK;
use super::phase::Phase;
use super::{Attempt, Writes};
use crate::core::journal::RequestId;

#[derive(Default)]
pub struct Withdrawal {
    /// These will never be sent.
    pub withdrawn: Vec<RequestId>,
    /// These were already sent, or may have been.
    pub in_flight: Vec<RequestId>,
}

impl Writes {
    /// Withdraws the unsent writes of `tool` to `target`. `only` narrows it to one.
    pub fn withdraw(
        &self,
        server: &str,
        tool: &str,
        target: &str,
        only: Option<&RequestId>,
    ) -> Withdrawal {
        let mut withdrawal = Withdrawal::default();
        for attempt in self.attempts().iter().filter(|attempt| attempt.is_for(server, tool, target))
        {
            if only.is_none_or(|id| id.lowercase() == attempt.id().lowercase()) {
                attempt.withdraw(&mut withdrawal);
            }
        }
        withdrawal
    }
}

impl Attempt {
    fn is_for(&self, server: &str, tool: &str, target: &str) -> bool {
        let draft = self.draft();
        draft.tool == tool && draft.server == server && draft.target.as_deref() == Some(target)
    }

    fn withdraw(&self, withdrawal: &mut Withdrawal) {
        let state = self.state.lock();
        if state.phase.is_finished() || self.withdrawn.is_cancelled() {
            return;
        }
        let id = state.draft.id.clone();
        if matches!(state.phase, Phase::Sent | Phase::Refused) {
            withdrawal.in_flight.push(id);
            return;
        }
        if state.was_done_earlier() {
            return;
        }
        self.withdrawn.cancel();
        // This attempt will send nothing, but another attempt at the same request may have.
        let waits_for_another =
            matches!(&state.phase, Phase::Queued(lock) if lock.kind == REQUEST_LOCK);
        if state.in_doubt() || waits_for_another {
            withdrawal.in_flight.push(id);
        } else {
            withdrawal.withdrawn.push(id);
        }
    }
}
