//! The pane beside the list. It shows what `roomd wait`, `logs` and `diff` print for the selected
//! row, and reads that again when the row changes.

use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::Message;
use super::entries::Entry;
use super::text::{Document, Scroll};
use crate::cli::approve::whole_question;
use crate::cli::link::Daemon;
use crate::cli::output::describe;
use crate::core::view::{self, Render, Tone, View};
use crate::jobs::State;
use crate::tools::diff::Diff;
use crate::tools::jobs::transcript::TranscriptPage;
use crate::tools::jobs::wait_result::WaitOutput;

/// How many of a thread's prompts the transcript goes back.
const PROMPTS: usize = 3;

const DIFF_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tab {
    #[default]
    Answer,
    Transcript,
    Diff,
}

impl Tab {
    pub const ALL: [Self; 3] = [Self::Answer, Self::Transcript, Self::Diff];

    pub fn title(self) -> &'static str {
        match self {
            Self::Answer => "1 Answer",
            Self::Transcript => "2 Transcript",
            Self::Diff => "3 Diff",
        }
    }

    pub fn after(self, steps: usize) -> Self {
        Self::ALL[(self as usize + steps) % Self::ALL.len()]
    }
}

/// What the pane is to show.
#[derive(Clone, PartialEq)]
struct Subject {
    tab: Tab,
    id: String,
}

pub struct Content {
    subject: Subject,
    document: Document,
}

/// Differs whenever a subject is worth reading again.
type Revision = (Option<State>, u64);

pub struct Pane {
    pub tab: Tab,
    pub scroll: Scroll,
    wanted: Option<(Subject, Revision)>,
    is_outdated: bool,
    reader: Sender<Subject>,
}

impl Pane {
    pub fn new(daemon: Daemon, messages: Sender<Message>) -> Self {
        let (reader, subjects) = mpsc::channel::<Subject>();
        thread::spawn(move || {
            let mut reader = Reader { daemon, transcript: None };
            while let Ok(first) = subjects.recv() {
                // The person may have moved on by several rows.
                let subject = subjects.try_iter().last().unwrap_or(first);
                let document =
                    reader.read(&subject).unwrap_or_else(|error| describe(&error).1.into());
                if messages.send(Message::Pane(Content { subject, document })).is_err() {
                    return;
                }
            }
        });
        Self {
            tab: Tab::default(),
            scroll: Scroll::default(),
            wanted: None,
            is_outdated: false,
            reader,
        }
    }

    /// Call it whenever the selection, its row or the tab may have changed.
    pub fn show(&mut self, entry: Option<&Entry>) {
        let wanted = match self.subject_of(entry) {
            Ok(wanted) => wanted,
            Err(fixed) => {
                if self.wanted.take().is_some() {
                    self.scroll = Scroll::default();
                }
                return self.scroll.replace(fixed.into());
            }
        };
        if !std::mem::take(&mut self.is_outdated) && self.wanted.as_ref() == Some(&wanted) {
            return;
        }
        if self.wanted.as_ref().is_none_or(|(subject, _)| *subject != wanted.0) {
            let reading = note("Reading…");
            self.scroll = match wanted.0.tab {
                Tab::Transcript => Scroll::following_end(reading),
                Tab::Answer | Tab::Diff => Scroll::new(reading),
            };
        }
        // The reader lasts as long as the program.
        let _ = self.reader.send(wanted.0.clone());
        self.wanted = Some(wanted);
    }

    /// Makes the next [`Self::show`] read again.
    pub fn invalidate(&mut self) {
        self.is_outdated = true;
    }

    pub fn receive(&mut self, Content { subject, document }: Content) {
        if self.wanted.as_ref().is_some_and(|(wanted, _)| *wanted == subject) {
            self.scroll.replace(document);
        }
    }

    /// The error is a view that needs no reading.
    fn subject_of(&self, entry: Option<&Entry>) -> Result<(Subject, Revision), View> {
        let subject = |tab, id: &str| Subject { tab, id: id.to_owned() };
        let job = match entry {
            None => return Err(View::new()),
            Some(Entry::Consent(pending)) => return Err(whole_question(pending)),
            Some(Entry::Group(group)) => {
                return Ok((subject(Tab::Answer, &group.id), (None, group.revision)));
            }
            Some(Entry::Job { job, .. }) => job,
        };
        let id = match (self.tab, &job.thread_id) {
            (Tab::Transcript | Tab::Diff, Some(thread)) => thread,
            (Tab::Answer, _) => &job.id,
            (Tab::Transcript, None) if job.is_task() => &job.id,
            (Tab::Diff, None) if job.is_task() => return Err(note("A local task has no diff.")),
            (Tab::Transcript | Tab::Diff, None) => return Err(note("It has not started.")),
        };
        // A diff runs git in the sandbox, which is too much for each event.
        let events = if self.tab == Tab::Diff { 0 } else { job.revision };
        Ok((subject(self.tab, id), (Some(job.state), events)))
    }
}

fn note(text: &'static str) -> View {
    View::new().line(view::toned(Tone::Quiet, text))
}

struct Reader {
    daemon: Daemon,
    /// The transcript that was read last, so that only its news are read again.
    transcript: Option<Transcript>,
}

struct Transcript {
    id: String,
    view: View,
    cursor: Option<u64>,
}

impl Reader {
    fn read(&mut self, Subject { tab, id }: &Subject) -> anyhow::Result<Document> {
        let mut call = |tool, arguments, timeout| {
            let request = self.daemon.call_request(tool, arguments, Some(timeout));
            self.daemon.request(&request)
        };
        Ok(match tab {
            Tab::Answer => {
                let done = call("thread_wait", json!({ "ids": [id] }), Duration::ZERO)?;
                let mut looked: WaitOutput = serde_json::from_value(done.data)?;
                // Nobody has waited, so the advice to wait again does not apply.
                let is_under_way = std::mem::take(&mut looked.timed_out);
                Document::from(if is_under_way { looked.view() } else { done.view })
            }
            Tab::Diff => {
                let done = call("thread_diff", json!({ "thread_id": id }), DIFF_TIMEOUT)?;
                let diff: Diff = serde_json::from_value(done.data)?;
                Document { view: diff.summary(), patch: diff.patch }
            }
            Tab::Transcript => self.read_transcript(id)?.into(),
        })
    }

    fn read_transcript(&mut self, id: &str) -> anyhow::Result<View> {
        let earlier = self.transcript.take().filter(|read| read.id == id && read.cursor.is_some());
        let (mut view, mut cursor) =
            earlier.map(|read| (read.view, read.cursor)).unwrap_or_default();
        loop {
            let arguments = json!({ "id": id, "cursor": cursor, "last": PROMPTS });
            let done = self.daemon.call("thread_transcript", arguments)?;
            let page: TranscriptPage = serde_json::from_value(done.data)?;
            view = view.then(done.view);
            cursor = page.read_up_to;
            if page.next_cursor.is_none() {
                // A stale page ends in a note, which must not stay in the transcript.
                let cursor = cursor.filter(|_| !page.stale);
                self.transcript =
                    Some(Transcript { id: id.to_owned(), view: view.clone(), cursor });
                return Ok(view);
            }
        }
    }
}
