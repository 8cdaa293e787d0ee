//! Cloudroom as a [`Backend`].

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;

use super::follow::Follower;
use super::message::Note;
use super::{CloudroomSession, list};
use crate::core::journal::Entry;
use crate::core::{Call, Code, Error, Result};
use crate::jobs::list::{ListPage, ListQuery};
use crate::jobs::{Backend, JobId, JobReport, JobStatus, State, Watch};

#[async_trait]
impl Backend for CloudroomSession {
    fn server(&self) -> &str {
        self.server.name()
    }

    fn owns(&self, id: &JobId) -> bool {
        matches!(id, JobId::Thread(_))
    }

    fn starts_job(&self, entry: &Entry) -> Result<bool> {
        if self.server.core.turn_started_by(&entry.tool).is_none() {
            return Ok(false);
        }
        match Note::of(entry) {
            Some(note) => self.allow(&note.home)?,
            None if entry.stage.may_have_been_sent() => {
                return Err(Error::new(Code::OperationFailed, "Its record cannot be read."));
            }
            None => {}
        }
        Ok(true)
    }

    fn check_repo(&self, repo: &str) -> Result<()> {
        self.allow_repo(&repo.parse().map_err(|rule| Error::invalid("github_repo", rule))?)
    }

    async fn follow(&self, id: &JobId, watch: &Watch<'_>) -> Result<()> {
        let JobId::Thread(thread) = id else { return Ok(()) };
        Follower { session: self, watch, thread, entry: None }.run(None).await
    }

    async fn follow_request(&self, entry: &Entry, watch: &Watch<'_>) -> Result<()> {
        let Some((thread, message)) = self.track(entry).await else {
            let reason = "Its thread is not known. Repeat the thread_spawn to learn it.";
            (watch.post)(JobReport::of_request(entry, JobStatus::because(State::Unknown, reason)));
            return Ok(());
        };
        Follower { session: self, watch, thread: &thread, entry: Some(entry) }
            .run(Some(message))
            .await
    }

    async fn list(&self, query: &ListQuery) -> Result<ListPage> {
        self.server.cache().consistently(|| list::read(self, query)).await
    }

    fn list_changes(&self) -> Option<watch::Receiver<()>> {
        self.is_http().then(|| self.server.list_changes())
    }

    fn usual_read_time(&self) -> Duration {
        self.transport.stall_limit() / 3
    }

    async fn note_shown(&self, call: &Call, report: &JobReport) {
        let JobReport { thread_id, request_id, status, .. } = report;
        self.note_ending_shown(call, thread_id.as_ref(), request_id.as_ref(), status.state).await;
    }
}
