//! The entry point of the write path.

use std::sync::Arc;

use tokio::runtime::{Handle, RuntimeFlavor};
use tracing::Instrument;
use uuid::Uuid;

use super::any_write::{AnyOutput, AnyWrite, into_output};
use super::matching::REQUEST_LOCK;
use super::result::{Recorded, WriteError, WriteResult};
use super::{Attempt, Write, run};
use crate::core::caller::CallerIdentity;
use crate::core::deadline::Deadline;
use crate::core::journal::{Entry, RequestId};
use crate::core::locks::LockName;
use crate::core::task::spawn_task;
use crate::core::{Code, Core, Error, Result};

const ADVICE_TO_REPEAT: &str = "It may have taken effect. Repeat the call with this request_id: \
    roomd looks for the first attempt and does nothing twice.";

/// Makes writes in one caller's name. It holds no connection and no environment, so that caller
/// need not be connected.
#[derive(Clone)]
pub struct Writer {
    pub(super) core: &'static Core,
    pub(super) identity: CallerIdentity,
    /// The id of a request that names none.
    pub(super) default_id: RequestId,
    /// Set if the writes are child requests.
    pub(super) parent: Option<RequestId>,
    pub(super) deadline: Deadline,
}

impl Writer {
    pub fn new(
        core: &'static Core,
        identity: CallerIdentity,
        default_id: RequestId,
        deadline: Deadline,
    ) -> Self {
        Self { core, identity, default_id, parent: None, deadline }
    }

    /// A writer for a request that is one part of `parent`. `name` tells it from the other parts.
    ///
    /// A child has a journal entry of its own. Its id follows from `parent` and `name`, so repeating
    /// the parent finds the same child, and it is never taken for a retry of another request. It has
    /// no receipt, and its question resumes the parent, because the caller knows only the parent.
    pub fn child(&self, parent: &RequestId, name: &str) -> Self {
        let default_id = Self::child_id(parent, name);
        Self { default_id, parent: Some(parent.lowercase()), ..self.clone() }
    }

    /// The request id that [`Self::child`] gives.
    pub fn child_id(parent: &RequestId, name: &str) -> RequestId {
        let name = format!("{name}#{}", parent.lowercase());
        Uuid::new_v5(&Uuid::NAMESPACE_URL, name.as_bytes()).into()
    }

    /// An attempt can outlast its call. This waits until the outcome of this writer's is recorded.
    pub async fn until_recorded(&self, server: &str) -> Result<()> {
        let key = self.default_id.lowercase().to_string();
        let name = LockName { server: server.to_owned(), kind: REQUEST_LOCK, key };
        self.core.locks.enter(name, &self.default_id).await.map(drop)
    }

    pub async fn write<W: Write>(&self, write: W) -> WriteResult<W::Output> {
        let attempt = Attempt::begin(self.clone(), W::TOOL, write.request());
        Ok(self.run(Box::new(write), attempt).await?.map(into_output::<W>))
    }

    async fn run(&self, write: Box<dyn AnyWrite>, attempt: Arc<Attempt>) -> WriteResult<AnyOutput> {
        // Several steps check something and then act on it with no `await` in between: a stop that
        // withdraws a tell, for one. A second thread could run between the two.
        let flavor = Handle::current().runtime_flavor();
        assert_eq!(flavor, RuntimeFlavor::CurrentThread, "writes need a single-threaded runtime");

        let task = spawn_task(run::run(write, attempt.clone()).in_current_span());
        let result = tokio::select! {
            biased;
            // The panic hook has logged the cause.
            finished = task => finished.unwrap_or_else(|_| {
                Err(Error::new(Code::OperationFailed, "roomd failed inside this call; see its log."))
            }),
            why = attempt.call_ended_after_commit() => Err(why),
        };
        self.answer(&attempt, result)
    }

    /// Records that this caller has been shown how a request's job ended. If it made the request,
    /// that replaces the answer that it missed, so from now on the same call is a new request.
    pub fn ending_shown(&self, entry: &Entry) {
        let Self { core, identity, deadline, .. } = self;
        let is_own = entry.client == identity.client && entry.directory == identity.directory;
        // A call that still waits may yet fail, and tell its caller to repeat it.
        let is_awaited = core.writes.acks.is_awaited(&entry.id);
        if entry.answered || !is_own || is_awaited || deadline.cancellation.is_cancelled() {
            return;
        }
        let until_recorded = core.writes.acks.hold_for_delivery(&entry.id);
        let (journal, seq) = (&core.journal, entry.seq);
        spawn_task(async move {
            // The store logs a failure. The same call then counts as a retry, which is safe.
            let _ = journal.mark_ending_shown(seq).await;
            drop(until_recorded);
        });
    }

    /// Makes an error say whether anything may have happened, and adds the receipt or the question.
    fn answer<T>(&self, attempt: &Attempt, result: Result<Recorded<T>>) -> WriteResult<T> {
        let mut state = attempt.state.lock();
        let result = result.map_err(|error| {
            let error = error.unknown_if(state.in_doubt()).with("request_id", &state.draft.id);
            let error = error.in_context(&state.error_fields);
            let repeat_may_help = error.outcome_unknown() && !error.is(Code::OutcomeUnknown);
            if repeat_may_help { advise_repeating(error) } else { error }
        });
        let is_final = match &result {
            Ok(_) => true,
            // A replay failed, so the caller has still not seen the recorded result.
            Err(_) if state.was_done_earlier() => false,
            Err(error) => !error.outcome_unknown() && !error.is(Code::NeedsConfirmation),
        };

        let mut receipt = None;
        if is_final && state.seq.is_some() && self.parent.is_none() {
            receipt = Some(self.core.writes.acks.hold_for_delivery(&state.draft.id));
        }
        state.waiting_caller = None;

        let mut question = state.question.take().map(Box::new);
        if let (Some(question), Some(parent)) = (&mut question, &self.parent) {
            question.request_id = parent.clone();
        }
        match result {
            Ok(recorded) => Ok(Recorded { receipt, ..recorded }),
            Err(error) => Err(WriteError { error, receipt, question }),
        }
    }
}

/// The error's own guidance stays, since a repeat may fail for the same cause.
fn advise_repeating(error: Error) -> Error {
    let guidance = match error.guidance() {
        Some(own) => format!("{ADVICE_TO_REPEAT} If it fails the same way: {own}"),
        None => ADVICE_TO_REPEAT.to_owned(),
    };
    error.guide(guidance)
}
