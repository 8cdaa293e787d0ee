//! One try at one request: what a [`Write`](super::Write) acts through, and the record of how far
//! it has got.

use std::sync::Arc;

use parking_lot::Mutex;
use roomd_proto::event::{Event, RequestEvent};
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::{PendingAck, Request, digest};
use crate::core::journal::{Draft, Entry, RequestId, Stage};
use crate::core::lifetime::{Busy, Work};
use crate::core::locks::{LockGuard, LockName};
use crate::core::store::Durability;
use crate::core::{Call, Core, Result, consent};

pub struct Attempt {
    pub call: Call,
    pub(super) id_was_given: bool,
    pub(super) withdrawn: CancellationToken,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub draft: Arc<Draft>,
    /// The journal's entry from before this attempt.
    pub earlier: Option<Entry>,
    /// The entry's `seq`, once there is one.
    pub seq: Option<i64>,
    /// Whether the request may have had its effect, through this attempt or an earlier one.
    pub in_doubt: bool,
    pub finished: bool,
    /// Held from the first thing that leaves until the outcome is recorded.
    pub left: Option<Busy>,
    pub awaited: Option<PendingAck>,
    /// Whether the write itself, and not just a step before it, has been handed over.
    pub sending: bool,
    pub queued_for: Option<LockName>,
    /// What [`Attempt::add_error_field`] adds to an error.
    pub context: Map<String, Value>,
}

impl Attempt {
    pub(super) fn begin(call: &Call, tool: &'static str, request: Request) -> Arc<Self> {
        let Request { id, server, target, mut arguments } = request;
        // The order in which a model wrote an object's keys is no part of the request.
        arguments.sort_all_objects();
        let arguments = arguments.to_string();
        let id_was_given = id.is_some();
        let identity = [tool, &server, target.as_deref().unwrap_or_default(), &arguments];
        let draft = Draft {
            id: id.unwrap_or_else(|| call.default_id.clone()),
            fingerprint: digest(identity.join("\0")),
            client: call.caller.name().to_owned(),
            directory: call.caller.directory.display().to_string(),
            server,
            tool,
            target,
            arguments,
        };
        let state = Mutex::new(State {
            awaited: Some(call.caller.core.writes.awaited.hold(&draft.id, call)),
            draft: Arc::new(draft),
            earlier: None,
            seq: None,
            in_doubt: false,
            finished: false,
            left: None,
            sending: false,
            queued_for: None,
            context: Map::new(),
        });
        let attempt = Arc::new(Self {
            call: call.clone(),
            id_was_given,
            withdrawn: CancellationToken::new(),
            state,
        });
        attempt.core().writes.register(&attempt);
        attempt
    }

    /// The request's id, which after a careless retry is the earlier request's.
    pub fn id(&self) -> RequestId {
        self.draft().id.clone()
    }

    /// The entry of an earlier attempt with the same arguments, with the note that it left.
    pub fn earlier(&self) -> Option<Entry> {
        self.state.lock().earlier.clone()
    }

    /// That entry, if its attempt may have arrived.
    pub fn earlier_in_doubt(&self) -> Option<Entry> {
        self.earlier().filter(|entry| entry.stage.is_in_doubt())
    }

    /// Adds a field to any error that the call ends with from now on, a timeout included.
    pub fn add_error_field(&self, name: &str, value: impl Serialize) {
        self.state.lock().context.insert(name.to_owned(), json!(value));
    }

    /// Waits for the turn of this request on one thing.
    pub async fn lock(&self, kind: &'static str, key: &str) -> Result<LockGuard> {
        let draft = self.draft();
        let name = LockName { server: draft.server.clone(), kind, key: key.to_owned() };
        self.state.lock().queued_for = Some(name.clone());
        let lock = tokio::select! {
            biased;
            lock = self.core().locks.enter(name, &draft.id) => lock,
            why = self.interrupted() => Err(why),
        };
        self.state.lock().queued_for = None;
        lock
    }

    /// Journals the intent and syncs it, then runs `send`, which must do nothing until polled.
    /// `note` is what `reconcile` will need; it outlasts the prompt, so it must not quote it.
    ///
    /// An error from `send` without `outcome_unknown` is a promise that nothing happened.
    pub async fn send<T>(
        &self,
        note: impl Serialize,
        send: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.intend(Stage::Sending, json!(note)).await?;
        let doubt_before = std::mem::replace(&mut self.state.lock().in_doubt, true);
        self.state.lock().sending = true;
        let result = send.await;
        if result.as_ref().is_err_and(|error| !error.outcome_unknown()) {
            self.state.lock().in_doubt = doubt_before;
        }
        result
    }

    /// Like [`Self::send`], for a step that the next attempt can simply find done, such as a change
    /// of settings. Whatever comes of it, the request may be tried again.
    pub async fn prepare<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        self.prepare_noting((), step).await
    }

    /// Like [`Self::prepare`], with a note for whoever comes after a crash.
    pub async fn prepare_noting<T>(
        &self,
        note: impl Serialize,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.in_doubt() || self.earlier().is_some_and(|entry| entry.stage == Stage::Done) {
            // The entry already says more than this step could, and must go on saying it.
            self.keep_daemon_up().await;
            self.check()?;
        } else {
            self.intend(Stage::Preparing, json!(note)).await?;
        }
        step.await
    }

    /// Replaces the note of a write that has left, to tell a repeat how far it got.
    pub async fn update_note(&self, note: impl Serialize) -> Result<()> {
        match self.seq() {
            Some(seq) => self.core().journal.replace_note(seq, json!(note)).await,
            None => Ok(()),
        }
    }

    async fn intend(&self, stage: Stage, note: Value) -> Result<()> {
        self.check()?;
        self.keep_daemon_up().await;
        let (draft, activity) = (self.draft(), &self.core().journal.activity);
        let save = move |db: &_| {
            let seq = draft.save(db, activity, stage, &note)?;
            consent::spend(db, seq).map(|()| seq)
        };
        let seq = self.core().journal.store.write(Durability::Synced, save).await?;
        self.state.lock().seq = Some(seq);
        self.announce(stage);
        // A retry of a call that ended during the sync may not have seen this entry.
        self.check()
    }

    async fn keep_daemon_up(&self) {
        if !self.may_have_been_sent() {
            let busy = self.core().lifetime.busy(Work::Write).await;
            self.state.lock().left = Some(busy);
        }
    }

    pub(super) fn announce(&self, stage: Stage) {
        let draft = self.draft();
        self.core().events.publish(Event::Request(RequestEvent {
            request_id: draft.id.to_string(),
            tool: draft.tool.to_owned(),
            target: draft.target.clone(),
            stage: stage.into(),
        }));
    }

    pub(super) fn core(&self) -> &'static Core {
        self.call.caller.core
    }

    pub(super) fn draft(&self) -> Arc<Draft> {
        self.state.lock().draft.clone()
    }

    pub(super) fn seq(&self) -> Option<i64> {
        self.state.lock().seq
    }

    pub(super) fn in_doubt(&self) -> bool {
        self.state.lock().in_doubt
    }

    pub(super) fn may_have_been_sent(&self) -> bool {
        self.state.lock().left.is_some()
    }
}
