//! `thread_transcript`: what was said and done in a thread or a task, a page at a time.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::transcript_entry::{Detail, Happening};
use crate::backends::cloudroom::mirror::history::What;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::{Opened, Room, is_thread_deleted};
use crate::core::view::{self, Render, Tone, View};
use crate::core::{Call, Error, Result};
use crate::jobs::Jobs;

pub const ABOUT: &str = "Read a page of the transcript of a thread or a task.";

/// The most that Cloudroom gives at once.
const PAGE_EVENTS: usize = 100;

/// A task's text grows without any change to its standing.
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
    /// Add reasoning, whole tool results and every other event.
    #[serde(default)]
    verbose: bool,
}

#[derive(Serialize)]
pub struct Page {
    /// Null at the end, which a thread that is followed does not have.
    next_cursor: Option<u64>,
    stale: bool,
    entries: Vec<Value>,
    #[serde(skip)]
    view: View,
}

pub async fn transcript(room: Arc<Room>, call: Call, input: Input) -> Result<Page> {
    if let Some(jobs) = call.caller.jobs().into_iter().find(|jobs| jobs.owns(&input.id)) {
        return of_task(&call, jobs, &input).await;
    }
    let id: ThreadId = input.id.parse().map_err(|rule| Error::invalid("id", rule))?;
    let mut opened = call.bounded(room.open(&id)).await?;
    let (followed, transport) = (opened.followed.clone(), &*room.transport);
    let mut cursor = match input.cursor {
        Some(cursor) => cursor,
        None => call.bounded(start(&room, &mut opened, input.last)).await?,
    };
    let detail = if input.verbose { Detail::All } else { Detail::Brief };
    let mut changes = followed.changes();
    loop {
        changes.mark_unchanged();
        let rewinds = followed.picture().history.rewinds.clone();
        let restart = room.cursors.overtaken(&id, &rewinds, cursor);
        cursor = restart.unwrap_or(cursor);
        let page = opened.read(transport, followed.events(transport, cursor, PAGE_EVENTS)).await?;
        let (events, has_more) = page.unwrap_or_default();
        let stale = opened.outage.is_some();
        cursor = events.last().map_or(cursor, |last| last.seq.into());
        room.cursors.give(&id, &rewinds, cursor);

        let news = events.iter().filter_map(|event| Happening::of(event, detail));
        let news: Vec<Happening> = restart.map(Happening::rewind).into_iter().chain(news).collect();
        if has_more || !news.is_empty() || !input.follow {
            return Ok(Page {
                next_cursor: (has_more || input.follow).then_some(cursor),
                stale,
                entries: news.iter().map(|one| json!(one)).collect(),
                view: news.iter().fold(View::new(), |view, one| view.then(one.view(detail))),
            });
        }
        if stale {
            call.report("Cloudroom is not answering".into(), outage());
        }
        // An outage does not end the wait: the work goes on in the cloud meanwhile.
        let mut change = pin!(followed.changed(&mut changes, transport));
        let (outcome, was_stale) = tokio::select! {
            outcome = &mut change => (outcome, stale),
            _ = followed.stall(transport) => {
                call.report("Cloudroom is not answering".into(), outage());
                (change.await, true)
            }
        };
        if let Err(error) = outcome
            && is_thread_deleted(&error)
        {
            return Err(error);
        }
        opened.outage = followed.outage();
        if was_stale && opened.outage.is_none() {
            call.report("Cloudroom is back".into(), View::new());
        }
    }
}

/// The cursor of the first page. With Cloudroom down, it is no earlier than the cache reaches.
async fn start(room: &Room, opened: &mut Opened, last: Option<usize>) -> Result<u64> {
    let (followed, transport) = (opened.followed.clone(), &*room.transport);
    let before_prompt = |count: usize| {
        let picture = followed.picture();
        let marks = picture.history.marks.iter();
        let prompts = marks.filter(|mark| matches!(mark.what, What::Requested { .. }));
        prompts.rev().nth(count - 1).map(|prompt| prompt.row.seq.saturating_sub(1))
    };
    while opened.outage.is_none() && last.is_some_and(|count| before_prompt(count).is_none()) {
        if opened.read(transport, followed.read_older(transport)).await?.flatten().is_none() {
            break;
        }
    }
    let is_stale = opened.outage.is_some();
    let found = last.and_then(before_prompt);
    let history = &followed.picture().history;
    let cursor = found.unwrap_or(if is_stale { history.extent.floor } else { 0 }).into();
    room.cursors.give(&followed.id, &history.rewinds, cursor);
    Ok(cursor)
}

/// A task's transcript is rewritten as it goes, so until its end it is only reported as progress.
async fn of_task(call: &Call, jobs: &dyn Jobs, Input { id, follow, .. }: &Input) -> Result<Page> {
    let mut changes = jobs.watch(id).await?;
    loop {
        let state = changes.borrow_and_update().standing.state;
        let view = jobs.transcript(id).await?;
        if *follow && state.is_under_way() {
            call.report("The task goes on".into(), view.clone());
            if !matches!(timeout(TASK_REFRESH, changes.changed()).await, Ok(Err(_))) {
                continue;
            }
        }
        let entry = json!({ "kind": "task", "state": state, "text": view.markdown() });
        return Ok(Page { next_cursor: None, stale: false, entries: vec![entry], view });
    }
}

fn outage() -> View {
    let note = "Cloudroom is not answering. This is what was cached.";
    View::new().line(view::toned(Tone::Attention, note))
}

impl Render for Page {
    fn view(&self) -> View {
        match self.stale && self.next_cursor.is_none() {
            true => self.view.clone().then(outage()),
            false => self.view.clone(),
        }
    }
}
