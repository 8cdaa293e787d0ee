//! `thread_card`: one thread or task at a glance.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::account::CreditsUsed;
use crate::backends::cloudroom::history::{LifecycleEvent, LifecycleKind, Origin};
use crate::backends::cloudroom::message::Message;
use crate::backends::cloudroom::mirror::TrackedThread;
use crate::backends::cloudroom::model::{Event, ThreadDetails};
use crate::backends::cloudroom::names::{GithubRepo, ThreadId};
use crate::backends::pi::board::Board;
use crate::core::clock::Millis;
use crate::core::journal::RequestId;
use crate::core::view::{self, Line, Render, Tone, View, inert};
use crate::core::{Call, Code, Error, Result};
use crate::jobs::git::GitSnapshot;
use crate::jobs::{JobId, JobStatus, State, TaskId};
use crate::words;

pub const ABOUT: &str = "Show a thread or a task: its state, latest messages and answer.";

const MESSAGES: usize = 5;
const PROMPT_CHARS: usize = 160;

/// How much of the answer the view shows. The data holds all of it.
const ANSWER_LINES: usize = 20;
const ANSWER_BYTES: usize = 2000;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// A thread id or a task id.
    id: String,
}

#[derive(Serialize)]
pub struct Card {
    #[serde(flatten)]
    of: CardSubject,
    title: Option<String>,
    completion_verified: bool,
    #[serde(flatten)]
    status: JobStatus,
    updated_at: Option<Millis>,
    answer: Option<Arc<str>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum CardSubject {
    Thread(Box<ThreadCard>),
    Task { task_id: TaskId },
}

#[derive(Serialize)]
struct ThreadCard {
    thread_id: ThreadId,
    /// Of the newest message, if roomd sent it.
    request_id: Option<RequestId>,
    stale: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stale_reason: Option<String>,
    as_of: Millis,
    archived: bool,
    github_repo: Option<GithubRepo>,
    provider: Option<String>,
    model: Option<String>,
    reasoning_level: Option<String>,
    queued_message_count: usize,
    /// As its last turn left it.
    work: Option<GitSnapshot>,
    /// What the thread has cost, if Cloudroom says.
    credits: Option<CreditsUsed>,
    /// The last few that have left the queue, oldest first.
    messages: Vec<RecentMessage>,
}

#[derive(Serialize)]
struct RecentMessage {
    request_id: Option<RequestId>,
    state: State,
    sent_at: Millis,
    duration_ms: Option<i64>,
    prompt: String,
}

pub async fn card(session: Arc<CloudroomSession>, _: Call, Input { id }: Input) -> Result<Card> {
    match id.parse()? {
        JobId::Thread(id) => of_thread(&session, id).await,
        JobId::Task(id) => of_task(Board::of(session.server.core), id).await,
        JobId::Request(_) => Err(Error::invalid("id", "must be a thread id or a task id")),
    }
}

async fn of_task(board: &Board, task_id: TaskId) -> Result<Card> {
    let task = board.follow(&task_id).await?;
    let task = task.borrow();
    let status = task.summary.status();
    Ok(Card {
        of: CardSubject::Task { task_id },
        title: task.summary.label.clone(),
        completion_verified: status.is_completion_verified(),
        status,
        updated_at: Some(task.summary.updated_at),
        answer: task.answer().map(Arc::from),
    })
}

async fn of_thread(session: &CloudroomSession, thread_id: ThreadId) -> Result<Card> {
    let mut handle = session.open(&thread_id).await?;
    let (tracked, transport) = (handle.tracked.clone(), &*session.transport);
    let (newest, assessment) = handle.find(transport, None).await?;
    handle.require_known(&assessment)?;
    let answer = handle.answer(transport, assessment.answer).await?;
    let messages = handle.read(transport, latest_messages(session, &tracked)).await?;
    let stale_reason = handle.stale_reason();
    let snapshot = tracked.thread_state().snapshot.clone();
    let snapshot = snapshot
        .ok_or_else(|| Error::new(Code::OperationFailed, "The thread could not be read."))?;
    let ThreadDetails { thread, cloud } = snapshot.details;
    let credits = async {
        if handle.outage.is_none() { session.credits_used(&thread_id).await } else { None }
    };
    let (work, credits) =
        tokio::join!(session.finished_work(&tracked, assessment.status.state), credits);
    let thread_card = ThreadCard {
        thread_id,
        request_id: newest.and_then(|newest| newest.request_id),
        stale: stale_reason.is_some(),
        stale_reason,
        as_of: snapshot.as_of,
        archived: thread.is_archived(),
        github_repo: handle.home.github_repo,
        provider: thread.provider_id.clone(),
        model: cloud.model,
        reasoning_level: cloud.reasoning,
        queued_message_count: snapshot.queue.len(),
        work,
        credits,
        messages: messages.unwrap_or_default(),
    };
    Ok(Card {
        of: CardSubject::Thread(Box::new(thread_card)),
        title: thread.title().map(str::to_owned),
        completion_verified: assessment.status.is_completion_verified(),
        status: assessment.status,
        updated_at: thread.updated_at,
        answer,
    })
}

async fn latest_messages(
    session: &CloudroomSession,
    tracked: &TrackedThread,
) -> Result<Vec<RecentMessage>> {
    let request = |event: &LifecycleEvent| match &event.what {
        LifecycleKind::Requested { creq, origin: Origin::Sender, .. } => {
            Some((event.row.seq, event.at, creq.clone()))
        }
        _ => None,
    };
    let newest_first: Vec<_> = tracked
        .thread_state()
        .history
        .lifecycle
        .iter()
        .rev()
        .filter_map(request)
        .take(MESSAGES)
        .collect();
    let mut messages = Vec::new();
    for (seq, sent_at, creq) in newest_first.into_iter().rev() {
        let (events, _) =
            tracked.events(&*session.transport, seq.saturating_sub(1).into(), 1).await?;
        let prompt = events.first().and_then(Event::prompt).unwrap_or_default();
        let thread_state = tracked.thread_state();
        let message_ref = thread_state.message_ref(Message::Requested(creq));
        let JobStatus { state, duration_ms, .. } = thread_state.judge(&message_ref).status;
        let prompt = inert::excerpt(&prompt, PROMPT_CHARS).into();
        messages.push(RecentMessage {
            request_id: message_ref.request_id,
            state,
            sent_at,
            duration_ms,
            prompt,
        });
    }
    Ok(messages)
}

impl Render for Card {
    fn view(&self) -> View {
        let (label, id) = match &self.of {
            CardSubject::Thread(thread) => ("Thread", &*thread.thread_id),
            CardSubject::Task { task_id } => ("Task", &**task_id),
        };
        let view = View::new()
            .heading(self.title.as_deref().map_or("Untitled".into(), view::text))
            .field(label, view::name(id))
            .field("State", view::state(self.status.state));
        let view = self.status.describe(view).field_if("Updated", self.updated_at.map(view::time));
        let view = match &self.of {
            CardSubject::Thread(thread) => thread.describe(view),
            CardSubject::Task { .. } => view,
        };
        let Some(answer) = &self.answer else { return view };

        let label = if self.completion_verified { "Answer:" } else { "Its last words so far:" };
        let start = &answer[..answer.floor_char_boundary(ANSWER_BYTES)];
        let start: String = start.split_inclusive('\n').take(ANSWER_LINES).collect();
        let rest = (start.len() < answer.len())
            .then(|| words!["For the rest: ", view::name(&format!("roomd logs {id}"))]);
        view.line(label).fence(&start).line_if(rest)
    }
}

impl ThreadCard {
    fn describe(&self, mut view: View) -> View {
        let agent = [&self.provider, &self.model, &self.reasoning_level];
        let agent: Vec<&str> = agent.into_iter().filter_map(Option::as_deref).collect();
        let queued = self.queued_message_count;
        let stale = words![
            view::toned(Tone::Attention, "Cloudroom is not answering."),
            " This is as of ",
            view::time(self.as_of),
            "."
        ];
        let row = |sent: &RecentMessage| {
            let took = sent.duration_ms.map_or("-".into(), view::duration);
            [view::age(sent.sent_at), view::state(sent.state), took, view::text(&sent.prompt)]
                .map(Line::from)
        };
        if queued > 0 {
            view = view.field("Queued", view::count(queued, "message"));
        }
        if self.archived {
            view = view.field("Archived", "yes");
        }
        view = view.field("Repository", self.github_repo.as_deref().map_or("-".into(), view::name));
        if !agent.is_empty() {
            view = view.field("Agent", view::prose(&agent.join(", ")));
        }
        if let Some(CreditsUsed { used, partial }) = self.credits {
            view = view.field(
                "Credits",
                words![if partial { "at least " } else { "" }, view::number(used)],
            );
        }
        view = view.field_if("Request", self.request_id.as_deref().map(view::name));
        if let Some(work) = &self.work {
            view = work.describe(view);
        }
        if let Some(reason) = &self.stale_reason {
            view = view.field("Stale", view::prose(reason)).line(stale);
        }
        view.table(["Age", "State", "Took", "Message"], self.messages.iter().map(row))
    }
}
