//! Calling off the writes that have not left yet, as a stop does.

use super::identity::REQUEST_LANE;
use super::{Attempt, Writes};
use crate::core::journal::{RequestId, Stage};

#[derive(Default)]
pub struct Withdrawal {
    /// These will never be sent.
    pub withdrawn: Vec<RequestId>,
    /// These had already left, or may have.
    pub in_flight: Vec<RequestId>,
}

impl Writes {
    /// Calls off the writes of `tool` to `target` that have not left. `only` narrows it to one.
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
        if state.finished || self.withdrawn.is_cancelled() {
            return;
        }
        if state.sending {
            withdrawal.in_flight.push(state.draft.id.clone());
        } else if state.earlier.as_ref().is_none_or(|entry| entry.stage != Stage::Done) {
            self.withdrawn.cancel();
            // This attempt will send nothing, but another at the same request may have.
            let follows_another =
                state.queued_for.as_ref().is_some_and(|lock| lock.kind == REQUEST_LANE);
            match state.in_doubt || follows_another {
                true => withdrawal.in_flight.push(state.draft.id.clone()),
                false => withdrawal.withdrawn.push(state.draft.id.clone()),
            }
        }
    }
}
