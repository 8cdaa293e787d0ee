//! The path of every write:
//!
//! ```text
//! replay? → consent → lane → fresh check → intent (synced) → send → outcome → answer
//! ```
//!
//! A tool describes its write as a [`Write`] and hands it to [`Call::write`]. The write runs in a
//! task of its own, so that once it has left, it is seen through even if the caller goes away.

mod approval;
mod attempt;
mod ending;
mod identity;
mod run;
mod withdrawal;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::Instrument;

pub use self::attempt::Attempt;
pub use self::identity::PendingAck;
pub use self::run::recover;
pub use self::withdrawal::Withdrawal;
use super::clock::{self, Millis};
use super::journal::{Entry, RequestId};
use super::view::{self, Render, View};
use super::{Call, Code, Error, Result};

pub trait Write: Send + Sync + 'static {
    const TOOL: &'static str;
    const RETRY: Retry = Retry::WithoutId;
    /// False for a write that is harmless to perform again, and whose old result may be untrue by now.
    const REPLAYS: bool = true;
    /// JSON pointers to the parts of the output that quote a prompt. They read as `null` once the
    /// journal has forgotten its texts.
    const QUOTES: &'static [&'static str] = &[];

    /// It is stored in the journal, so it holds no secret.
    type Output: Serialize + DeserializeOwned + Send + Sync + 'static;

    fn request(&self) -> Request;

    /// Checks, asks for consent, takes lanes and sends, all through `attempt`. Until something has
    /// left, the future is dropped when the call ends.
    fn perform(&self, attempt: &Attempt) -> impl Future<Output = Result<Self::Output>> + Send;

    /// An earlier attempt left and got no answer. Finds out what came of it, by looking only.
    fn reconcile(
        &self,
        _earlier: &Entry,
    ) -> impl Future<Output = Result<Reconciled<Self::Output>>> + Send {
        async { Ok(Reconciled::Unknown("Nothing shows whether it arrived.".into())) }
    }

    /// This call looks like a retry of `earlier`, which has left. True if something has reached the
    /// target since then from outside roomd, which makes the call a new request.
    fn is_superseded(&self, _earlier: &Entry) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(false) }
    }

    /// Runs before a recorded result is given out again. The place to refuse a caller whose policy
    /// does not cover it.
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

    /// The thing that the write made, if it had no target beforehand.
    fn created(_output: &Self::Output) -> Option<String> {
        None
    }
}

pub struct Request {
    /// The caller's id, if it gave one.
    pub id: Option<RequestId>,
    /// The outside system. Ids and lanes are kept apart by it.
    pub server: String,
    /// The thread, app or other thing that it changes.
    pub target: Option<String>,
    /// The arguments with defaults filled in. They are stored, so a secret goes in as its
    /// [`digest`].
    pub arguments: Value,
}

/// Which calls may be taken for a careless retry of an earlier, unanswered request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    Never,
    WithoutId,
    /// Also one with an id that is new, since a model tends to make up another.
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

/// A write's result, with the control fields first.
#[derive(Serialize, Deserialize)]
pub struct Recorded<T> {
    pub request_id: RequestId,
    pub replayed: bool,
    /// Only in a replay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_made_at: Option<Millis>,
    #[serde(flatten)]
    pub output: T,
}

impl<T> Recorded<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Recorded<U> {
        Recorded {
            request_id: self.request_id,
            replayed: self.replayed,
            first_made_at: self.first_made_at,
            output: change(self.output),
        }
    }

    /// The sentence with which a replay's note begins. A model reads a date more surely than a number.
    pub fn replay_notice(&self) -> Option<String> {
        let made_at = clock::format(self.first_made_at?);
        Some(format!("This is the result of a request first made at {made_at}."))
    }
}

impl<T: Render> Render for Recorded<T> {
    fn view(&self) -> View {
        let replayed =
            self.replayed.then_some("yes: this is the earlier result, and nothing was done again");
        self.output
            .view()
            .field("Request", view::name(&self.request_id))
            .field_if("Replayed", replayed)
            .field_if("First made", self.first_made_at.map(view::time))
    }
}

impl Call {
    pub async fn write<W: Write>(&self, write: W) -> Result<Recorded<W::Output>> {
        let attempt = Attempt::begin(self, W::TOOL, write.request());
        let task = tokio::spawn(run::run(write, attempt.clone()).in_current_span());
        let result = tokio::select! {
            biased;
            finished = task => finished.unwrap_or_else(|_| {
                Err(Error::new(Code::OperationFailed, "roomd failed inside this call; see its log."))
            }),
            why = attempt.outlasted_call() => Err(why),
        };
        attempt.answer(result)
    }
}

/// The writes under way.
#[derive(Default)]
pub struct Writes {
    attempts: Mutex<Vec<Weak<Attempt>>>,
    awaited: identity::PendingAcks,
}

impl Writes {
    /// Whether an attempt at this request has yet to end. One in a lane has no journal entry.
    pub fn is_under_way(&self, server: &str, id: &RequestId) -> bool {
        self.attempts().iter().any(|attempt| {
            let state = attempt.state.lock();
            !state.finished
                && state.draft.server == server
                && state.draft.id.lowercase() == id.lowercase()
        })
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
