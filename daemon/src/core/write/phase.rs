//! How far an attempt has got.

use crate::core::locks::LockName;

#[derive(Clone, PartialEq)]
pub(super) enum Phase {
    /// Nothing has been sent, so the attempt is dropped if its call ends.
    Checking,
    /// Like `Checking`, while it waits for this lock.
    Queued(LockName),
    /// It is journaling its intent, or running a step that is safe to repeat. From here on it runs
    /// to the end even if its call ends.
    Preparing,
    /// The write was sent, and has or may have taken effect.
    Sent,
    /// The write was sent, and certainly had no effect.
    Refused,
    /// The outcome is recorded.
    Finished { may_have_applied: bool },
}

impl Phase {
    /// Whether it is under way, and has to run to the end.
    pub fn is_committed(&self) -> bool {
        matches!(self, Self::Preparing | Self::Sent | Self::Refused)
    }

    /// Whether this attempt may have had the request's effect.
    pub fn may_have_applied(&self) -> bool {
        matches!(self, Self::Sent | Self::Finished { may_have_applied: true })
    }

    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Finished { .. })
    }
}
