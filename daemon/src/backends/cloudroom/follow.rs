//! Reporting on one job of a thread as it changes. While change notices arrive this reads nothing
//! itself, so any number of followers cost Cloudroom the same as one.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::completion::{Assessment, Certainty};
use super::message::{Message, Note};
use super::mirror::MessageRef;
use super::settings::TransportKind;
use super::{CloudroomSession, ThreadHandle, is_out_of_bounds, is_outage, is_thread_deleted};
use crate::core::journal::{Entry, RequestId, Text};
use crate::core::task::spawn_task;
use crate::core::{Code, Error, Result};
use crate::jobs::{
    JobReport, JobStatus, Notice, Stale, State, ThreadId, Watch, WorkKind, recorded_ending,
};

/// How often a thread that cannot be opened is tried again.
const OPEN_AGAIN: Duration = Duration::from_secs(1);

pub struct Follower<'a> {
    pub session: &'a CloudroomSession,
    pub watch: &'a Watch<'a>,
    pub thread: &'a ThreadId,
    /// The request that began the job, if the job was named by it.
    pub entry: Option<&'a Entry>,
}

impl Follower<'_> {
    /// Follows the job of `message`. Without one, it takes the thread's newest and stays with that.
    pub async fn run(&self, mut message: Option<MessageRef>) -> Result<()> {
        let transport = &*self.session.transport;
        let Some(mut handle) = self.open(message.as_ref()).await? else { return Ok(()) };
        let tracked = handle.tracked.clone();
        if message.is_none() {
            message = self.message_before_restart(&handle).await;
        }
        let (mut changes, mut is_message_saved) = (tracked.changes(), message.is_some());
        loop {
            changes.mark_unchanged();
            let (assessed, assessment) = match handle.find(transport, message.clone()).await {
                Ok(found) => found,
                // The thread is gone, which its cached state says too.
                Err(_) => tracked.last_known(message.clone()),
            };
            // What was newest before an outage may not be by now.
            if handle.outage.is_none() {
                message = assessed.clone();
            }
            if let Some(message) = &message {
                tracked.pin(message);
            }

            let is_certain = message.is_some() && assessment.certainty == Certainty::Proved;
            let mut report = self.report(&mut handle, assessed, assessment).await?;
            let state = report.status.state;
            if let Some(outage) = self.check_still_allowed(&mut handle, state).await? {
                (self.watch.post)(self.unread(State::Running, &outage));
                if self.watch.is_last_look {
                    return Ok(());
                }
                sleep(OPEN_AGAIN).await;
                continue;
            }
            let has_ended = is_certain && state.is_final();
            if !has_ended {
                report.stale = handle.stale_reason().map(|reason| stale(&handle, reason));
            } else if self.involves_cli() {
                // The read that showed the ending may yet fail or be cut short, and the daemon
                // would make no other. The hook would then never hear of it.
                tracked.record_endings(transport).await;
            }
            (self.watch.post)(report.clone());
            if self.watch.is_last_look {
                return Ok(());
            }
            // A failure's reason can come after it, so only a completed job is done changing.
            if has_ended && state == State::Completed {
                // A wait that goes on for other jobs has time for a slow read of this one's changes.
                if report.is_work_pending {
                    let work = tracked.late_git_snapshot().await;
                    (self.watch.post)(JobReport { work, is_work_pending: false, ..report });
                }
                return Ok(());
            }
            if !is_message_saved && let Some(message) = &message {
                self.save_message(message);
                is_message_saved = true;
            }

            // An outage ends nothing: the work goes on in the cloud meanwhile. The mirror logs a
            // failed read, and gives it as `outage` below.
            let mut change = pin!(tracked.changed(&mut changes, transport));
            tokio::select! {
                _ = &mut change => {}
                stall = tracked.stall(transport), if !has_ended => {
                    report.stale = Some(stale(&handle, stall.to_string()));
                    (self.watch.post)(report);
                    let _ = change.await;
                }
            }
            handle.outage = tracked.outage();
        }
    }

    /// Adds the answer and the branch to an assessment.
    async fn report(
        &self,
        handle: &mut ThreadHandle,
        message: Option<MessageRef>,
        assessment: Assessment,
    ) -> Result<JobReport> {
        let Assessment { mut status, answer: mut answer_seq, .. } = assessment;
        if status.state.is_under_way() && status.waiting_on.is_empty() {
            answer_seq = None;
        }
        let request_id = message.as_ref().and_then(|message| message.request_id.clone());
        let mut answer = handle.answer(&*self.session.transport, answer_seq).await?;
        if let Some(request) = &request_id
            && answer.is_none()
            && status.state.is_final()
        {
            answer = self.recorded_answer(request).await?;
        }
        // An ending is worth little without its answer, so it is held back until that can be read.
        if answer_seq.is_some() && answer.is_none() && handle.outage.is_some() {
            status.state = State::Running;
        }

        let may_never_end = status.state == State::Running
            && status.waiting_on.iter().any(|work| work.kind == WorkKind::BackgroundCommand);
        let notice = match message {
            Some(MessageRef { message, .. }) if may_never_end => {
                Some(Notice::InterimAnswer { job_key: format!("{} {message:?}", self.thread) })
            }
            _ => None,
        };
        let work = if self.watch.is_last_look {
            None
        } else {
            self.session.finished_work(&handle.tracked, status.state).await
        };
        let is_work_pending =
            work.is_none() && status.state.is_final() && handle.tracked.is_git_snapshot_pending();
        let thread_state = handle.tracked.thread_state();
        let model_now =
            thread_state.snapshot.as_ref().and_then(|it| it.details.cloud.model.clone());
        // A job that was cancelled never ran, so the newest message may be an earlier one.
        let has_run = status.state.is_final() && status.state != State::Cancelled;
        let is_followed_up = has_run
            && request_id.is_some()
            && thread_state.newest().is_ok_and(|newest| newest.request_id != request_id);
        Ok(JobReport {
            is_followed_up,
            thread_id: Some(self.thread.clone()),
            request_id,
            started_at: thread_state.history.last_sent_at(),
            last_event: thread_state.history.extent.head.seq,
            title: thread_state.title().map(str::to_owned),
            model: self.model_sent_to().or(model_now),
            repo: handle.home.github_repo.as_ref().map(ToString::to_string),
            status,
            answer,
            work,
            is_work_pending,
            notice,
            ..JobReport::default()
        })
    }

    /// Whether the job was sent, or is being read, through `room-cli`.
    fn involves_cli(&self) -> bool {
        let note = self.entry.and_then(Note::of);
        !self.session.is_http() || note.is_some_and(|note| note.transport == TransportKind::Cli)
    }

    /// A later message may have changed the thread's model.
    fn model_sent_to(&self) -> Option<String> {
        Note::of(self.entry?)?.model
    }

    /// Fails if the thread or its project has left the allowlist. Gives the outage if the thread has
    /// moved to a project that cannot be read: nothing of it may be shown until that is judged.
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
        match self.session.check_project(&project).await {
            Ok((home, _)) => handle.home = home,
            Err(outage) if has_moved && is_outage(&outage) => return Ok(Some(outage)),
            Err(refusal) if has_moved || is_out_of_bounds(&refusal) => return Err(refusal),
            // A project that cannot be read just now keeps its last verdict.
            Err(_) => {}
        }
        Ok(None)
    }

    /// `None` if the thread cannot be read, and what the journal knows has been posted instead.
    async fn open(&self, message: Option<&MessageRef>) -> Result<Option<ThreadHandle>> {
        loop {
            let late = || Error::new(Code::Timeout, "Cloudroom has not answered yet.");
            let opened = if self.watch.is_last_look {
                self.session.open_last_seen(self.thread, late()).await?.ok_or_else(late)
            } else {
                self.session.open(self.thread).await
            };
            let error = match opened {
                Ok(handle) => return Ok(Some(handle)),
                Err(error) if is_outage(&error) => error,
                Err(error) if is_thread_deleted(&error) && self.entry.is_some() => error,
                Err(error) => return Err(error),
            };
            let report = self.report_without_thread(message, &error).await?;
            let goes_on = report.status.state.is_under_way() && !self.watch.is_last_look;
            (self.watch.post)(report);
            if !goes_on {
                return Ok(None);
            }
            sleep(OPEN_AGAIN).await;
        }
    }

    async fn report_without_thread(
        &self,
        message: Option<&MessageRef>,
        error: &Error,
    ) -> Result<JobReport> {
        if let Some(entry) = self.entry {
            if !self.has_moved_since(entry)
                && let Some(status) = recorded_ending(entry)
            {
                let answer = self.recorded_answer(&entry.id).await?;
                let model = self.model_sent_to();
                return Ok(JobReport { answer, model, ..JobReport::of_request(entry, status) });
            }
            if is_thread_deleted(error) {
                let status = JobStatus::because(State::Unknown, error.to_string());
                return Ok(JobReport::of_request(entry, status));
            }
        }
        // A spawn runs from the moment that it is accepted. Of any other message, nothing is known.
        let is_spawn = message.is_some_and(|it| matches!(it.message, Message::First(_)));
        Ok(self.unread(if is_spawn { State::Running } else { State::Queued }, error))
    }

    /// For a job of which nothing can be shown, because of `outage`.
    fn unread(&self, state: State, outage: &Error) -> JobReport {
        let as_of = self.entry.map(|entry| entry.updated_at);
        JobReport {
            thread_id: Some(self.thread.clone()),
            request_id: self.entry.map(|entry| entry.id.clone()),
            model: self.model_sent_to(),
            status: JobStatus::new(state),
            stale: Some(Stale { as_of, reason: outage.to_string() }),
            ..JobReport::default()
        }
    }

    /// If so, the project that the journal has for it says nothing about the allowlist.
    fn has_moved_since(&self, entry: &Entry) -> bool {
        let now =
            self.session.server.threads.get(self.thread).and_then(|tracked| tracked.project());
        now.zip(Note::of(entry)).is_some_and(|(now, note)| now != note.home.project_id)
    }

    /// The message that this watch was following when an earlier daemon had it.
    async fn message_before_restart(&self, handle: &ThreadHandle) -> Option<MessageRef> {
        if !self.watch.may_be_resumed {
            return None;
        }
        // The store logs a failure. The newest message is then taken.
        let message =
            self.session.server.cache().awaited_message(self.cache_key()?).await.ok()??;
        Some(handle.tracked.thread_state().message_ref(message))
    }

    fn save_message(&self, message: &MessageRef) {
        let (cache, Some(key)) = (self.session.server.cache(), self.cache_key()) else { return };
        // The store logs a failure, which costs only what a restart would remember.
        spawn_task(cache.save_wait(key, message.message.clone()));
    }

    fn cache_key(&self) -> Option<String> {
        Some(format!("{} {}", self.watch.key?, self.thread))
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
    let as_of = handle.tracked.thread_state().snapshot.as_ref().map(|snapshot| snapshot.as_of);
    Stale { as_of, reason }
}
