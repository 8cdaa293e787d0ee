//! `thread_stop`: interrupt the running turn, or withdraw one queued message. It takes no lane, so
//! it never waits behind the writes that it is meant to stop.

use std::sync::Arc;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::core::clock::{self, Millis};
use crate::core::jobs::State;
use crate::core::journal::{Entry, RequestId};
use crate::core::view::{self, Render, View};
use crate::core::write::{Attempt, Recorded, Request, Retry, Settled, Withdrawal};
use crate::core::{self, Call, Error, Result, Write};
use crate::toolsets::cloudroom::message::TELL;
use crate::toolsets::cloudroom::mirror::history::What;
use crate::toolsets::cloudroom::names::{GithubRepo, ThreadId};
use crate::toolsets::cloudroom::proof::Situation;
use crate::toolsets::cloudroom::settings::TransportKind;
use crate::toolsets::cloudroom::transport::unsupported;
use crate::toolsets::cloudroom::{Code, Room, is_gone};
use crate::words;

pub const STOP: &str = "thread_stop";
pub const ABOUT: &str = "Interrupt a Cloud thread's running turn. Its queued messages are kept and run again after \
    the next thread_tell, unless clear_queue is set.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    thread_id: ThreadId,
    /// Also cancel every queued message.
    clear_queue: Option<bool>,
    /// Instead of stopping, withdraw the queued tell with this request_id.
    cancel_request: Option<RequestId>,
    /// A UUID that keeps a retry from stopping a later turn.
    request_id: Option<RequestId>,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    thread_id: ThreadId,
    scope: Scope,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scope {
    Turn,
    TurnAndQueue,
    Request(RequestId),
}

#[derive(Serialize, Deserialize)]
pub struct Stopped {
    thread_id: ThreadId,
    github_repo: Option<GithubRepo>,
    queued_messages_kept: usize,
    queued_messages_cancelled: usize,
    /// Tells that waited their turn in roomd, and now will never be sent.
    tells_withdrawn: Vec<RequestId>,
    /// Tells that had left already, and may arrive after the stop.
    tells_in_flight: Vec<RequestId>,
    note: String,
    result: Value,
}

#[derive(Serialize, Deserialize)]
struct Note {
    transport: TransportKind,
    sent_at: Millis,
    /// The queued messages that it set out to cancel.
    messages: Vec<String>,
}

pub struct Stop {
    pub(super) room: Arc<Room>,
    pub(super) id: Option<RequestId>,
    pub(super) order: Order,
}

pub async fn stop(room: Arc<Room>, call: Call, input: Input) -> Result<Recorded<Stopped>> {
    let scope = match (input.cancel_request, input.clear_queue.unwrap_or(false)) {
        (Some(_), true) => {
            return Err(Error::invalid("cancel_request", "cannot be combined with clear_queue"));
        }
        (Some(request), false) => Scope::Request(request.lowercase()),
        (None, true) => Scope::TurnAndQueue,
        (None, false) => Scope::Turn,
    };
    call.write(Stop {
        room,
        id: input.request_id,
        order: Order { thread_id: input.thread_id, scope },
    })
    .await
}

impl Write for Stop {
    const TOOL: &'static str = STOP;
    const RETRY: Retry = Retry::Never;

    type Output = Stopped;

    fn request(&self) -> Request {
        let (server, target) =
            (self.room.server.name().to_owned(), Some(self.order.thread_id.to_string()));
        Request { id: self.id.clone(), server, target, arguments: json!(self.order) }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Stopped> {
        let (room, Order { thread_id, scope }) = (&self.room, &self.order);
        let (shown, github_repo) = room.inspect_writable(thread_id).await?;
        let mut stopped = self.stopped(github_repo, shown.thread.queued_message_count.unwrap_or(0));
        let outcome = match (scope, attempt.earlier_in_doubt()) {
            (Scope::Request(request), _) => self.withdraw(attempt, request, &mut stopped).await,
            (_, None) => self.interrupt(attempt, &mut stopped).await,
            (_, Some(earlier)) => {
                attempt.prepare(self.finish_clearing(&earlier, &mut stopped)).await
            }
        };
        room.server.touch(thread_id);
        outcome.map(|()| stopped.with_note(scope))
    }

    /// A stop has no key, and a late one would hit a later turn, so it is never sent again.
    async fn settle(&self, earlier: &Entry) -> Result<Settled<Stopped>> {
        let note = Note::of(earlier)?;
        if let Scope::Request(request) = &self.order.scope {
            return self.settle_withdrawal(request, &note).await;
        }
        let opened = self.room.open_fresh(&self.order.thread_id).await?;
        let picture = opened.followed.picture();
        let mut recent =
            picture.history.marks.iter().rev().take_while(|mark| mark.at >= note.sent_at);
        let was_interrupted =
            recent.any(|mark| matches!(mark.what, What::Ended { state: State::Interrupted, .. }));
        let is_stopped = |now: &&Situation| was_interrupted || now.shown.cloud.paused == Some(true);
        Ok(match picture.situation.as_ref().filter(is_stopped) {
            // Only the cancelling is done again.
            Some(_) if !note.messages.is_empty() => Settled::SafeToRepeat,
            Some(now) => {
                Settled::Happened(self.stopped(opened.github_repo, now.queue.len()).with_note(&self.order.scope))
            }
            None => Settled::Unknown(
                "Nothing shows that the stop arrived. If the thread is running what it should not, stop it under a new request_id.".into(),
            ),
        })
    }

    async fn replay(&self, recorded: &Stopped, _: &Attempt) -> Result<()> {
        self.room.allow(recorded.github_repo.as_ref())
    }
}

impl Stop {
    async fn interrupt(&self, attempt: &Attempt, stopped: &mut Stopped) -> Result<()> {
        let (room, thread_id, transport) =
            (&self.room, &self.order.thread_id, &*self.room.transport);
        let clears_queue = self.order.scope == Scope::TurnAndQueue;
        if clears_queue && !room.is_http() {
            return Err(unsupported("cancel queued messages, so nothing was stopped"));
        }
        stopped.count(room.server.core.writes.withdraw(room.server.name(), TELL, thread_id, None));
        // Once the thread is idle, messages that the sandbox has not taken are no longer listed.
        let mut queue = if clears_queue { self.queue().await? } else { Vec::new() };

        let send = async {
            let answer = transport.stop(thread_id).await?;
            let is_accepted = answer["ok"] == true && answer["threadId"] == **thread_id;
            if is_accepted {
                Ok(answer)
            } else {
                Err(transport.nonsense("no sign that the stop was accepted").unknown_if(true))
            }
        };
        stopped.result = attempt.send(self.note(queue.clone()), send).await?;

        if clears_queue {
            queue.extend(self.queue().await.unwrap_or_default());
            queue.sort();
            queue.dedup();
            stopped.queued_messages_cancelled =
                self.cancel_all(&queue).await.iter().flatten().count();
            stopped.queued_messages_kept = queue.len() - stopped.queued_messages_cancelled;
        }
        Ok(())
    }

    /// An earlier attempt's stop arrived. Whatever was queued since is not this request's to cancel.
    async fn finish_clearing(&self, earlier: &Entry, stopped: &mut Stopped) -> Result<()> {
        for outcome in self.cancel_all(&Note::of(earlier)?.messages).await {
            match outcome {
                Ok(()) => stopped.queued_messages_cancelled += 1,
                Err(error) if is_gone(&error) => {}
                Err(error) => return Err(error),
            }
        }
        stopped.queued_messages_kept = self.queue().await?.len();
        Ok(())
    }

    /// Cancelling twice does no harm, but a message that has left the queue may have run.
    async fn settle_withdrawal(
        &self,
        request: &RequestId,
        note: &Note,
    ) -> Result<Settled<Stopped>> {
        let room = &self.room;
        let subject = match room.server.core.journal.find(Some(room.server.name()), request).await?
        {
            Some(entry) => room.track(&entry).await.map(|(_, subject)| subject),
            None => None,
        };
        let opened = room.open_fresh(&self.order.thread_id).await?;
        let (_, finding) = opened.followed.find(&*room.transport, subject).await?;
        let queue = self.queue().await?;
        Ok(match finding.standing.state {
            _ if note.messages.iter().any(|message| queue.contains(message)) => Settled::SafeToRepeat,
            State::Cancelled => {
                let stopped = self.stopped(opened.github_repo, queue.len());
                Settled::Happened(Stopped { queued_messages_cancelled: 1, ..stopped }.with_note(&self.order.scope))
            }
            state if state.is_final() => Settled::NeverHappened,
            _ => Settled::Unknown(
                "The message has left the queue, which does not prove that it was cancelled. thread_wait shows if it runs.".into(),
            ),
        })
    }

    async fn withdraw(
        &self,
        attempt: &Attempt,
        request: &RequestId,
        stopped: &mut Stopped,
    ) -> Result<()> {
        let (room, thread_id) = (&self.room, &self.order.thread_id);
        let (core, server) = (room.server.core, room.server.name());
        stopped.count(core.writes.withdraw(server, TELL, thread_id, Some(request)));
        if !stopped.tells_withdrawn.is_empty() {
            return attempt.prepare(async { Ok(()) }).await;
        }
        let entry = core.journal.find(Some(server), request).await?;
        let entry =
            entry.filter(|entry| entry.tool == TELL && entry.target.as_deref() == Some(thread_id));
        let entry = entry.ok_or_else(|| {
            Error::invalid("cancel_request", "is not the request_id of a tell to this thread")
        })?;
        if !room.is_http() {
            return Err(unsupported("cancel a queued message"));
        }

        let not_queued = || {
            Error::new(
                Code::NotQueued,
                "That message is not waiting in the queue, so nothing was cancelled.",
            )
        };
        let (_, subject) = room.track(&entry).await.ok_or_else(not_queued)?;
        let opened = room.open(thread_id).await?;
        let (id, state) = {
            let picture = opened.followed.picture();
            let ids = subject.message.aliases(&picture.history.tags).ids;
            let mut queue = picture.situation.iter().flat_map(|situation| &situation.queue);
            (
                queue.find(|queued| ids.contains(&queued.id)).map(|queued| queued.id.clone()),
                picture.judge(&subject).standing.state,
            )
        };
        match id {
            Some(id) => attempt.send(self.note(vec![id.clone()]), self.cancel(&id)).await?,
            None if state == State::Cancelled => return attempt.prepare(async { Ok(()) }).await,
            None => return Err(not_queued().with("state", state)),
        }
        stopped.queued_messages_cancelled = 1;
        stopped.queued_messages_kept = stopped.queued_messages_kept.saturating_sub(1);
        Ok(())
    }

    async fn queue(&self) -> Result<Vec<String>> {
        let queue = self.room.transport.queue(&self.order.thread_id).await?;
        Ok(queue.into_iter().map(|queued| queued.id).collect())
    }

    async fn cancel_all(&self, messages: &[String]) -> Vec<Result<()>> {
        join_all(messages.iter().map(|message| self.cancel(message))).await
    }

    fn note(&self, messages: Vec<String>) -> Note {
        Note { transport: self.room.transport.kind(), sent_at: clock::now(), messages }
    }

    async fn cancel(&self, message: &str) -> Result<()> {
        let (room, thread_id) = (&self.room, &self.order.thread_id);
        room.transport.cancel_queued(thread_id, message).await?;
        room.server.follow(thread_id, true).note_cancelled(message).await;
        Ok(())
    }

    fn stopped(&self, github_repo: Option<GithubRepo>, queued: usize) -> Stopped {
        let thread_id = self.order.thread_id.clone();
        Stopped {
            result: json!({ "threadId": thread_id, "ok": true }),
            thread_id,
            github_repo,
            queued_messages_kept: queued,
            queued_messages_cancelled: 0,
            tells_withdrawn: Vec::new(),
            tells_in_flight: Vec::new(),
            note: String::new(),
        }
    }
}

impl Note {
    fn of(entry: &Entry) -> Result<Self> {
        Self::deserialize(&entry.note).map_err(|why| Error::new(core::Code::OperationFailed, why))
    }
}

impl Stopped {
    fn count(&mut self, Withdrawal { withdrawn, in_flight }: Withdrawal) {
        (self.tells_withdrawn, self.tells_in_flight) = (withdrawn, in_flight);
    }

    fn with_note(mut self, scope: &Scope) -> Self {
        let is_stop = !matches!(scope, Scope::Request(_));
        let sentences = [
            (is_stop, "The stop was accepted; the turn may take a moment to end."),
            (!is_stop, "The message was withdrawn, and the turn goes on."),
            (
                is_stop && self.queued_messages_kept > 0,
                "The queued messages will run after the next thread_tell; clear_queue cancels them.",
            ),
            (
                !self.tells_in_flight.is_empty(),
                "A tell was still in flight, and may set the thread running again.",
            ),
        ];
        let said: Vec<&str> = sentences
            .into_iter()
            .filter_map(|(holds, sentence)| holds.then_some(sentence))
            .collect();
        self.note = said.join(" ");
        self
    }
}

impl Render for Stopped {
    fn view(&self) -> View {
        let messages = |count: usize| (count > 0).then(|| view::count(count, "message"));
        View::new()
            .line(words![view::name(&self.thread_id), ": ", view::prose(&self.note)])
            .field_if("Kept", messages(self.queued_messages_kept))
            .field_if(
                "Cancelled",
                messages(self.queued_messages_cancelled + self.tells_withdrawn.len()),
            )
    }
}
