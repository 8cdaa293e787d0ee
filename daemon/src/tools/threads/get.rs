//! `thread_get`: a thread's state, its latest output and a page of its events.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::backends::cloudroom::mirror::Subject;
use crate::backends::cloudroom::mirror::history::What;
use crate::backends::cloudroom::model::{
    Clipped, ClippedOutput, Event, Output, Shown, Status, WholeThread,
};
use crate::backends::cloudroom::names::{GithubRepo, ThreadId};
use crate::backends::cloudroom::{Opened, Room};
use crate::core::clock::Millis;
use crate::core::journal::RequestId;
use crate::core::view::{self, Render, View};
use crate::core::{Call, Code, Error, Result};
use crate::jobs::{OpenWork, State, is_zero};
use crate::words;

pub const ABOUT: &str = "Read a Cloud thread: its state, latest output and a page of raw events. The output may be \
    an earlier turn's; only completion_verified shows that a request finished.";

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
pub struct Got {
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

pub async fn get(room: Arc<Room>, call: Call, input: Input) -> Result<Got> {
    let Input { thread_id, request_id, after_seq, event_limit } = input;
    let (after_seq, limit) = (after_seq.unwrap_or(0), event_limit.unwrap_or(20));
    let subject = match &request_id {
        Some(id) => Some(subject(&room, &thread_id, id).await),
        None => None,
    };
    // The allowlist comes first, so that a request id tells nothing of a thread that is not allowed.
    let mut opened = room.open(&thread_id).await?;
    let (followed, transport) = (opened.followed.clone(), &*room.transport);
    let (subject, finding) = match subject.transpose()? {
        Some(subject) => opened.find(transport, Some(subject)).await?,
        None => match timeout(LOOK_BACK, opened.find(transport, None)).await {
            Ok(Ok(found)) => found,
            _ => followed.last_known(None),
        },
    };
    opened.require_known(&finding)?;
    let (situation, rewinds) = {
        let picture = followed.picture();
        (picture.situation.clone(), picture.history.rewinds.clone())
    };
    let situation = situation
        .ok_or_else(|| Error::new(Code::OperationFailed, "The thread could not be read."))?;

    let restart = room.cursors.overtaken(&thread_id, &rewinds, after_seq);
    let mut start = restart.unwrap_or(after_seq);
    if opened.outage.is_some() {
        start = start.max(followed.picture().history.extent.floor.into());
    }
    let output = output(&room, &mut opened).await?;
    let page = opened.read(transport, followed.events(transport, start, limit)).await?;
    let (events, possibly_more_events) = page.unwrap_or((Vec::new(), true));
    let next_after_seq = events.last().map_or(start, |last| last.seq.into());
    room.cursors.give(&thread_id, &rewinds, next_after_seq);

    let Shown { thread, cloud } = situation.shown;
    let mut snapshot_changed = false;
    if opened.outage.is_none()
        && !followed.is_fresh()
        && let Some(now) = opened.read(transport, room.show(&thread_id)).await?
    {
        snapshot_changed =
            (now.thread.updated_at, now.thread.status) != (thread.updated_at, thread.status);
    }
    let stale_reason = opened.stale_reason();
    let last_error = cloud.error.as_deref().or(output
        .error
        .text
        .as_deref()
        .filter(|_| thread.status == Status::Error));
    let data_chars = EVENT_DATA_CHARS.min(PAGE_DATA_CHARS / limit);
    let request_id = subject.and_then(|subject| subject.request_id);
    room.note_shown(&call, Some(&thread_id), request_id.as_ref(), finding.standing.state).await;
    let skipped_events = followed.picture().history.skipped_events();
    Ok(Got {
        thread_id,
        request_id,
        state: finding.standing.state,
        completion_verified: finding.standing.state == State::Completed,
        reason: finding.standing.error,
        waiting_on: finding.standing.waiting_on,
        next_after_seq,
        possibly_more_events,
        history_rewritten: restart.is_some(),
        snapshot_changed,
        stale: stale_reason.is_some(),
        stale_reason,
        skipped_events,
        as_of: situation.as_of,
        github_repo: opened.home.github_repo.clone(),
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
        events: events.into_iter().map(|event| ShownEvent::new(event, data_chars)).collect(),
    })
}

async fn subject(room: &Room, thread: &ThreadId, request: &RequestId) -> Result<Subject> {
    let entry = room.server.core.journal.find(Some(room.server.name()), request).await?;
    let tracked = match entry.filter(|entry| entry.target.as_deref() == Some(thread)) {
        Some(entry) => room.track(&entry).await,
        None => None,
    };
    let unknown = || {
        Error::invalid(
            "request_id",
            "is not the id of a spawn or tell that roomd sent to this thread",
        )
    };
    tracked.map(|(_, subject)| subject).ok_or_else(unknown)
}

/// With Cloudroom down, the newest cached answer stands in.
async fn output(room: &Room, opened: &mut Opened) -> Result<Arc<ClippedOutput>> {
    let (followed, transport) = (opened.followed.clone(), &*room.transport);
    if opened.outage.is_none()
        && let Some(output) = opened.read(transport, followed.output(transport)).await?
    {
        return Ok(output);
    }
    let newest = followed
        .picture()
        .history
        .marks
        .iter()
        .rfind(|mark| mark.what == What::Answered)
        .map(|mark| mark.row.seq);
    let answer = opened.answer(transport, newest).await?;
    Ok(Arc::new(Output { output: answer.as_deref().map(str::to_owned), error: None }.into()))
}

impl ShownEvent {
    fn new(Event { id, seq, kind, created_at, data, .. }: Event, limit: usize) -> Self {
        let request_id = data["requestId"].as_str().map(str::to_owned);
        let json = data.to_string();
        let preview = (json.len() > limit)
            .then(|| Clipped::new(Some(&json), limit))
            .filter(|preview| preview.truncated);
        let (data_truncated, data_preview) =
            (preview.is_some(), preview.and_then(|preview| preview.text));
        let data = if data_truncated { Value::Null } else { data };
        Self { id, seq, kind, created_at, request_id, data, data_truncated, data_preview }
    }
}

impl Render for Got {
    fn view(&self) -> View {
        let event = |event: &ShownEvent| {
            [
                view::number(event.seq).into(),
                view::name(event.kind.as_deref().unwrap_or_default()).into(),
            ]
        };
        let view = View::new()
            .heading(words![view::name(&self.thread_id), " ", self.state.span()])
            .field_if("Stale, as of", self.stale.then(|| view::time(self.as_of)))
            .field_if("Error", self.last_error.text.as_deref().map(view::prose))
            .table(["Seq", "Event"], self.events.iter().map(event));
        self.latest_available_output
            .text
            .iter()
            .fold(view, |view, output| view.line("Latest output:").fence(output))
    }
}
