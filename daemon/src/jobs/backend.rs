//! What a system that runs jobs has to offer.

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;

use super::list::{ListPage, ListQuery};
use super::{JobId, JobReport};
use crate::core::journal::Entry;
use crate::core::{Call, Result};

/// One system that runs jobs, as one caller may see it.
#[async_trait]
pub trait Backend: Send + Sync {
    /// The name under which the journal keeps its requests.
    fn server(&self) -> &str;

    /// Whether this is the id of one of its threads or tasks.
    fn owns(&self, id: &JobId) -> bool;

    /// Whether this request of its own starts a job. Fails if the caller may not know of it.
    fn starts_job(&self, entry: &Entry) -> Result<bool>;

    /// Fails if the caller may not know of jobs in this repository, given as `owner/name`.
    fn check_repo(&self, _repo: &str) -> Result<()> {
        Ok(())
    }

    /// Reports on a job that it [owns](Self::owns), until nothing about it can change any more.
    async fn follow(&self, id: &JobId, watch: &Watch<'_>) -> Result<()>;

    /// The same for a request that [starts a job](Self::starts_job), and may have been sent.
    async fn follow_request(&self, entry: &Entry, watch: &Watch<'_>) -> Result<()>;

    async fn list(&self, query: &ListQuery) -> Result<ListPage>;

    /// Is marked whenever its list may have changed. `None` if it hears of no changes.
    fn list_changes(&self) -> Option<watch::Receiver<()>> {
        None
    }

    /// How long its first report on a job takes at most, when all is well.
    fn usual_read_time(&self) -> Duration {
        Duration::ZERO
    }

    /// This report is about to be given to the caller.
    async fn note_shown(&self, _call: &Call, _report: &JobReport) {}
}

/// Where the reports on one job go, and how they are to be made.
pub struct Watch<'a> {
    pub post: &'a (dyn Fn(JobReport) + Sync),
    /// Stays the same when a restart of the daemon makes the watch begin again. `None` for a look.
    pub key: Option<&'a str>,
    /// Whether an earlier daemon may have had this watch.
    pub may_be_resumed: bool,
    /// There is no time left to read anything. Post what was last known, and return.
    pub is_last_look: bool,
}
