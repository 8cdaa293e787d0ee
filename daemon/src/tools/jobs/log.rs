//! `thread_log`: the newest entries of a transcript, or only its failures, in one small result.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::transcript_entry::{Detail, TranscriptEntry};
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::mirror::TrackedThread;
use crate::backends::cloudroom::model::Event;
use crate::backends::cloudroom::transport::Transport;
use crate::backends::pi::board::Board;
use crate::backends::pi::jobs::SERVER as TASK_SERVER;
use crate::core::blocking::blocking_if_large;
use crate::core::view::{self, RESULT_BYTES, Render, View, inert};
use crate::core::{Call, Error, Result};
use crate::jobs::{JobId, TaskId, ThreadId};
use crate::tools::tasks::Tasks;
use crate::words;

pub const ABOUT: &str = "Read the end of a thread's transcript: messages, commands with exit codes \
    and output, and changed files.";

const DEFAULT_TAIL: usize = 30;
const REASON_CHARS: usize = 200;

/// What the entries share when there are few of them.
const TEXT_BYTES: usize = 7000;

/// With more entries than leave each this much, the oldest go to the next page.
const LEAST_SHARE: usize = 240;

/// How long one call looks further back for failures.
const SEARCH_TIME: Duration = Duration::from_secs(10);

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// A thread id or request_id.
    id: String,
    /// Entries. Default 30.
    #[schemars(range(min = 1, max = 200))]
    tail: Option<usize>,
    failures_only: Option<bool>,
    /// The entry to read back from: a next_offset.
    offset: Option<u32>,
}

#[derive(Serialize)]
pub struct Log {
    #[serde(skip_serializing_if = "Option::is_none")]
    thread_id: Option<ThreadId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<TaskId>,
    /// Null once the start of the transcript has been reached.
    pub next_offset: Option<u64>,
    stale: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stale_reason: Option<String>,
    /// Oldest first.
    entries: Vec<TranscriptEntry>,
    #[serde(skip)]
    failures_only: bool,
    #[serde(skip)]
    is_for_person: bool,
}

/// Whose transcript it is.
enum Subject {
    Thread(ThreadId),
    Task(TaskId),
}

/// Takes a transcript's entries from the newest back, and keeps those that were asked for.
struct Selection {
    tail: usize,
    failures_only: bool,
    /// Newest first. The one past `tail` shows that there are more.
    entries: Vec<TranscriptEntry>,
    seen_calls: HashSet<String>,
    /// Set if the reading stopped before the start, at this entry.
    stopped_at: Option<u64>,
}

pub async fn log(session: Arc<CloudroomSession>, call: Call, input: Input) -> Result<Log> {
    let mut selection = Selection {
        tail: input.tail.unwrap_or(DEFAULT_TAIL),
        failures_only: input.failures_only.unwrap_or(false),
        entries: Vec::new(),
        seen_calls: HashSet::new(),
        stopped_at: None,
    };
    // No entry has the number 0, and models tend to send it for the first page.
    let newest = input.offset.filter(|offset| *offset > 0).unwrap_or(u32::MAX);
    match Subject::of(&session, &call, &input.id).await? {
        Subject::Thread(id) => {
            let stale_reason = read_thread(&session, &id, newest, &mut selection).await?;
            let stale = stale_reason.is_some();
            Ok(Log { thread_id: Some(id), stale, stale_reason, ..selection.into_log(&call) })
        }
        Subject::Task(id) => {
            let task = Board::of(call.caller.core).follow(&id).await?;
            let entries = TranscriptEntry::of_task(&task.borrow()).into_iter().rev();
            entries
                .filter(|entry| entry.seq <= newest.into())
                .for_each(|entry| selection.add(entry));
            Ok(Log { task_id: Some(id), ..selection.into_log(&call) })
        }
    }
}

impl Subject {
    async fn of(session: &CloudroomSession, call: &Call, id: &str) -> Result<Self> {
        let sees_tasks = Tasks::are_visible_to(&call.caller);
        match id.parse()? {
            JobId::Thread(id) => Ok(Self::Thread(id)),
            JobId::Task(id) if sees_tasks => Ok(Self::Task(id)),
            JobId::Task(_) => Err(Error::invalid("id", "must be a thread id or a request_id")),
            JobId::Request(id) => {
                let journal = &call.caller.core.journal;
                if sees_tasks && journal.find(Some(TASK_SERVER), &id).await?.is_some() {
                    return Ok(Self::Task(TaskId::of(&id)));
                }
                session.thread_of_request(&id).await.map(Self::Thread)
            }
        }
    }
}

/// Gives the reason if Cloudroom could not be read, so that newer entries may be missing.
async fn read_thread(
    session: &CloudroomSession,
    thread: &ThreadId,
    newest: u32,
    selection: &mut Selection,
) -> Result<Option<String>> {
    let mut handle = session.open(thread).await?;
    let (tracked, transport) = (handle.tracked.clone(), &*session.transport);
    let deadline = Instant::now() + SEARCH_TIME;
    handle.read(transport, tracked.read_newest(transport)).await?;
    let floor = tracked.cached_floor().await;
    let mut through = newest.min(tracked.thread_state().history.extent.head.seq);
    while through > 0 {
        let was_full = selection.is_full();
        let mut after = through.saturating_sub(transport.events_per_page() as u32);
        // What is cached is read by itself, so that it can be had during an outage.
        if floor < through {
            after = after.max(floor);
        }
        let read = entries_between(&tracked, transport, after, through);
        let Some(entries) = handle.read(transport, read).await? else { break };
        entries.into_iter().rev().for_each(|entry| selection.add(entry));
        through = after;
        // A result's call may be on the page before.
        let is_done = was_full || (selection.is_full() && !selection.lacks_input());
        if is_done || Instant::now() >= deadline {
            break;
        }
    }
    selection.stopped_at = (through > 0).then_some(through.into());
    Ok(handle.outage.as_ref().map(|outage| inert::excerpt(outage.message(), REASON_CHARS).into()))
}

/// The entries with `after < seq <= through`. They are read forwards, which is all that
/// `room-cli` can do.
async fn entries_between(
    tracked: &TrackedThread,
    transport: &dyn Transport,
    mut after: u32,
    through: u32,
) -> Result<Vec<TranscriptEntry>> {
    let mut found = Vec::new();
    while after < through {
        let (events, has_more) =
            tracked.events(transport, after.into(), (through - after) as usize).await?;
        after = events.last().filter(|_| has_more).map_or(through, |last| last.seq);
        let entries = blocking_if_large(Event::bytes_of(&events), move || {
            let wanted = events.into_iter().filter(|event| event.seq <= through);
            Ok(Vec::from_iter(wanted.filter_map(condensed_entry)))
        });
        found.extend(entries.await?);
    }
    Ok(found)
}

fn condensed_entry(event: Event) -> Option<TranscriptEntry> {
    Some(TranscriptEntry::of(&event, Detail::Brief)?.with_own_input(&event).condensed())
}

impl Selection {
    /// A call and its result become one entry, in the place of the result.
    fn add(&mut self, entry: TranscriptEntry) {
        if let Some(id) = &entry.call_id
            && !self.seen_calls.insert(id.clone())
        {
            if let Some(result) = self.entries.iter_mut().rfind(|it| it.call_id == entry.call_id) {
                result.take_input_from(entry);
            }
        } else if !self.is_full() && (entry.is_failure() || !self.failures_only) {
            self.entries.push(entry);
        }
    }

    fn is_full(&self) -> bool {
        self.entries.len() > self.tail
    }

    fn lacks_input(&self) -> bool {
        self.entries.iter().take(self.tail).any(TranscriptEntry::lacks_input)
    }

    fn into_log(self, call: &Call) -> Log {
        let share = (TEXT_BYTES / self.entries.len().clamp(1, self.tail)).max(LEAST_SHARE);
        let (mut entries, mut spent, mut next_offset) = (Vec::new(), 0, self.stopped_at);
        for mut entry in self.entries {
            entry.shorten(share);
            spent += view::weight(&entry);
            let is_too_long =
                spent > RESULT_BYTES && !entries.is_empty() && !call.caller.is_person();
            if is_too_long || entries.len() == self.tail {
                next_offset = Some(entry.seq);
                break;
            }
            entries.push(entry);
        }
        entries.reverse();
        Log {
            thread_id: None,
            task_id: None,
            next_offset,
            stale: false,
            stale_reason: None,
            entries,
            failures_only: self.failures_only,
            is_for_person: call.caller.is_person(),
        }
    }
}

impl Render for Log {
    fn view(&self) -> View {
        let stale = |why: &str| {
            words!["Cloudroom is not answering. This is what was cached. ", view::prose(why)]
        };
        let older = |offset: u64| match self.is_for_person {
            true => words!["There is more before this."],
            false => words!["For what came before, use offset ", view::number(offset), "."],
        };
        let none = if self.failures_only { "No failure was found." } else { "No entry was found." };
        let view = View::new()
            .line_if(self.stale_reason.as_deref().map(stale))
            .line_if(self.next_offset.map(older))
            .line_if(self.entries.is_empty().then_some(none));
        let more = match self.is_for_person {
            true => "`roomd logs -v` cuts nothing.",
            false => "For more of a cut entry, give its number as offset, with tail 1.",
        };
        let has_more = self.entries.len() > 1 && self.entries.iter().any(|entry| entry.truncated);
        let view =
            self.entries.iter().fold(view, |view, entry| view.then(entry.view(Detail::Brief)));
        view.line_if(has_more.then_some(more))
    }
}
