//! `thread_get`: a thread's state, its latest output and a page of its events.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::backends::cloudroom::history::LifecycleKind;
use crate::backends::cloudroom::mirror::MessageRef;
use crate::backends::cloudroom::model::{
    Clipped, ClippedOutput, Event, Output, Status, ThreadDetails, WholeThread,
};
use crate::backends::cloudroom::names::{GithubRepo, ThreadId};
use crate::backends::cloudroom::{CloudroomSession, ThreadHandle};
use crate::core::blocking::blocking_if_large;
use crate::core::clock::Millis;
use crate::core::journal::RequestId;
use crate::core::view::{self, Render, View};
use crate::core::{Call, Code, Error, Result};
use crate::jobs::{OpenWork, State, is_zero};
use crate::words;

pub const ABOUT: &str = "Read a Cloud thread: its state, latest output and a page of raw events. The output may be \
    an earlier turn's; thread_wait gives a job's own answer.";

const EVENT_DATA_CHARS: usize = 4000;
const PAGE_DATA_CHARS: usize = 24_000;

/// How long a first read searches a long turn for the message that began it.
const LOOK_BACK: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    thread_id: ThreadId,
    /// The spawn or tell whose state to report. Default: the newest message.
    request_id: Option<RequestId>,
    /// The next_after_seq of the last read.
    #[schemars(range(max = 9_007_199_254_740_991_u64))]
    after_seq: Option<u64>,
    /// Default 20.
    #[schemars(range(min = 1, max = 100))]
    event_limit: Option<usize>,
}

#[derive(Serialize)]
pub struct GetOutput {
    thread_id: ThreadId,
    request_id: Option<RequestId>,
    state: State,
    completion_verified: bool,
    /// Why it failed, or what holds it up.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    waiting_on: Vec<OpenWork>,
    next_after_seq: u64,
    possibly_more_events: bool,
    history_rewritten: bool,
    snapshot_changed: bool,
    stale: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stale_reason: Option<String>,
    #[serde(skip_serializing_if = "is_zero")]
    skipped_events: usize,
    as_of: Millis,
    github_repo: Option<GithubRepo>,
    queued_message_count: Option<usize>,
    execution: Option<Value>,
    note: &'static str,
    output_error: Clipped,
    last_error: Clipped,
    latest_available_output: Clipped,
    thread: WholeThread,
    events: Vec<ShownEvent>,
}

#[derive(Serialize)]
struct ShownEvent {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    seq: u32,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    created_at: Option<Millis>,
    request_id: Option<String>,
    data: Value,
    data_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    data_preview: Option<String>,
}

pub async fn get(session: Arc<CloudroomSession>, call: Call, input: Input) -> Result<GetOutput> {
    let Input { thread_id, request_id, after_seq, event_limit } = input;
    let (after_seq, limit) = (after_seq.unwrap_or(0), event_limit.unwrap_or(20));
    let message_ref = match &request_id {
        Some(id) => Some(message_ref(&session, &thread_id, id).await),
        None => None,
    };
    // The allowlist comes first, so that a request id tells nothing of a thread that is not allowed.
    let mut handle = session.open(&thread_id).await?;
    let (tracked, transport) = (handle.tracked.clone(), &*session.transport);
    let (message_ref, assessment) = match message_ref.transpose()? {
        Some(message_ref) => handle.find(transport, Some(message_ref)).await?,
        None => match timeout(LOOK_BACK, handle.find(transport, None)).await {
            Ok(Ok(found)) => found,
            _ => tracked.last_known(None),
        },
    };
    handle.require_known(&assessment)?;
    let (snapshot, rewinds) = {
        let thread_state = tracked.thread_state();
        (thread_state.snapshot.clone(), thread_state.history.rewinds.clone())
    };
    let snapshot = snapshot
        .ok_or_else(|| Error::new(Code::OperationFailed, "The thread could not be read."))?;

    let restart = session.cursors.overtaken(&thread_id, &rewinds, after_seq);
    let mut start = restart.unwrap_or(after_seq);
    if handle.outage.is_some() {
        start = start.max(tracked.cached_floor().await.into());
    }
    let output = output(&session, &mut handle).await?;
    let page = handle.read(transport, tracked.events(transport, start, limit)).await?;
    let (events, possibly_more_events) = page.unwrap_or((Vec::new(), true));
    let next_after_seq = events.last().map_or(start, |last| last.seq.into());
    session.cursors.give(&thread_id, &rewinds, next_after_seq);

    let ThreadDetails { thread, cloud } = snapshot.details;
    let mut snapshot_changed = false;
    if handle.outage.is_none()
        && !tracked.is_fresh()
        && let Some(now) = handle.read(transport, session.show(&thread_id)).await?
    {
        snapshot_changed =
            (now.thread.updated_at, now.thread.status) != (thread.updated_at, thread.status);
    }
    let stale_reason = handle.stale_reason();
    let mut last_error = cloud.error.as_deref();
    if last_error.is_none() && thread.status == Status::Error {
        last_error = output.error.text.as_deref();
    }
    let data_chars = EVENT_DATA_CHARS.min(PAGE_DATA_CHARS / limit);
    let events: Vec<ShownEvent> = blocking_if_large(Event::bytes_of(&events), move || {
        Ok(events.into_iter().map(|event| ShownEvent::new(event, data_chars)).collect())
    })
    .await?;
    let request_id = message_ref.and_then(|message_ref| message_ref.request_id);
    session
        .note_ending_shown(&call, Some(&thread_id), request_id.as_ref(), assessment.status.state)
        .await;
    let is_completion_verified = assessment.status.is_completion_verified();
    let skipped_events = tracked.thread_state().history.skipped_events();
    Ok(GetOutput {
        thread_id,
        request_id,
        state: assessment.status.state,
        completion_verified: is_completion_verified,
        reason: assessment.status.error,
        waiting_on: assessment.status.waiting_on,
        next_after_seq,
        possibly_more_events,
        history_rewritten: restart.is_some(),
        snapshot_changed,
        stale: stale_reason.is_some(),
        stale_reason,
        skipped_events,
        as_of: snapshot.as_of,
        github_repo: handle.home.github_repo.clone(),
        queued_message_count: thread.queued_message_count,
        execution: cloud
            .model
            .as_ref()
            .map(|model| json!({ "model": model, "reasoningLevel": cloud.reasoning })),
        note: match restart {
            Some(_) => {
                "A rewind deleted events that you had read. These start where the history now differs."
            }
            None => "latest_available_output may belong to an earlier turn.",
        },
        output_error: output.error.clone(),
        last_error: Clipped::error(last_error),
        latest_available_output: output.output.clone(),
        thread,
        events,
    })
}

async fn message_ref(
    session: &CloudroomSession,
    thread: &ThreadId,
    request: &RequestId,
) -> Result<MessageRef> {
    let entry = session.server.core.journal.find(Some(session.server.name()), request).await?;
    let tracked = match entry.filter(|entry| entry.target.as_deref() == Some(thread)) {
        Some(entry) => session.track(&entry).await,
        None => None,
    };
    let unknown = || {
        Error::invalid(
            "request_id",
            "is not the id of a spawn or tell that roomd sent to this thread",
        )
    };
    tracked.map(|(_, message_ref)| message_ref).ok_or_else(unknown)
}

/// With Cloudroom down, the newest cached answer stands in.
async fn output(
    session: &CloudroomSession,
    handle: &mut ThreadHandle,
) -> Result<Arc<ClippedOutput>> {
    let (tracked, transport) = (handle.tracked.clone(), &*session.transport);
    if handle.outage.is_none()
        && let Some(output) = handle.read(transport, tracked.output(transport)).await?
    {
        return Ok(output);
    }
    let newest = tracked
        .thread_state()
        .history
        .lifecycle
        .iter()
        .rfind(|event| event.what == LifecycleKind::Answered)
        .map(|event| event.row.seq);
    let answer = handle.answer(transport, newest).await?;
    let output = Output { output: answer.as_deref().map(str::to_owned), error: None };
    Ok(Arc::new(output.clipped().await?))
}

impl ShownEvent {
    fn new(Event { id, seq, kind, created_at, data, .. }: Event, limit: usize) -> Self {
        let request_id = data["requestId"].as_str().map(str::to_owned);
        let json = data.to_string();
        let mut data_preview = None;
        if json.len() > limit {
            let clipped = Clipped::new(Some(&json), limit);
            if clipped.truncated {
                data_preview = clipped.text;
            }
        }
        let data_truncated = data_preview.is_some();
        let data = if data_truncated { Value::Null } else { data };
        Self { id, seq, kind, created_at, request_id, data, data_truncated, data_preview }
    }
}

impl Render for GetOutput {
    fn view(&self) -> View {
        let event = |event: &ShownEvent| {
            [
                view::number(event.seq).into(),
                view::name(event.kind.as_deref().unwrap_or_default()).into(),
            ]
        };
        let view = View::new()
            .heading(words![view::name(&self.thread_id), " ", view::state(self.state)])
            .field_if("Stale, as of", self.stale.then(|| view::time(self.as_of)))
            .field_if("Error", self.last_error.text.as_deref().map(view::prose))
            .table(["Seq", "Event"], self.events.iter().map(event));
        match &self.latest_available_output.text {
            Some(output) => view.line("Latest output:").fence(output),
            None => view,
        }
    }
}
