//! Keeps the latest report on a job that the scheduler waits for.
//!
//! The journal has only proved endings. That a job is held up, could not start or has lost its
//! thread is known only to its backend.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Signals;
use crate::core::task::spawn_task;
use crate::core::{Code, Core};
use crate::jobs::{JobId, JobReport, Jobs, State, Watch};

const FOLLOW_AGAIN: Duration = Duration::from_secs(5);

/// Follows one job until it is dropped.
pub struct Follower {
    latest: Arc<Mutex<Option<Seen>>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub struct Seen {
    pub state: State,
    pub answer: Option<Arc<str>>,
}

impl Follower {
    /// `key` names the watch across restarts, so that a thread's id goes on meaning the same job.
    pub fn start(core: &'static Core, jobs: Arc<Jobs>, id: JobId, key: String) -> Self {
        let latest = Arc::new(Mutex::new(None));
        let task = spawn_task(follow(core, jobs, id, key, latest.clone()));
        Self { latest, _task: AbortOnDropHandle::new(task) }
    }

    /// `None` until the job has been read.
    pub fn latest(&self) -> Option<Seen> {
        self.latest.lock().clone()
    }
}

async fn follow(
    core: &'static Core,
    jobs: Arc<Jobs>,
    id: JobId,
    key: String,
    latest: Arc<Mutex<Option<Seen>>>,
) {
    let note = |state: State, answer: Option<Arc<str>>| {
        let before = latest.lock().replace(Seen { state, answer });
        if before.is_none_or(|before| before.state != state) {
            core.shared::<Signals>().wake.notify_one();
        }
    };
    let post = |report: JobReport| {
        // An outage says nothing about the job.
        if report.stale.is_none() {
            note(report.status.state, report.answer);
        }
    };
    let watch = Watch { post: &post, key: Some(&key), may_be_resumed: true, is_last_look: false };
    loop {
        match jobs.follow(&id, &watch).await {
            Ok(()) if latest.lock().as_ref().is_some_and(|seen| seen.state.is_final()) => return,
            Ok(()) => {}
            // The store logs the fault.
            Err(error) if error.is(Code::StorageUnavailable) => {}
            Err(error) => {
                tracing::warn!(?id, code = error.code(), "a job of a group cannot be followed");
                note(State::Unknown, None);
            }
        }
        tokio::time::sleep(FOLLOW_AGAIN).await;
    }
}
