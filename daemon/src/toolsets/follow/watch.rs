//! Watching one id of a wait: a request, a thread, or another toolset's job. It makes no reads of its
//! own while hints arrive, so any number of waiters cost Cloudroom the same as one.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::report::Seen;
use super::wait::Board;
use crate::core::jobs::{Jobs, State};
use crate::core::journal::{Entry, RequestId, Stage, Text};
use crate::core::{self, Call, Error, Result};
use crate::toolsets::cloudroom::message::{Note, SPAWN, TELL};
use crate::toolsets::cloudroom::mirror::Subject;
use crate::toolsets::cloudroom::names::{ProjectId, ThreadId};
use crate::toolsets::cloudroom::proof::Finding;
use crate::toolsets::cloudroom::{Code, Opened, Room, is_gone, is_out_of_bounds};

/// How often a request that is being sent, or a thread that cannot be read yet, is looked at again.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

/// Past the slowest poll, a reading that has not come means that Cloudroom hangs.
const OVERDUE: Duration = Duration::from_secs(8);

pub struct Watcher<'a> {
    pub room: &'a Room,
    pub call: &'a Call,
    pub board: &'a Board,
    pub place: usize,
    pub id: &'a str,
}

impl Watcher<'_> {
    /// Keeps its place on the board current, until nothing can change any more.
    pub async fn run(self) {
        let id = self.id.trim();
        let id = id.strip_prefix("@thread:").unwrap_or(id);
        let outcome = if let Ok(thread) = id.parse() {
            self.thread(&thread, None).await
        } else if let Some(jobs) = self.owner_of(id) {
            self.job(jobs, id).await
        } else if let Ok(request) = id.parse() {
            match self.job_started_by(&request).await {
                Some((jobs, id)) => self.job(jobs, &id).await,
                None => self.request(&request).await,
            }
        } else {
            Err(Error::new(
                core::Code::InvalidInput,
                "This is neither a request_id nor a thread id.",
            ))
        };
        if let Err(error) = outcome {
            self.post(Seen::failure(id, &error));
        }
    }

    fn post(&self, seen: Seen) {
        self.board.send_if_modified(|board| {
            let is_news = board[self.place].as_ref() != Some(&seen);
            board[self.place] = Some(seen);
            is_news
        });
    }

    fn owner_of(&self, id: &str) -> Option<&'static dyn Jobs> {
        self.call.caller.jobs().into_iter().find(|jobs| jobs.owns(id))
    }

    /// Agents are told to wait on request ids, and a dispatch has one too.
    async fn job_started_by(&self, request: &RequestId) -> Option<(&'static dyn Jobs, String)> {
        let caller = &self.call.caller;
        if caller.jobs().is_empty() {
            return None;
        }
        let target = caller.core.journal.find(None, request).await.ok()??.target?;
        Some((self.owner_of(&target)?, target))
    }

    async fn job(&self, jobs: &dyn Jobs, id: &str) -> Result<()> {
        let mut changes = jobs.watch(id).await?;
        loop {
            let standing = changes.borrow_and_update().standing.clone();
            let has_ended = !standing.state.is_under_way();
            let answer = if has_ended { jobs.answer(id).await?.map(Arc::from) } else { None };
            self.post(Seen { task_id: Some(id.to_owned()), standing, answer, ..Seen::default() });
            if has_ended || changes.changed().await.is_err() {
                return Ok(());
            }
        }
    }

    async fn request(&self, id: &RequestId) -> Result<()> {
        let entry = self.entry_once_sent(id).await?;
        let (state, why) = match entry.stage {
            Stage::Waiting => {
                let why = format!("It waits for the person to run `roomd approve {}`.", entry.id);
                (State::NeedsInput, why)
            }
            Stage::Preparing | Stage::Failed => {
                let reason = entry.reason.as_deref().unwrap_or_default();
                (State::Failed, format!("It was never delivered: {reason}"))
            }
            // It stays at `Sending` if its outcome could not be journaled.
            Stage::Sending | Stage::Unknown | Stage::Done => {
                if let Some((thread, subject)) = self.room.track(&entry).await {
                    return self.thread(&thread, Some((subject, &entry))).await;
                }
                let why = "Its thread is not known. Repeat the thread_spawn to learn it.";
                (State::Unknown, why.to_owned())
            }
        };
        self.post(Seen::of_request(&entry.id, Some(&entry), state, Some(why)));
        Ok(())
    }

    /// Posts the request as queued for as long as an attempt is still sending it.
    async fn entry_once_sent(&self, id: &RequestId) -> Result<Entry> {
        let server = self.room.server;
        let is_under_way = || server.core.writes.is_under_way(server.name(), id);
        loop {
            // Asked on both sides of the reading, since an attempt may end or begin during it.
            let (was_under_way, entry) = (is_under_way(), self.entry(id).await);
            let is_conclusive = match &entry {
                Ok(entry) => matches!(entry.stage, Stage::Unknown | Stage::Done),
                Err(error) => is_out_of_bounds(error),
            };
            if is_conclusive || !(was_under_way || is_under_way()) {
                return entry;
            }
            self.post(Seen::of_request(id, entry.ok().as_ref(), State::Queued, None));
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    /// The spawn or tell under this id, if the caller may know of it.
    async fn entry(&self, id: &RequestId) -> Result<Entry> {
        let server = self.room.server;
        let entry = server.core.journal.find(Some(server.name()), id).await?;
        let entry = entry.filter(|entry| [SPAWN, TELL].contains(&&*entry.tool));
        let entry = entry.ok_or_else(|| {
            Error::new(
                core::Code::UnknownId,
                "roomd has sent no spawn or tell under this request_id.",
            )
        })?;
        match Note::of(&entry) {
            Some(note) => self.room.allow(&note.home)?,
            None if entry.stage.has_left() => {
                return Err(Error::new(core::Code::OperationFailed, "Its record cannot be read."));
            }
            None => {}
        }
        Ok(entry)
    }

    async fn thread(&self, thread: &ThreadId, request: Option<(Subject, &Entry)>) -> Result<()> {
        let (mut subject, entry) = request.unzip();
        let transport = &*self.room.transport;
        let Some(Opened { followed, home, mut is_stale }) = self.open(thread, entry).await? else {
            return Ok(());
        };
        let (mut changes, mut allowed) = (followed.changes(), home.project_id);
        loop {
            changes.mark_unchanged();
            let found =
                if is_stale { None } else { followed.find(transport, subject.clone()).await.ok() };
            let (meant, finding) = found.unwrap_or_else(|| followed.glance(subject.clone()));
            let request_id = meant.as_ref().and_then(|meant| meant.request_id.clone());
            // What was newest before an outage may not be by now.
            if !is_stale {
                subject = meant;
            }
            subject.iter().for_each(|subject| followed.pin(subject));

            let Finding { standing, answer, .. } = finding;
            let has_ended = !standing.state.is_under_way();
            let answer = match (answer.filter(|_| has_ended), &request_id) {
                (Some(seq), _) => followed.answer(transport, seq).await?,
                (None, Some(request)) if standing.state.is_final() => {
                    self.recorded_answer(request).await?
                }
                _ => None,
            };
            // The thread or its project may have left the allowlist while the wait went on.
            if let Some(moved_to) = followed.project().filter(|now| *now != allowed) {
                allowed = self.room.verdict(&moved_to).await?.0.project_id;
            } else if has_ended || followed.is_fresh() {
                self.check_still_allowed(&allowed).await?;
            }
            let work = self.room.finished_work(&followed, standing.state).await;
            let is_over = standing.state == State::Completed && subject.is_some();
            let as_of = followed.picture().situation.as_ref().map(|known| known.as_of);
            let seen = Seen {
                thread_id: Some(thread.clone()),
                request_id,
                standing,
                answer,
                stale_since: as_of.filter(|_| is_stale && !is_over),
                work,
                ..Seen::default()
            };
            self.post(seen.clone());
            if is_over {
                return Ok(());
            }
            // An outage does not end the wait: the work goes on in the cloud meanwhile.
            let mut change = pin!(followed.changed(&mut changes, transport));
            if timeout(OVERDUE, &mut change).await.is_err() {
                self.post(Seen { stale_since: as_of, ..seen });
                let _ = change.await;
            }
            is_stale = followed.is_unreadable();
        }
    }

    /// A project that cannot be read just now keeps its last verdict.
    async fn check_still_allowed(&self, project: &ProjectId) -> Result<()> {
        match self.room.verdict(project).await {
            Err(refusal) if is_out_of_bounds(&refusal) => Err(refusal),
            _ => Ok(()),
        }
    }

    /// `None` if the thread cannot be read, and what the journal knows has been posted instead.
    async fn open(&self, thread: &ThreadId, entry: Option<&Entry>) -> Result<Option<Opened>> {
        loop {
            let error = match self.room.open(thread).await {
                Ok(opened) => return Ok(Some(opened)),
                Err(error) => error,
            };
            let is_passing = error.is(Code::CloudroomUnreachable)
                || error.http_status().is_some_and(|status| status >= 500);
            let Some(entry) = entry.filter(|_| is_passing || is_gone(&error)) else {
                return Err(error);
            };

            let mut seen = Seen {
                thread_id: Some(thread.clone()),
                request_id: Some(entry.id.clone()),
                ..Seen::default()
            };
            if let Some(ending) =
                entry.ending.clone().and_then(|ending| serde_json::from_value(ending).ok())
            {
                (seen.standing, seen.answer) = (ending, self.recorded_answer(&entry.id).await?);
            } else if is_passing && entry.stage == Stage::Done {
                (seen.standing.state, seen.stale_since) = (State::Queued, Some(entry.updated_at));
                seen.standing.error = Some(error.to_string());
            } else {
                seen.standing.error = Some(error.to_string());
            }
            let goes_on = seen.standing.state.is_under_way();
            self.post(seen);
            if !goes_on {
                return Ok(None);
            }
            tokio::time::sleep(LOOK_AGAIN * 4).await;
        }
    }

    async fn recorded_answer(&self, request: &RequestId) -> Result<Option<Arc<str>>> {
        let journal = &self.room.server.core.journal;
        let Some(entry) = journal.find(Some(self.room.server.name()), request).await? else {
            return Ok(None);
        };
        Ok(journal.text(&entry, Text::Answer).await?.map(Arc::from))
    }
}
