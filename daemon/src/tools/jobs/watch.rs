//! Watching one id of a wait: a request, a thread, or another toolset's job. It makes no reads of its
//! own while hints arrive, so any number of waiters cost Cloudroom the same as one.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::wait::Board;
use super::wait_result::{JobReport, Stale};
use crate::backends::cloudroom::completion::{Assessment, Certainty};
use crate::backends::cloudroom::message::Note;
use crate::backends::cloudroom::mirror::MessageRef;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::{
    CloudroomSession, Notice, ThreadHandle, is_out_of_bounds, is_outage, is_thread_deleted,
};
use crate::core::consent::Verdict;
use crate::core::journal::{Entry, RequestId, Stage, Text};
use crate::core::tool::Turn;
use crate::core::{self, Call, Error, Result};
use crate::jobs::{Jobs, State, WorkKind};

/// How often a request that is being sent, or waits for the person, is looked at again.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

/// How often a thread that cannot be opened is tried again.
const OPEN_AGAIN: Duration = Duration::from_secs(1);

const DECLINED: &str = "The person declined it, so it was never sent.";

pub struct Watcher<'a> {
    pub session: &'a CloudroomSession,
    pub call: &'a Call,
    pub board: &'a Board,
    pub place: usize,
    pub id: &'a str,
    /// There is no time left to ask Cloudroom, so it posts what was last known, and returns.
    pub is_last_look: bool,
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
            self.post(JobReport::failure(id, &error));
        }
    }

    fn post(&self, seen: JobReport) {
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
            let status = changes.borrow_and_update().status.clone();
            let has_ended = !status.state.is_under_way();
            let answer = if has_ended { jobs.answer(id).await?.map(Arc::from) } else { None };
            self.post(JobReport {
                task_id: Some(id.to_owned()),
                status,
                answer,
                ..JobReport::default()
            });
            if has_ended || self.is_last_look || changes.changed().await.is_err() {
                return Ok(());
            }
        }
    }

    async fn request(&self, id: &RequestId) -> Result<()> {
        let server = self.session.server;
        let is_under_way = || server.core.writes.is_under_way(server.name(), id);
        loop {
            // Asked on both sides of the reading, since an attempt may end or begin during it.
            let (was_under_way, entry) = (is_under_way(), self.entry(id).await);
            let is_conclusive = match &entry {
                Ok(entry) => matches!(entry.stage, Stage::Unknown | Stage::Done),
                Err(error) => is_out_of_bounds(error),
            };
            if !is_conclusive && (was_under_way || is_under_way()) {
                self.post(JobReport::of_request(id, entry.ok().as_ref(), State::Queued, None));
            } else {
                let entry = entry?;
                if entry.stage != Stage::Waiting {
                    return self.decided_request(&entry).await;
                }
                self.post(self.consent(&entry).await?);
            }
            if self.is_last_look {
                return Ok(());
            }
            sleep(LOOK_AGAIN).await;
        }
    }

    /// A request that was sent, or never will be.
    async fn decided_request(&self, entry: &Entry) -> Result<()> {
        if let Some((thread, message_ref)) = self.session.track(entry).await {
            return self.thread(&thread, Some((message_ref, entry))).await;
        }
        let (state, why) = if entry.stage.may_have_been_sent() {
            let why = "Its thread is not known. Repeat the thread_spawn to learn it.";
            (State::Unknown, why.to_owned())
        } else if self.was_declined(entry).await? {
            (State::Cancelled, DECLINED.to_owned())
        } else {
            let reason = entry.reason.as_deref().unwrap_or_default();
            (State::Failed, format!("It was never delivered: {reason}"))
        };
        self.post(JobReport::of_request(&entry.id, Some(entry), state, Some(why)));
        Ok(())
    }

    async fn was_declined(&self, entry: &Entry) -> Result<bool> {
        // A repeat of the call uses up the verdict, and leaves the error's code as the reason.
        let declined: &str = core::Code::ConsentDeclined.into();
        let verdict = self.session.server.core.journal.verdict_on(entry.seq).await?;
        Ok(verdict == Some(Verdict::No) || entry.reason.as_deref() == Some(declined))
    }

    /// A request that was held back to ask the person.
    async fn consent(&self, entry: &Entry) -> Result<JobReport> {
        let journal = &self.session.server.core.journal;
        let seen = |state, why: &str| {
            JobReport::of_request(&entry.id, Some(entry), state, Some(why.into()))
        };
        let questions = journal.pending_questions().await?;
        if questions.iter().any(|question| question.request_id == entry.id) {
            let why = format!(
                "It waits for the person to run `roomd approve {}`. Wait again for their decision.",
                entry.id
            );
            let notice = Some(Notice::NeedsConsent(entry.id.clone()));
            return Ok(JobReport { notice, ..seen(State::NeedsInput, &why) });
        }
        Ok(match journal.verdict_on(entry.seq).await? {
            Some(Verdict::No) => seen(State::Cancelled, DECLINED),
            Some(Verdict::Yes { .. }) => {
                seen(State::Paused, "The person approved it. Repeat the call unchanged to send it.")
            }
            None => seen(
                State::Paused,
                "The person did not answer in time. Repeat the call unchanged to ask again.",
            ),
        })
    }

    /// The spawn or tell under this id, if the caller may know of it.
    async fn entry(&self, id: &RequestId) -> Result<Entry> {
        let server = self.session.server;
        let entry = server.core.journal.find(Some(server.name()), id).await?;
        let entry =
            entry.filter(|entry| self.session.server.core.turn_started_by(&entry.tool).is_some());
        let entry = entry.ok_or_else(|| {
            Error::new(
                core::Code::UnknownId,
                "roomd has sent no spawn or tell under this request_id.",
            )
        })?;
        match Note::of(&entry) {
            Some(note) => self.session.allow(&note.home)?,
            None if entry.stage.may_have_been_sent() => {
                return Err(Error::new(core::Code::OperationFailed, "Its record cannot be read."));
            }
            None => {}
        }
        Ok(entry)
    }

    async fn thread(&self, thread: &ThreadId, request: Option<(MessageRef, &Entry)>) -> Result<()> {
        let (mut message_ref, entry) = request.unzip();
        let transport = &*self.session.transport;
        let Some(mut handle) = self.open(thread, entry).await? else { return Ok(()) };
        let tracked = handle.tracked.clone();
        if message_ref.is_none() {
            message_ref = self.subject_before_restart(&handle).await;
        }
        let (mut changes, mut is_subject_saved) = (tracked.changes(), message_ref.is_some());
        loop {
            changes.mark_unchanged();
            let (meant, assessment) = handle
                .find(transport, message_ref.clone())
                .await
                .unwrap_or_else(|_deleted| tracked.cached_assessment(message_ref.clone()));
            // What was newest before an outage may not be by now.
            if handle.outage.is_none() {
                message_ref = meant.clone();
            }
            message_ref.iter().for_each(|message_ref| tracked.pin(message_ref));

            let is_certain = message_ref.is_some() && assessment.certainty == Certainty::Proved;
            let mut seen = self.describe(&mut handle, meant, assessment).await?;
            if let Some(outage) = self.check_still_allowed(&mut handle, seen.status.state).await? {
                self.post(JobReport::unread(thread, entry, State::Running, &outage));
                if self.is_last_look {
                    return Ok(());
                }
                sleep(OPEN_AGAIN).await;
                continue;
            }
            let has_ended = is_certain && seen.status.state.is_final();
            seen.stale =
                handle.stale_reason().filter(|_| !has_ended).map(|why| stale(&handle, why));
            self.post(seen.clone());
            if self.is_last_look || (has_ended && seen.status.state == State::Completed) {
                return Ok(());
            }
            if let Some(message_ref) = message_ref.as_ref().filter(|_| !is_subject_saved) {
                self.save_subject(thread, message_ref);
                is_subject_saved = true;
            }

            // An outage does not end the wait: the work goes on in the cloud meanwhile.
            let mut change = pin!(tracked.changed(&mut changes, transport));
            tokio::select! {
                _outcome_is_read_below = &mut change => {}
                stall = tracked.stall(transport), if !has_ended => {
                    self.post(JobReport { stale: Some(stale(&handle, stall.to_string())), ..seen });
                    let _outcome_is_read_below = change.await;
                }
            }
            handle.outage = tracked.outage();
        }
    }

    /// Adds the answer and the branch to a finding.
    async fn describe(
        &self,
        handle: &mut ThreadHandle,
        message_ref: Option<MessageRef>,
        Assessment { mut status, answer: answer_seq, certainty, .. }: Assessment,
    ) -> Result<JobReport> {
        // The older events that would tell could not be read, which says nothing about the job.
        if certainty == Certainty::NeedsHistory && status.state == State::Unknown {
            status.state = State::Running;
        }
        let request_id =
            message_ref.as_ref().and_then(|message_ref| message_ref.request_id.clone());
        let has_answer = !status.state.is_under_way() || !status.waiting_on.is_empty();
        let answer_seq = answer_seq.filter(|_| has_answer);
        let mut answer = handle.answer(&*self.session.transport, answer_seq).await?;
        if let Some(request) = &request_id
            && answer.is_none()
            && status.state.is_final()
        {
            answer = self.recorded_answer(request).await?;
        }
        // An ending is worth little without its answer, so the wait goes on until that can be read.
        if answer_seq.is_some() && answer.is_none() && handle.outage.is_some() {
            status.state = State::Running;
        }

        // A background command may never end, so an agent should see what was said meanwhile.
        let may_never_end = status.state == State::Running
            && status.waiting_on.iter().any(|work| work.kind == WorkKind::BackgroundCommand);
        let notice = match message_ref {
            Some(message_ref) if may_never_end && !self.call.caller.is_person() => {
                Some(Notice::InterimAnswer(message_ref.message))
            }
            _ => None,
        };
        let work = match handle.outage {
            Some(_) if self.is_last_look => None,
            _ => self.session.finished_work(&handle.tracked, status.state).await,
        };
        let thread_id = Some(handle.tracked.id.clone());
        Ok(JobReport {
            thread_id,
            request_id,
            status,
            answer,
            work,
            notice,
            ..JobReport::default()
        })
    }

    /// The thread or its project may have left the allowlist while the wait went on. Gives the
    /// outage if the thread has moved to a project that cannot be read, so that nothing of it may show.
    async fn check_still_allowed(
        &self,
        handle: &mut ThreadHandle,
        state: State,
    ) -> Result<Option<Error>> {
        let project = handle.tracked.project().unwrap_or_else(|| handle.home.project_id.clone());
        let has_moved = project != handle.home.project_id;
        let is_due =
            handle.outage.is_none() && (!state.is_under_way() || handle.tracked.is_fresh());
        if !has_moved && !is_due {
            return Ok(None);
        }
        match self.session.verdict(&project).await {
            Ok((home, _)) => handle.home = home,
            Err(outage) if has_moved && is_outage(&outage) => return Ok(Some(outage)),
            Err(refusal) if has_moved || is_out_of_bounds(&refusal) => return Err(refusal),
            // A project that cannot be read just now keeps its last verdict.
            Err(_) => {}
        }
        Ok(None)
    }

    /// `None` if the thread cannot be read, and what the journal knows has been posted instead.
    async fn open(&self, thread: &ThreadId, entry: Option<&Entry>) -> Result<Option<ThreadHandle>> {
        loop {
            let late = || Error::new(core::Code::Timeout, "Cloudroom has not answered yet.");
            let handle = if self.is_last_look {
                self.session.open_last_seen(thread, late()).await?.ok_or_else(late)
            } else {
                self.session.open(thread).await
            };
            let error = match handle {
                Ok(handle) => return Ok(Some(handle)),
                Err(error) if is_outage(&error) => error,
                Err(error) if is_thread_deleted(&error) && entry.is_some() => error,
                Err(error) => return Err(error),
            };

            let ending = match entry {
                Some(entry) if !self.has_moved_since(thread, entry) => {
                    entry.ending.clone().and_then(|ending| serde_json::from_value(ending).ok())
                }
                _ => None,
            };
            let seen = match (entry, ending) {
                (Some(entry), Some(status)) => {
                    let answer = self.recorded_answer(&entry.id).await?;
                    let seen = JobReport::of_request(&entry.id, Some(entry), State::Unknown, None);
                    JobReport { status, answer, ..seen }
                }
                (Some(entry), None) if is_thread_deleted(&error) => JobReport::of_request(
                    &entry.id,
                    Some(entry),
                    State::Unknown,
                    Some(error.to_string()),
                ),
                // A spawn runs from the moment that it is accepted. Of the rest, nothing is known.
                (Some(entry), None)
                    if self.session.server.core.turn_started_by(&entry.tool)
                        == Some(Turn::First) =>
                {
                    JobReport::unread(thread, Some(entry), State::Running, &error)
                }
                _ => JobReport::unread(thread, entry, State::Queued, &error),
            };
            let goes_on = seen.status.state.is_under_way() && !self.is_last_look;
            self.post(seen);
            if !goes_on {
                return Ok(None);
            }
            sleep(OPEN_AGAIN).await;
        }
    }

    /// If so, the project that the journal has for it says nothing about the allowlist.
    fn has_moved_since(&self, thread: &ThreadId, entry: &Entry) -> bool {
        let now = self.session.server.threads.get(thread).and_then(|tracked| tracked.project());
        now.zip(Note::of(entry)).is_some_and(|(now, note)| now != note.home.project_id)
    }

    /// The message that this call was following when an earlier daemon had it.
    async fn subject_before_restart(&self, handle: &ThreadHandle) -> Option<MessageRef> {
        // Unlike the shim, the terminal does not say when it sends a call again.
        let may_be_resent = !self.call.age.is_zero() || self.call.caller.is_person();
        if !may_be_resent && !self.is_last_look {
            return None;
        }
        let wait = self.wait_key(&handle.tracked.id);
        let message = self.session.server.cache().awaited_message(wait).await.ok()??;
        Some(handle.tracked.thread_state().message_ref(message))
    }

    fn save_subject(&self, thread: &ThreadId, message_ref: &MessageRef) {
        let cache = self.session.server.cache();
        // The store logs a failure, which costs only what a restart would remember.
        tokio::spawn(cache.save_wait(self.wait_key(thread), message_ref.message.clone()));
    }

    fn wait_key(&self, thread: &ThreadId) -> String {
        format!("{} {thread}", self.call.id())
    }

    async fn recorded_answer(&self, request: &RequestId) -> Result<Option<Arc<str>>> {
        let journal = &self.session.server.core.journal;
        let Some(entry) = journal.find(Some(self.session.server.name()), request).await? else {
            return Ok(None);
        };
        Ok(journal.text(&entry, Text::Answer).await?.map(Arc::from))
    }
}

fn stale(handle: &ThreadHandle, reason: String) -> Stale {
    Stale {
        as_of: handle.tracked.thread_state().snapshot.as_ref().map(|known| known.as_of),
        reason,
    }
}
