//! `job_explain` and `job_trace`: why a Cloud job has its state, and the events to report if that
//! state is wrong.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backends::cloudroom::message::Message;
use crate::backends::cloudroom::mirror::{MessageRef, TrackedThread};
use crate::backends::cloudroom::model::Event;
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::{CloudroomSession, ThreadHandle, trace};
use crate::core::view::{self, Render, View};
use crate::core::{Call, Code, Error, Result};
use crate::jobs::{JobId, State};
use crate::words;

pub const ABOUT_EXPLAIN: &str = "Say which events, flags and timers decided a Cloud job's state.";
pub const ABOUT_TRACE: &str =
    "Give a Cloud job's events and state for a bug report, without any text, name or path.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// The request id of a spawn or a tell, or a thread id for that thread's newest job.
    id: String,
}

#[derive(Serialize)]
pub struct Explained {
    state: State,
    reason: Option<String>,
    stale_reason: Option<String>,
    /// In the order in which they were taken.
    steps: Vec<String>,
}

#[derive(Serialize)]
pub struct Trace(Value);

pub async fn explain(session: Arc<CloudroomSession>, _: Call, input: Input) -> Result<Explained> {
    let (mut handle, message_ref) = open(&session, &input.id).await?;
    let (message_ref, found) = handle.find(&*session.transport, message_ref).await?;
    handle.require_known(&found)?;
    let (assessment, steps) = match message_ref {
        Some(message_ref) => handle.tracked.thread_state().explain(&message_ref),
        None => {
            (found, vec!["The thread's newest message is in no event that has been read.".into()])
        }
    };
    let (state, reason) = (assessment.status.state, assessment.status.error);
    Ok(Explained { state, reason, stale_reason: handle.stale_reason(), steps })
}

pub async fn trace(session: Arc<CloudroomSession>, _: Call, input: Input) -> Result<Trace> {
    let (handle, message_ref) = open(&session, &input.id).await?;
    let (tracked, transport) = (&handle.tracked, &*session.transport);
    tracked.read_whole(transport).await?;

    // The state is taken only once the events have caught up with it, so that the two agree.
    let mut events = Vec::new();
    loop {
        let head = tracked.thread_state().history.extent.head.seq;
        read_more(tracked, transport, &mut events).await?;
        if tracked.thread_state().history.extent.head.seq == head {
            events.retain(|event| event.seq <= head);
            break;
        }
    }

    let (message_ref, assessment) = tracked.cached_assessment(message_ref);
    let message = message_ref.map_or(Message::Untraceable, |known| known.message);
    let (newest, _) = tracked.cached_assessment(None);
    let thread_state = tracked.thread_state();
    let Some(snapshot) = &thread_state.snapshot else {
        return Err(Error::new(Code::OperationFailed, "The thread could not be read."));
    };
    Ok(Trace(trace::build(&trace::Source {
        snapshot,
        history: &thread_state.history,
        events: &events,
        message: &message,
        assessment: &assessment,
        elapsed: thread_state.elapsed(),
        has_later_job: newest.is_some_and(|newest| newest.message != message),
    })))
}

/// Appends the events that follow those in `events`.
async fn read_more(
    tracked: &TrackedThread,
    transport: &dyn Transport,
    events: &mut Vec<Event>,
) -> Result<()> {
    loop {
        let after = events.last().map_or(0, |event| event.seq);
        let (page, has_more) =
            tracked.events(transport, after.into(), transport.events_per_page()).await?;
        let is_done = page.is_empty() || !has_more;
        events.extend(page);
        if is_done {
            return Ok(());
        }
    }
}

/// The job's thread and, for a request id, its message.
async fn open(session: &CloudroomSession, id: &str) -> Result<(ThreadHandle, Option<MessageRef>)> {
    let request = match id.parse()? {
        JobId::Request(request) => request,
        JobId::Thread(thread) => return Ok((session.open(&thread).await?, None)),
        JobId::Task(_) => {
            let message = "A local task takes its state from Pi, not from Cloudroom's events.";
            return Err(Error::new(Code::InvalidInput, message));
        }
    };
    let server = session.server;
    if let Some(entry) = server.core.journal.find(Some(server.name()), &request).await?
        && let Some((thread, message_ref)) = session.track(&entry).await
    {
        return Ok((session.open(&thread).await?, Some(message_ref)));
    }
    Err(Error::new(
        Code::UnknownId,
        "No spawn or tell is known to have reached a thread under this request id.",
    ))
}

impl Render for Explained {
    fn view(&self) -> View {
        View::new()
            .heading(words!["Why it is ", view::state(self.state)])
            .list(self.steps.iter().map(|step| view::prose(step)))
            .field_if("Reason", self.reason.as_deref().map(view::prose))
            .field_if("Stale", self.stale_reason.as_deref().map(view::prose))
    }
}

impl Render for Trace {
    fn view(&self) -> View {
        View::new().line("A trace is a JSON file. Print it with `roomd trace`.")
    }
}
