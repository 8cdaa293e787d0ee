//! `thread_card`: one thread or task at a glance.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backends::cloudroom::Room;
use crate::backends::cloudroom::message::Message;
use crate::backends::cloudroom::mirror::Followed;
use crate::backends::cloudroom::mirror::git_snapshot::Sighting;
use crate::backends::cloudroom::mirror::history::{Mark, Origin, What};
use crate::backends::cloudroom::model::{Event, Shown};
use crate::backends::cloudroom::names::{GithubRepo, ThreadId};
use crate::core::clock::Millis;
use crate::core::journal::RequestId;
use crate::core::view::{self, Line, Render, Tone, View, inert};
use crate::core::{Call, Code, Error, Result};
use crate::jobs::{Jobs, Standing, State};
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
    of: Subject,
    title: Option<String>,
    completion_verified: bool,
    #[serde(flatten)]
    standing: Standing,
    updated_at: Option<Millis>,
    answer: Option<Arc<str>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Subject {
    Thread(Box<Thread>),
    Task { task_id: String },
}

#[derive(Serialize)]
struct Thread {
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
    work: Option<Sighting>,
    /// The last few that have left the queue, oldest first.
    messages: Vec<Sent>,
}

#[derive(Serialize)]
struct Sent {
    request_id: Option<RequestId>,
    state: State,
    sent_at: Millis,
    duration_ms: Option<i64>,
    prompt: String,
}

pub async fn card(room: Arc<Room>, call: Call, Input { id }: Input) -> Result<Card> {
    match call.caller.jobs().into_iter().find(|jobs| jobs.owns(&id)) {
        Some(jobs) => of_task(jobs, id).await,
        None => of_thread(&room, id.parse().map_err(|rule| Error::invalid("id", rule))?).await,
    }
}

async fn of_task(jobs: &dyn Jobs, task_id: String) -> Result<Card> {
    let job = jobs.watch(&task_id).await?.borrow().clone();
    Ok(Card {
        answer: jobs.answer(&task_id).await?.map(Arc::from),
        of: Subject::Task { task_id },
        title: job.title,
        completion_verified: job.standing.state == State::Completed,
        standing: job.standing,
        updated_at: Some(job.updated_at),
    })
}

async fn of_thread(room: &Room, thread_id: ThreadId) -> Result<Card> {
    let mut opened = room.open(&thread_id).await?;
    let (followed, transport) = (opened.followed.clone(), &*room.transport);
    let (newest, finding) = opened.find(transport, None).await?;
    opened.require_known(&finding)?;
    let answer = opened.answer(transport, finding.answer).await?;
    let messages = opened.read(transport, latest_messages(room, &followed)).await?;
    let stale_reason = opened.stale_reason();
    let situation = followed.picture().situation.clone();
    let situation = situation
        .ok_or_else(|| Error::new(Code::OperationFailed, "The thread could not be read."))?;
    let Shown { thread, cloud } = situation.shown;
    let details = Thread {
        thread_id,
        request_id: newest.and_then(|newest| newest.request_id),
        stale: stale_reason.is_some(),
        stale_reason,
        as_of: situation.as_of,
        archived: thread.is_archived(),
        github_repo: opened.home.github_repo,
        provider: thread.provider_id.clone(),
        model: cloud.model,
        reasoning_level: cloud.reasoning,
        queued_message_count: situation.queue.len(),
        work: room.finished_work(&followed, finding.standing.state).await,
        messages: messages.unwrap_or_default(),
    };
    Ok(Card {
        of: Subject::Thread(Box::new(details)),
        title: thread.title().map(str::to_owned),
        completion_verified: finding.standing.state == State::Completed,
        standing: finding.standing,
        updated_at: thread.updated_at,
        answer,
    })
}

async fn latest_messages(room: &Room, followed: &Followed) -> Result<Vec<Sent>> {
    let request = |mark: &Mark| match &mark.what {
        What::Requested { creq, origin: Origin::Sender, .. } => {
            Some((mark.row.seq, mark.at, creq.clone()))
        }
        _ => None,
    };
    let newest_first: Vec<_> =
        followed.picture().history.marks.iter().rev().filter_map(request).take(MESSAGES).collect();
    let mut messages = Vec::new();
    for (seq, sent_at, creq) in newest_first.into_iter().rev() {
        let (events, _) =
            followed.events(&*room.transport, seq.saturating_sub(1).into(), 1).await?;
        let prompt = events.first().and_then(Event::prompt).unwrap_or_default();
        let picture = followed.picture();
        let subject = picture.subject(Message::Requested(creq));
        let Standing { state, duration_ms, .. } = picture.judge(&subject).standing;
        let prompt = inert::excerpt(&prompt, PROMPT_CHARS).into();
        messages.push(Sent { request_id: subject.request_id, state, sent_at, duration_ms, prompt });
    }
    Ok(messages)
}

impl Render for Card {
    fn view(&self) -> View {
        let (label, id) = match &self.of {
            Subject::Thread(thread) => ("Thread", &*thread.thread_id),
            Subject::Task { task_id } => ("Task", &**task_id),
        };
        let view = View::new()
            .heading(self.title.as_deref().map_or("Untitled".into(), view::text))
            .field(label, view::name(id))
            .field("State", self.standing.state.span());
        let view =
            self.standing.describe(view).field_if("Updated", self.updated_at.map(view::time));
        let view = match &self.of {
            Subject::Thread(thread) => thread.describe(view),
            Subject::Task { .. } => view,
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

impl Thread {
    fn describe(&self, view: View) -> View {
        let agent = [&self.provider, &self.model, &self.reasoning_level];
        let agent: Vec<&str> = agent.into_iter().filter_map(Option::as_deref).collect();
        let queued = self.queued_message_count;
        let stale = words![
            view::toned(Tone::Attention, "Cloudroom is not answering."),
            " This is as of ",
            view::time(self.as_of),
            "."
        ];
        let row = |sent: &Sent| {
            let took = sent.duration_ms.map_or("-".into(), view::duration);
            [view::age(sent.sent_at), sent.state.span(), took, view::text(&sent.prompt)]
                .map(Line::from)
        };
        let view = view
            .field_if("Queued", (queued > 0).then(|| view::count(queued, "message")))
            .field_if("Archived", self.archived.then_some("yes"))
            .field("Repository", self.github_repo.as_deref().map_or("-".into(), view::name))
            .field_if("Agent", (!agent.is_empty()).then(|| view::prose(&agent.join(", "))))
            .field_if("Request", self.request_id.as_deref().map(view::name));
        self.work
            .iter()
            .fold(view, |view, work| work.describe(view))
            .field_if("Stale", self.stale_reason.as_deref().map(view::prose))
            .line_if(self.stale.then_some(stale))
            .table(["Age", "State", "Took", "Message"], self.messages.iter().map(row))
    }
}
