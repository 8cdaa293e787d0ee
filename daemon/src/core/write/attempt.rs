//! One try at one request. A [`Write`](super::Write) takes locks and sends through it.

use std::sync::Arc;

use parking_lot::Mutex;
use roomd_proto::event::{Event, RequestEvent};
use rusqlite::Connection;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::any_write::done;
use super::phase::Phase;
use super::{PendingAck, Request, Write, Writer, digest};
use crate::core::deadline::Deadline;
use crate::core::journal::{self, Draft, Entry, RequestId, Stage};
use crate::core::lifetime::Work;
use crate::core::locks::{LockGuard, LockName};
use crate::core::store::Durability;
use crate::core::{Core, Result, consent};

pub struct Attempt {
    pub(super) writer: Writer,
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
    pub phase: Phase,
    /// Whether an earlier attempt may have had the request's effect.
    pub earlier_may_have_applied: bool,
    /// Held until the call has its answer.
    pub waiting_caller: Option<PendingAck>,
    /// What [`Attempt::consent`] needs the person to answer.
    pub question: Option<consent::Pending>,
    /// See [`Attempt::add_error_field`].
    pub error_fields: Map<String, Value>,
    /// See [`Attempt::hold`].
    guards: Vec<Box<dyn Send>>,
}

impl State {
    /// Whether the request may have had its effect, through this attempt or an earlier one.
    pub fn in_doubt(&self) -> bool {
        self.earlier_may_have_applied || self.phase.may_have_applied()
    }

    pub fn was_done_earlier(&self) -> bool {
        self.earlier.as_ref().is_some_and(|earlier| earlier.stage == Stage::Done)
    }
}

impl Attempt {
    pub(super) fn begin(writer: Writer, tool: &'static str, request: Request) -> Arc<Self> {
        let Request { id, server, target, mut arguments } = request;
        // The order in which a model wrote an object's keys is no part of the request.
        arguments.sort_all_objects();
        let arguments = arguments.to_string();
        let id_was_given = id.is_some();
        let identity = [tool, &server, target.as_deref().unwrap_or_default(), &arguments];
        let draft = Draft {
            id: id.unwrap_or_else(|| writer.default_id.clone()),
            fingerprint: digest(identity.join("\0")),
            client: writer.identity.client.clone(),
            directory: writer.identity.directory.clone(),
            server,
            tool,
            target,
            arguments,
        };
        let state = Mutex::new(State {
            waiting_caller: Some(writer.core.writes.acks.hold(&draft.id, &writer.deadline)),
            draft: Arc::new(draft),
            earlier: None,
            seq: None,
            phase: Phase::Checking,
            earlier_may_have_applied: false,
            question: None,
            error_fields: Map::new(),
            guards: Vec::new(),
        });
        let attempt =
            Arc::new(Self { writer, id_was_given, withdrawn: CancellationToken::new(), state });
        attempt.core().writes.register(&attempt);
        attempt
    }

    /// The request's id. A retry without an id has that of the request which it continues.
    pub fn id(&self) -> RequestId {
        self.draft().id.clone()
    }

    /// The entry of an earlier attempt with the same arguments, with its note.
    pub fn earlier(&self) -> Option<Entry> {
        self.state.lock().earlier.clone()
    }

    /// That entry, if its attempt may have arrived.
    pub fn earlier_in_doubt(&self) -> Option<Entry> {
        self.earlier().filter(|entry| entry.stage.is_in_doubt())
    }

    /// Adds a field to any error that the call ends with from now on, a timeout included.
    pub fn add_error_field(&self, name: &str, value: impl Serialize) {
        self.state.lock().error_fields.insert(name.to_owned(), json!(value));
    }

    pub fn deadline(&self) -> &Deadline {
        &self.writer.deadline
    }

    /// Keeps a guard until the outcome is in the journal and [`Write::recorded`](super::Write::recorded)
    /// has run.
    pub fn hold(&self, guard: impl Send + 'static) {
        self.state.lock().guards.push(Box::new(guard));
    }

    /// Waits for the lock on one thing, such as a thread.
    pub async fn lock(&self, kind: &'static str, key: &str) -> Result<LockGuard> {
        let draft = self.draft();
        let name = LockName { server: draft.server.clone(), kind, key: key.to_owned() };
        self.enter_unless_committed(Phase::Queued(name.clone()));
        let lock = tokio::select! {
            biased;
            lock = self.core().locks.enter(name, &draft.id) => lock,
            why = self.interrupted() => Err(why),
        };
        self.enter_unless_committed(Phase::Checking);
        lock
    }

    /// Journals the intent and syncs it, then runs `send`, which must do nothing until polled.
    /// `note` is what `reconcile` will need; it is kept for good, so it must not quote the prompt.
    ///
    /// An error from `send` without `outcome_unknown` is a promise that nothing happened.
    pub async fn send<T>(
        &self,
        note: impl Serialize,
        send: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.journal_intent(Stage::Sending, json!(note)).await?;
        let before = std::mem::replace(&mut self.state.lock().phase, Phase::Sent);
        let result = send.await;
        let was_refused = result.as_ref().is_err_and(|error| !error.outcome_unknown());
        // In a write with several sends, a refusal does not undo the sends before it.
        if was_refused && before != Phase::Sent {
            self.state.lock().phase = Phase::Refused;
        }
        result
    }

    /// Like [`Self::send`], for a step that is safe to repeat, such as a change of settings.
    /// Whatever comes of it, the request may be tried again.
    pub async fn prepare<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        self.prepare_noting((), step).await
    }

    /// Like [`Self::prepare`], with a note for the next attempt.
    pub async fn prepare_noting<T>(
        &self,
        note: impl Serialize,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.in_doubt() || self.state.lock().was_done_earlier() {
            // Journaling this step would hide that the request was sent before.
            self.commit().await;
            self.check()?;
        } else {
            self.journal_intent(Stage::Preparing, json!(note)).await?;
        }
        step.await
    }

    /// For a write whose whole effect is in the journal. `change` gets the entry's `seq`, and is
    /// synced in one transaction with the request's outcome, so the write is never in doubt.
    pub async fn apply<W: Write>(
        &self,
        note: impl Serialize,
        change: impl FnOnce(&Connection, i64) -> rusqlite::Result<W::Output> + Send + 'static,
    ) -> Result<W::Output> {
        self.check()?;
        self.commit().await;
        let (draft, activity, note) = (self.draft(), &self.core().journal.activity, json!(note));
        let apply = move |db: &Connection| {
            let seq = draft.save(db, activity, Stage::Done, &note)?;
            consent::spend(db, seq)?;
            let output = change(db, seq)?;
            journal::conclude(db, seq, done::<W>(&output))?;
            Ok((seq, output))
        };
        let (seq, output) = self.core().journal.store.write(Durability::Synced, apply).await?;
        let mut state = self.state.lock();
        (state.seq, state.phase) = (Some(seq), Phase::Sent);
        Ok(output)
    }

    /// Replaces the note of a write that was sent, to tell a repeat how far it got.
    pub async fn update_note(&self, note: impl Serialize) -> Result<()> {
        match self.seq() {
            Some(seq) => self.core().journal.replace_note(seq, json!(note)).await,
            None => Ok(()),
        }
    }

    async fn journal_intent(&self, stage: Stage, note: Value) -> Result<()> {
        self.check()?;
        self.commit().await;
        let (draft, activity) = (self.draft(), &self.core().journal.activity);
        let save = move |db: &_| {
            let seq = draft.save(db, activity, stage, &note)?;
            consent::spend(db, seq).map(|()| seq)
        };
        let seq = self.core().journal.store.write(Durability::Synced, save).await?;
        self.state.lock().seq = Some(seq);
        self.announce(stage);
        // If the call ended during the sync, its retry may have missed this entry, so do not send.
        self.check()
    }

    /// From here on the attempt runs to its end, and the daemon does not exit before that.
    async fn commit(&self) {
        if !self.is_committed() {
            self.hold(self.core().lifetime.busy(Work::Write).await);
            self.state.lock().phase = Phase::Preparing;
        }
    }

    fn enter_unless_committed(&self, phase: Phase) {
        let mut state = self.state.lock();
        if !state.phase.is_committed() {
            state.phase = phase;
        }
    }

    /// Ends the attempt, and releases its guards.
    pub(super) fn finish(&self) {
        let mut state = self.state.lock();
        state.phase = Phase::Finished { may_have_applied: state.phase.may_have_applied() };
        state.guards.clear();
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
        self.writer.core
    }

    pub(super) fn draft(&self) -> Arc<Draft> {
        self.state.lock().draft.clone()
    }

    pub(super) fn seq(&self) -> Option<i64> {
        self.state.lock().seq
    }

    pub(super) fn in_doubt(&self) -> bool {
        self.state.lock().in_doubt()
    }

    pub(super) fn is_committed(&self) -> bool {
        self.state.lock().phase.is_committed()
    }
}
