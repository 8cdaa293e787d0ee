//! What a backend reports of one job, each time that something about it changes.

use std::sync::Arc;

use super::git::GitSnapshot;
use super::{GroupId, JobStatus, TaskId, ThreadId};
use crate::core::clock::Millis;
use crate::core::journal::{Entry, RequestId};

#[derive(Clone, Default, PartialEq)]
pub struct JobReport {
    pub thread_id: Option<ThreadId>,
    pub request_id: Option<RequestId>,
    pub task_id: Option<TaskId>,
    /// Set if the job was asked for through its group.
    pub group: Option<GroupId>,
    /// Its name in that group.
    pub name: Option<String>,
    pub title: Option<String>,
    pub model: Option<String>,
    /// `owner/name`.
    pub repo: Option<String>,
    pub status: JobStatus,
    /// When its thread was last given a message, or its task began.
    pub started_at: Option<Millis>,
    /// The number of the newest event in its thread.
    pub last_event: u32,
    /// An interim answer while the status has `waiting_on`.
    pub answer: Option<Arc<str>>,
    pub work: Option<GitSnapshot>,
    /// `work` is missing only because it is still being read.
    pub is_work_pending: bool,
    pub stale: Option<Stale>,
    /// It has ended, and its thread has had a later message.
    pub is_followed_up: bool,
    /// It forks another job of its group, or follows up on one.
    pub has_source: bool,
    pub notice: Option<Notice>,
}

/// The backend cannot be read, so the job is as it was last known.
#[derive(Clone, PartialEq)]
pub struct Stale {
    /// `None` if it has never been read.
    pub as_of: Option<Millis>,
    pub reason: String,
}

/// News that a caller should hear promptly and once, although the job goes on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Notice {
    /// A background command holds the job, and may never end. The key tells the job from all others.
    InterimAnswer {
        job_key: String,
    },
    NeedsConsent(RequestId),
}

impl JobReport {
    /// For a request of which only its journal entry is known.
    pub fn of_request(entry: &Entry, status: JobStatus) -> Self {
        Self {
            thread_id: entry.target.as_ref().and_then(|target| target.parse().ok()),
            request_id: Some(entry.id.clone()),
            status,
            ..Self::default()
        }
    }
}
