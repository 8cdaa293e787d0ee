//! The path that every write takes, so that it happens once however often it is asked for.
//!
//! A tool describes its write as a [`Write`] and hands it to a [`Writer`]. Each try is an
//! [`Attempt`], which runs in a task of its own: after sending, it waits for the result and records
//! it, even if the caller disconnects.

mod acks;
mod any_write;
mod approval;
mod attempt;
mod interruption;
mod matching;
mod phase;
mod recovery;
mod result;
mod run;
mod withdrawal;
mod writer;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::acks::PendingAck;
pub use self::attempt::Attempt;
pub use self::recovery::Recoverable;
pub(super) use self::recovery::recover;
pub use self::result::{Recorded, WriteError, WriteResult};
pub use self::withdrawal::Withdrawal;
pub use self::writer::Writer;
use super::Result;
use super::journal::{Entry, Journal, RequestId};
use crate::core::task::spawn_task;

pub trait Write: Send + Sync + 'static {
    const TOOL: &'static str;
    const RETRY: Retry = Retry::WithoutId;
    /// False for a write that is harmless to perform again, and whose old result may be untrue by now.
    const REPLAYS: bool = true;

    /// It is stored in the journal, so it holds no secret.
    type Output: Serialize + DeserializeOwned + Send + Sync + 'static;

    fn request(&self) -> Request;

    /// Checks, asks for consent, takes locks and sends, all through `attempt`. Until something is
    /// sent, the future is dropped when the call ends.
    fn perform(&self, attempt: &Attempt) -> impl Future<Output = Result<Self::Output>> + Send;

    /// An earlier attempt was sent and got no answer. Finds out what came of it, using reads only.
    fn reconcile(
        &self,
        _earlier: &Entry,
    ) -> impl Future<Output = Result<Reconciled<Self::Output>>> + Send {
        async { Ok(Reconciled::Unknown("Nothing shows whether it arrived.".into())) }
    }

    /// This call looks like a retry of `earlier`, which was sent. True if something has since reached
    /// the target from outside roomd, which makes the call a new request.
    fn is_superseded(&self, _earlier: &Entry) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(false) }
    }

    /// Runs before a recorded result is given out again. It refuses a caller whose policy does not
    /// allow that result.
    fn replay(
        &self,
        _recorded: &Self::Output,
        _attempt: &Attempt,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs once this attempt's outcome is in the journal, even if the caller has gone.
    fn recorded(&self, _entry: &Entry) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// What the journal keeps of the output for good. The whole output is kept for 30 days only, and
    /// after that a replay reads this in its place. A write whose output holds a prompt, or an
    /// upstream object as it was received, gives a record of listed fields here.
    fn permanent_record(output: &Self::Output) -> impl Serialize {
        output
    }

    /// The thing that the write made, if it had no target beforehand.
    fn created(_output: &Self::Output) -> Option<String> {
        None
    }
}

pub struct Request {
    /// The caller's id, if it gave one.
    pub id: Option<RequestId>,
    /// The outside system. Each has its own request ids and locks.
    pub server: String,
    /// The thread, app or other thing that it changes.
    pub target: Option<String>,
    /// The arguments with defaults filled in. They are stored, so a secret goes in as its
    /// [`digest`].
    pub arguments: Value,
}

/// Which calls may be taken for a retry of an earlier, unanswered request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    Never,
    /// A call with the same arguments and no request id.
    WithoutId,
    /// Also one with a new id, since a model tends to make up another when it retries.
    WithFreshId,
}

pub enum Reconciled<T> {
    Happened(T),
    /// It certainly had no effect, and cannot have one later.
    NeverHappened,
    /// Nothing shows that it arrived, but performing it again cannot do it twice.
    SafeToRepeat,
    /// Says what to check. It is stored, so it quotes no prompt.
    Unknown(String),
}

/// The writes under way.
#[derive(Default)]
pub struct Writes {
    attempts: Mutex<Vec<Weak<Attempt>>>,
    acks: acks::PendingAcks,
}

impl Writes {
    /// Whether an attempt at this request has yet to end. One that waits for a lock has no journal
    /// entry yet.
    pub fn is_under_way(&self, server: &str, id: &RequestId) -> bool {
        self.attempts().iter().any(|attempt| {
            let state = attempt.state.lock();
            !state.phase.is_finished()
                && state.draft.server == server
                && state.draft.id.lowercase() == id.lowercase()
        })
    }

    /// The caller has its final answer, so from now on the same call is a new request.
    pub fn delivered(&'static self, journal: &'static Journal, id: RequestId) {
        let until_recorded = self.acks.hold_for_delivery(&id);
        spawn_task(async move {
            // The store logs a failure. The same call then counts as a retry, which is safe.
            let _ = journal.mark_answered(id).await;
            drop(until_recorded);
        });
    }

    fn attempts(&self) -> Vec<Arc<Attempt>> {
        self.attempts.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn register(&self, attempt: &Arc<Attempt>) {
        let mut attempts = self.attempts.lock();
        attempts.retain(|attempt| attempt.strong_count() > 0);
        attempts.push(Arc::downgrade(attempt));
    }
}

/// SHA-256, in hex.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    hex::encode(sha2::Sha256::digest(bytes))
}
