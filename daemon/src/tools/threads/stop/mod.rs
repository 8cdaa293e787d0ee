//! `thread_stop`: interrupt the running turn, or withdraw one queued message. It takes no lock, so
//! it never waits behind the writes that it is meant to stop.

mod group;
mod message;
mod queue;
mod report;
mod turn;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::report::{StopOutput, StopRecord, Tells};
use crate::backends::cloudroom::answers::StopAnswer;
use crate::backends::cloudroom::message::TELL;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::settings::TransportKind;
use crate::backends::cloudroom::{CloudroomSession, ProjectRef};
use crate::core::clock::{self, Millis};
use crate::core::journal::{Entry, RequestId};
use crate::core::tool::Reply;
use crate::core::write::{Attempt, Reconciled, Recoverable, Request, Retry, Withdrawal};
use crate::core::{Call, Code, Error, Result, Write};
use crate::jobs::GroupId;

pub const STOP: &str = "thread_stop";
pub const ABOUT: &str = "Interrupt a Cloud thread's running turn. Queued messages stay, and run after \
    the next thread_tell.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    thread_id: Option<ThreadId>,
    /// Instead, cancel or stop all its jobs.
    group: Option<GroupId>,
    /// Also cancel every queued message.
    clear_queue: Option<bool>,
    /// Instead of stopping, withdraw the queued job with this request_id.
    cancel_request: Option<RequestId>,
    /// A UUID that keeps a retry from stopping a later turn.
    request_id: Option<RequestId>,
}

#[derive(Serialize, Deserialize)]
pub struct StopArguments {
    thread_id: ThreadId,
    scope: Scope,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scope {
    Turn,
    TurnAndQueue,
    Request(RequestId),
}

#[derive(Serialize, Deserialize)]
struct StopNote {
    transport: TransportKind,
    sent_at: Millis,
    /// The queued messages that it has yet to cancel.
    messages: Vec<String>,
    /// The stop itself is done, and only the queue is left.
    #[serde(default)]
    was_accepted: bool,
    /// When the queue could not be read after the stop. What it held then is still to be cancelled.
    queue_unread_at: Option<Millis>,
    #[serde(default)]
    cancelled: usize,
    #[serde(default)]
    missed: usize,
    /// For a repeat to report, if the answer is lost.
    #[serde(flatten)]
    tells: Tells,
}

pub struct Stop {
    session: Arc<CloudroomSession>,
    id: Option<RequestId>,
    arguments: StopArguments,
}

pub async fn stop(session: Arc<CloudroomSession>, call: Call, input: Input) -> Reply {
    let Input { thread_id, group, clear_queue, cancel_request, request_id: id } = input;
    let scope = match (cancel_request, clear_queue.unwrap_or(false)) {
        (Some(_), true) => {
            return Error::invalid("cancel_request", "cannot be combined with clear_queue").into();
        }
        (Some(request), false) => Scope::Request(request.lowercase()),
        (None, true) => Scope::TurnAndQueue,
        (None, false) => Scope::Turn,
    };
    match (thread_id, group) {
        (Some(thread_id), None) => {
            let arguments = StopArguments { thread_id, scope };
            call.write(Stop { session, id, arguments }).await.into()
        }
        (Some(_), Some(_)) => Error::invalid("group", "cannot be combined with thread_id").into(),
        (None, group) => group::stop(session, &call, id, group, scope).await.into(),
    }
}

impl Write for Stop {
    const TOOL: &'static str = STOP;
    const RETRY: Retry = Retry::Never;

    type Output = StopOutput;

    fn request(&self) -> Request {
        let (server, target) =
            (self.session.server.name().to_owned(), Some(self.arguments.thread_id.to_string()));
        Request { id: self.id.clone(), server, target, arguments: json!(self.arguments) }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<StopOutput> {
        let (session, StopArguments { thread_id, scope }) = (&self.session, &self.arguments);
        let (details, home) = session.inspect_writable(thread_id).await?;
        let queued = details.thread.queued_message_count.unwrap_or(0);
        let mut stopped = self.output(home, queued, Tells::default());
        let outcome = match (scope, attempt.earlier_in_doubt()) {
            (Scope::Request(request), _) => self.withdraw(attempt, request, &mut stopped).await,
            (_, None) => self.interrupt(attempt, &details.thread, &mut stopped).await,
            (_, Some(earlier)) => {
                // The earlier attempt's stop arrived.
                let note = StopNote::of(&earlier)?;
                stopped.tells = note.tells.clone();
                attempt.prepare(self.clear_queue(attempt, note, &mut stopped)).await
            }
        };
        session.server.touch(thread_id);
        outcome.map(|()| stopped.with_note(scope))
    }

    async fn reconcile(&self, earlier: &Entry) -> Result<Reconciled<StopOutput>> {
        let note = StopNote::of(earlier)?;
        match &self.arguments.scope {
            Scope::Request(request) => self.reconcile_withdrawal(request, &note).await,
            Scope::Turn | Scope::TurnAndQueue => self.reconcile_interruption(&note).await,
        }
    }

    async fn replay(&self, recorded: &StopOutput, _: &Attempt) -> Result<()> {
        self.session.allow(&recorded.home)
    }

    fn permanent_record(output: &StopOutput) -> impl Serialize {
        StopRecord::of(output)
    }
}

impl Recoverable for Stop {
    type Session = CloudroomSession;
    type Arguments = StopArguments;

    fn restore(session: Arc<CloudroomSession>, arguments: StopArguments) -> Self {
        Self { session, id: None, arguments }
    }
}

impl Stop {
    /// Withdraws the tells that roomd has not sent yet. They stay withdrawn even if the stop fails,
    /// so an error reports them too.
    fn withdraw_unsent(&self, attempt: &Attempt, only: Option<&RequestId>) -> Tells {
        let (server, thread_id) = (self.session.server, &self.arguments.thread_id);
        let Withdrawal { withdrawn, in_flight } =
            server.core.writes.withdraw(server.name(), TELL, thread_id, only);
        attempt.add_error_field("tells_withdrawn", &withdrawn);
        attempt.add_error_field("tells_in_flight", &in_flight);
        Tells { withdrawn, in_flight }
    }

    async fn queue(&self) -> Result<Vec<String>> {
        let queue = self.session.transport.queue(&self.arguments.thread_id).await?;
        Ok(queue.into_iter().map(|queued| queued.id).collect())
    }

    fn note(&self, messages: Vec<String>, tells: &Tells) -> StopNote {
        let (transport, tells) = (self.session.transport.kind(), tells.clone());
        StopNote {
            transport,
            sent_at: clock::now(),
            messages,
            was_accepted: false,
            queue_unread_at: None,
            cancelled: 0,
            missed: 0,
            tells,
        }
    }

    async fn cancel(&self, message: &str) -> Result<()> {
        let (session, thread_id) = (&self.session, &self.arguments.thread_id);
        session.transport.cancel_queued(thread_id, message).await?;
        session.server.follow(thread_id, true).note_cancelled(message).await;
        Ok(())
    }

    fn output(&self, home: ProjectRef, queued: usize, tells: Tells) -> StopOutput {
        let thread_id = self.arguments.thread_id.clone();
        StopOutput {
            result: StopAnswer::accepted(&thread_id),
            thread_id,
            home,
            queued_messages_kept: queued,
            queued_messages_cancelled: 0,
            queued_messages_missed: 0,
            tells,
            note: String::new(),
        }
    }
}

impl StopNote {
    fn of(entry: &Entry) -> Result<Self> {
        Self::deserialize(&entry.note).map_err(|why| Error::new(Code::OperationFailed, why))
    }
}
