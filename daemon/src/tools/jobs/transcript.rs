//! `thread_transcript`: what was said and done in a thread or a task, a page at a time.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::transcript_entry::{Detail, TranscriptEntry};
use crate::backends::cloudroom::history::LifecycleKind;
use crate::backends::cloudroom::model::Event;
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::{CloudroomSession, ThreadHandle, is_thread_deleted};
use crate::backends::pi::board::Board;
use crate::backends::pi::task::Task;
use crate::core::blocking::blocking_if_large;
use crate::core::view::{self, Render, Tone, View};
use crate::core::{Call, Error, Result};
use crate::jobs::{JobId, TaskId};
use crate::tools::tasks::status::{Brief, trace_view};

pub const ABOUT: &str = "Read a page of the transcript of a thread or a task.";

/// The most that Cloudroom gives at once.
const PAGE_EVENTS: usize = 100;

/// How much a brief view shows of a tool's output, unless the tool failed.
const OUTPUT_BYTES: usize = 240;

/// A task's text grows without any change to its status.
const TASK_REFRESH: Duration = Duration::from_millis(500);

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// A thread id or a task id.
    id: String,
    /// The next_cursor of the page before.
    cursor: Option<u64>,
    /// Without a cursor, begin this many prompts before the end.
    #[schemars(range(min = 1))]
    last: Option<usize>,
    /// Wait until the thread has news, or the task has ended.
    #[serde(default)]
    follow: bool,
    /// With follow, the transcript ends when the newest job has ended or is held up.
    #[serde(default)]
    until_end: bool,
    /// Add reasoning, whole tool results and every other event.
    #[serde(default)]
    verbose: bool,
}

#[derive(Serialize, Deserialize)]
pub struct TranscriptPage {
    /// Null at the end. A thread that is being followed has none, except with `until_end`.
    pub next_cursor: Option<u64>,
    /// The cursor from which to read what is added later. A task has none.
    pub read_up_to: Option<u64>,
    pub stale: bool,
    pub entries: Vec<Value>,
    #[serde(skip)]
    view: View,
}

pub async fn transcript(
    session: Arc<CloudroomSession>,
    call: Call,
    input: Input,
) -> Result<TranscriptPage> {
    let id = match input.id.parse()? {
        JobId::Thread(id) => id,
        JobId::Task(id) => {
            return of_task(&call, Board::of(session.server.core), &id, input.follow).await;
        }
        JobId::Request(_) => return Err(Error::invalid("id", "must be a thread id or a task id")),
    };
    let mut handle = call.bounded(session.open(&id)).await?;
    let (tracked, transport) = (handle.tracked.clone(), &*session.transport);
    let mut cursor = match input.cursor {
        Some(cursor) => cursor,
        None => call.bounded(start(&session, &mut handle, input.last)).await?,
    };
    let detail = if input.verbose { Detail::All } else { Detail::Brief };
    let mut changes = tracked.changes();
    loop {
        changes.mark_unchanged();
        // Decided before the events are read, so that the last page has those of the ending.
        let follow =
            input.follow && !(input.until_end && has_stopped(&mut handle, transport).await?);
        let rewinds = tracked.thread_state().history.rewinds.clone();
        let restart = session.cursors.overtaken(&id, &rewinds, cursor);
        cursor = restart.unwrap_or(cursor);
        let page = handle.read(transport, tracked.events(transport, cursor, PAGE_EVENTS)).await?;
        let (events, has_more) = page.unwrap_or_default();
        let stale = handle.outage.is_some();
        cursor = events.last().map_or(cursor, |last| last.seq.into());
        session.cursors.give(&id, &rewinds, cursor);

        let (entries, view) = blocking_if_large(Event::bytes_of(&events), move || {
            let news = events.into_iter().filter_map(|event| TranscriptEntry::of(&event, detail));
            let (mut entries, mut view) = (Vec::new(), View::new());
            for entry in restart.map(TranscriptEntry::rewind).into_iter().chain(news) {
                entries.push(json!(entry));
                view = view.then(shown(entry, detail));
            }
            Ok((entries, view))
        })
        .await?;
        if has_more || !entries.is_empty() || !follow {
            let next_cursor = (has_more || follow).then_some(cursor);
            let read_up_to = Some(cursor);
            return Ok(TranscriptPage { next_cursor, read_up_to, stale, entries, view });
        }
        if stale {
            call.report("Cloudroom is not answering".into(), outage());
        }
        // An outage does not end the wait: the work goes on in the cloud meanwhile.
        let mut change = pin!(tracked.changed(&mut changes, transport));
        let (outcome, was_stale) = tokio::select! {
            outcome = &mut change => (outcome, stale),
            _ = tracked.stall(transport) => {
                call.report("Cloudroom is not answering".into(), outage());
                (change.await, true)
            }
        };
        if let Err(error) = outcome
            && is_thread_deleted(&error)
        {
            return Err(error);
        }
        handle.outage = tracked.outage();
        if was_stale && handle.outage.is_none() {
            call.report("Cloudroom is back".into(), View::new());
        }
    }
}

/// False during an outage, since the thread may have gone on.
async fn has_stopped(handle: &mut ThreadHandle, transport: &dyn Transport) -> Result<bool> {
    let (_, newest) = handle.find(transport, None).await?;
    Ok(handle.outage.is_none() && !newest.status.state.is_under_way())
}

fn shown(mut entry: TranscriptEntry, detail: Detail) -> View {
    if detail == Detail::Brief && entry.is_tool_result() {
        entry.shorten(OUTPUT_BYTES);
    }
    entry.view(detail)
}

/// The cursor of the first page. With Cloudroom down, it is no earlier than the cache reaches.
async fn start(
    session: &CloudroomSession,
    handle: &mut ThreadHandle,
    last: Option<usize>,
) -> Result<u64> {
    let (tracked, transport) = (handle.tracked.clone(), &*session.transport);
    let before_prompt = |count: usize| {
        let thread_state = tracked.thread_state();
        let lifecycle = thread_state.history.lifecycle.iter();
        let prompts = lifecycle.filter(|lifecycle_event| {
            matches!(lifecycle_event.what, LifecycleKind::Requested { .. })
        });
        prompts.rev().nth(count - 1).map(|prompt| prompt.row.seq.saturating_sub(1))
    };
    while handle.outage.is_none() && last.is_some_and(|count| before_prompt(count).is_none()) {
        if handle.read(transport, tracked.read_older(transport)).await?.flatten().is_none() {
            break;
        }
    }
    let is_stale = handle.outage.is_some();
    let found = last.and_then(before_prompt);
    let floor = if is_stale { tracked.cached_floor().await } else { 0 };
    let cursor = found.unwrap_or(0).max(floor).into();
    session.cursors.give(&tracked.id, &tracked.thread_state().history.rewinds, cursor);
    Ok(cursor)
}

/// A task's transcript is rewritten as it goes, so until its end it is only reported as progress.
async fn of_task(call: &Call, board: &Board, id: &TaskId, follow: bool) -> Result<TranscriptPage> {
    let (task, mut changes) = (board.follow(id).await?, board.watch_status(id).await?);
    loop {
        let state = changes.borrow_and_update().state;
        let view = task_view(&task.borrow());
        if follow && state.is_under_way() {
            call.report("The task goes on".into(), view.clone());
            if !matches!(timeout(TASK_REFRESH, changes.changed()).await, Ok(Err(_))) {
                continue;
            }
        }
        let entry = json!({ "kind": "task", "state": state, "text": view.markdown() });
        return Ok(TranscriptPage {
            next_cursor: None,
            read_up_to: None,
            stale: false,
            entries: vec![entry],
            view,
        });
    }
}

fn task_view(task: &Task) -> View {
    let view = Brief::of(&task.summary)
        .view()
        .field("Folder", view::name(&task.summary.cwd))
        .then(trace_view(&task.output.trace));
    match task.answer() {
        Some(text) => view.fence(text),
        None => view,
    }
}

fn outage() -> View {
    let note = "Cloudroom is not answering. This is what was cached.";
    View::new().line(view::toned(Tone::Attention, note))
}

impl Render for TranscriptPage {
    fn view(&self) -> View {
        match self.stale && self.next_cursor.is_none() {
            true => self.view.clone().then(outage()),
            false => self.view.clone(),
        }
    }
}
