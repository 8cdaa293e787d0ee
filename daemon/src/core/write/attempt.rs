//! One try at one request: what a [`Write`](super::Write) acts through, and the record of how far
//! it has got.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::identity::REQUEST_LANE;
use super::{Awaited, Recorded, Request, Withdrawal, digest};
use crate::core::consent::{self, Pending, Question, Verdict};
use crate::core::journal::{Draft, Entry, RequestId, Stage};
use crate::core::lanes::{Lane, LaneName};
use crate::core::lifetime::{Busy, Work};
use crate::core::store::Durability;
use crate::core::{Call, Code, Core, Error, Result, clock};

const REPEAT_TO_LEARN: &str = "It may have taken effect. Repeat the call with this request_id: \
    roomd looks for the first attempt and does nothing twice.";

pub struct Attempt {
    pub call: Call,
    pub(super) id_was_given: bool,
    withdrawn: CancellationToken,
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
    pub awaited: Option<Awaited>,
    sending: bool,
    queued_for: Option<LaneName>,
    context: Map<String, Value>,
}

pub struct Approval {
    /// Whether the person also ticked the question's second box.
    pub extra: bool,
}

impl Attempt {
    pub(super) fn begin(call: &Call, tool: &'static str, request: Request) -> Arc<Self> {
        let Request { id, server, target, mut arguments } = request;
        // The order in which a model wrote an object's keys is no part of the request.
        arguments.sort_all_objects();
        let arguments = arguments.to_string();
        let id_was_given = id.is_some();
        let draft = Draft {
            id: id.unwrap_or_else(|| call.default_id.clone()),
            fingerprint: digest(
                [tool, &server, target.as_deref().unwrap_or_default(), &arguments].join("\0"),
            ),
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

    /// Adds a field to any error that the call ends with from now on, a timeout included.
    pub fn mention(&self, name: &str, value: impl Serialize) {
        self.state.lock().context.insert(name.to_owned(), json!(value));
    }

    /// Waits for the turn of this request on one thing.
    pub async fn lane(&self, kind: &'static str, key: &str) -> Result<Lane> {
        let draft = self.draft();
        let name = LaneName { server: draft.server.clone(), kind, key: key.to_owned() };
        self.state.lock().queued_for = Some(name.clone());
        let lane = tokio::select! {
            biased;
            lane = self.core().lanes.enter(name, &draft.id) => lane,
            why = self.interrupted() => Err(why),
        };
        self.state.lock().queued_for = None;
        lane
    }

    /// Passes if the person has agreed to exactly this. Otherwise it fails, the door asks, and
    /// `perform` runs again from the top.
    pub async fn consent(&self, question: Question) -> Result<Approval> {
        let (draft, store) = (self.draft(), &self.core().journal.store);
        let id = draft.id.lowercase();
        let digest = digest(json!([id, draft.fingerprint, draft.directory, question]).to_string());
        let asked = digest.clone();
        match (store.read(move |db| consent::verdict(db, &asked)).await?, self.seq()) {
            (Some(Verdict::Yes { extra }), _) => return Ok(Approval { extra }),
            (Some(Verdict::No), Some(seq)) => {
                store.write(Durability::Written, move |db| consent::spend(db, seq)).await?;
                return Err(Error::new(
                    Code::ConsentDeclined,
                    "The person said no. Nothing was done.",
                ));
            }
            _ => {}
        }
        let pending = Pending {
            request_id: id.clone(),
            tool: draft.tool.to_owned(),
            client: draft.client.clone(),
            directory: draft.directory.clone(),
            question,
            digest,
            expires_at: clock::after(consent::LIFETIME),
        };
        let (stored, in_doubt_as) = (pending.clone(), self.seq().filter(|_| self.in_doubt()));
        let ask = move |db: &_| {
            let seq =
                in_doubt_as.map_or_else(|| draft.save(db, Stage::Waiting, &Value::Null), Ok)?;
            consent::ask(db, seq, &stored).map(|()| seq)
        };
        let seq = store.write(Durability::Written, ask).await?;
        self.state.lock().seq = Some(seq);
        self.call.leftovers.lock().question = Some(pending);
        self.announce(Stage::Waiting);
        Err(Error::new(Code::NeedsConfirmation, "This needs the person's consent. Nothing was done.")
            .with("command", format!("roomd approve {id}"))
            .guide(format!(
                "Ask the person to run `roomd approve {id}` in their own terminal, then repeat this call unchanged."
            )))
    }

    /// Journals the intent and syncs it, then runs `send`, which must do nothing until polled.
    /// `note` is what `settle` will need; it outlasts the prompt, so it must not quote it.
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

    async fn intend(&self, stage: Stage, note: Value) -> Result<()> {
        self.check()?;
        self.keep_daemon_up().await;
        let draft = self.draft();
        let save = move |db: &_| {
            let seq = draft.save(db, stage, &note)?;
            consent::spend(db, seq).map(|()| seq)
        };
        let seq = self.core().journal.store.write(Durability::Synced, save).await?;
        self.state.lock().seq = Some(seq);
        self.announce(stage);
        // A retry of a call that ended during the sync may not have seen this entry.
        self.check()
    }

    async fn keep_daemon_up(&self) {
        if !self.has_left() {
            let busy = self.core().lifetime.busy(Work::Write).await;
            self.state.lock().left = Some(busy);
        }
    }

    fn check(&self) -> Result<()> {
        if self.withdrawn.is_cancelled() { Err(withdrawn()) } else { self.call.check() }
    }

    async fn interrupted(&self) -> Error {
        let why =
            self.withdrawn.run_until_cancelled(self.call.ended()).await.unwrap_or_else(withdrawn);
        match &self.state.lock().queued_for {
            Some(LaneName { kind, key, .. }) if why.is(Code::Timeout) => Error::new(
                Code::OperationLocked,
                format!(
                    "Earlier writes to {kind} {key} did not finish in time, so this call sent nothing."
                ),
            ),
            _ => why,
        }
    }

    /// Drops `work` if the call ends before anything has left.
    pub(super) async fn unless_abandoned<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let abandoned = async {
            let why = self.interrupted().await;
            if self.has_left() { std::future::pending().await } else { why }
        };
        tokio::select! {
            biased;
            result = work => result,
            why = abandoned => Err(why),
        }
    }

    /// Returns if the call ends while the write goes on without it.
    pub(super) async fn outlasted_call(&self) -> Error {
        let why = self.call.ended().await;
        if self.has_left() { why.unknown_if(true) } else { std::future::pending().await }
    }

    /// What the caller gets.
    pub(super) fn answer<T>(&self, result: Result<Recorded<T>>) -> Result<Recorded<T>> {
        let mut state = self.state.lock();
        let result = result.map_err(|error| {
            let error = error.unknown_if(state.in_doubt).with("request_id", &state.draft.id);
            let error = error.in_context(&state.context);
            let may_yet_learn = error.outcome_unknown() && !error.is(Code::OutcomeUnknown);
            if may_yet_learn { advise_repeating(error) } else { error }
        });
        let is_definite = result
            .as_ref()
            .err()
            .is_none_or(|error| !error.outcome_unknown() && !error.is(Code::NeedsConfirmation));
        let awaited = state.awaited.take().filter(|_| is_definite && state.seq.is_some());
        let ids = &self.core().writes.awaited;
        self.call.leftovers.lock().awaited = awaited.map(|own| ids.hold_for_delivery(&own.id));
        result
    }

    pub(super) fn is_for(&self, server: &str, tool: &str, target: &str) -> bool {
        let draft = self.draft();
        draft.tool == tool && draft.server == server && draft.target.as_deref() == Some(target)
    }

    pub(super) fn withdraw(&self, withdrawal: &mut Withdrawal) {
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
                state.queued_for.as_ref().is_some_and(|lane| lane.kind == REQUEST_LANE);
            match state.in_doubt || follows_another {
                true => withdrawal.in_flight.push(state.draft.id.clone()),
                false => withdrawal.withdrawn.push(state.draft.id.clone()),
            }
        }
    }

    pub(super) fn announce(&self, stage: Stage) {
        let draft = self.draft();
        let Draft { id, tool, target, .. } = &*draft;
        let news = || json!({ "request_id": id, "tool": tool, "target": target, "stage": stage });
        self.core().feed.publish("request", news);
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

    fn has_left(&self) -> bool {
        self.state.lock().left.is_some()
    }
}

/// The error's own guidance stays, since a repeat may well meet the same cause.
fn advise_repeating(error: Error) -> Error {
    let guidance = match error.guidance() {
        Some(own) => format!("{REPEAT_TO_LEARN} If it fails the same way: {own}"),
        None => REPEAT_TO_LEARN.to_owned(),
    };
    error.guide(guidance)
}

fn withdrawn() -> Error {
    Error::new(Code::Cancelled, "A stop withdrew this request while it waited its turn.")
}
