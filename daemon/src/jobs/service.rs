//! The jobs of all the backends that one caller may see.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::list::{ListPage, ListQuery};
use super::{
    Backend, GroupId, JobId, JobReport, Member, Notice, SentWork, Watch, group, request, sent,
};
use crate::core::tool::Session;
use crate::core::{Call, Core, Result};

pub struct Jobs {
    core: &'static Core,
    backends: Vec<Arc<dyn Backend>>,
    timeout: Duration,
    /// The notices that this caller has been given.
    notices: Mutex<HashSet<Notice>>,
}

impl Session for Jobs {
    fn timeout(&self) -> Duration {
        self.timeout
    }
}

impl Jobs {
    pub fn new(core: &'static Core, backends: Vec<Arc<dyn Backend>>, timeout: Duration) -> Self {
        Self { core, backends, timeout, notices: Mutex::default() }
    }

    /// Reports on a job, until nothing about it can change any more.
    pub async fn follow(&self, id: &JobId, watch: &Watch<'_>) -> Result<()> {
        if let JobId::Request(id) = id {
            return request::follow(self.core, &self.backends, id, watch).await;
        }
        let owner = self.backends.iter().find(|backend| backend.owns(id));
        owner.ok_or_else(JobId::unrecognised)?.follow(id, watch).await
    }

    /// The jobs of a group, in order. Fails unless the caller may know of them all.
    pub async fn members(&self, id: &GroupId) -> Result<Vec<Member>> {
        let members = group::members(self.core, id).await?;
        for member in &members {
            let backend = self.backends.iter().find(|backend| backend.server() == member.server);
            member.check_visible(&**backend.ok_or_else(|| group::unknown(id))?)?;
        }
        Ok(members)
    }

    /// The work that was sent from this directory. A list decides which of its jobs may be shown.
    pub async fn sent_from(&self, directory: String) -> Result<SentWork> {
        let mut work = sent::read(self.core, directory).await?;
        for group in std::mem::take(&mut work.open_groups) {
            // It is refused if it is off this caller's allowlist. The store logs its own faults.
            if self.members(&group).await.is_ok() {
                work.open_groups.push(group);
            }
        }
        Ok(work)
    }

    /// The jobs of every backend, in order. There may be more than the query's limit.
    pub async fn list(&self, query: &ListQuery) -> Result<ListPage> {
        let mut all = ListPage::default();
        for backend in &self.backends {
            let page = backend.list(query).await?;
            all.jobs.extend(page.jobs);
            all.gaps.merge(page.gaps);
            all.failure = all.failure.or(page.failure);
        }
        if all.jobs.is_empty()
            && let Some(failure) = all.failure
        {
            return Err(failure);
        }
        all.jobs.sort_by_key(|job| job.sort_key);
        Ok(all)
    }

    /// See [`Backend::list_changes`].
    pub fn list_changes(&self) -> Option<watch::Receiver<()>> {
        self.backends.iter().find_map(|backend| backend.list_changes())
    }

    pub fn usual_read_time(&self) -> Duration {
        self.backends.iter().map(|backend| backend.usual_read_time()).max().unwrap_or_default()
    }

    /// Whether the caller has to hear of this job now.
    pub fn is_news(&self, report: &JobReport) -> bool {
        let state = report.status.state;
        match &report.notice {
            Some(notice) => !self.notices.lock().contains(notice),
            // Whatever held the job up before an outage may be over by now.
            None if report.stale.is_some() => state.is_final(),
            None => !state.is_under_way(),
        }
    }

    /// This report is about to be given to the caller.
    pub async fn note_shown(&self, call: &Call, report: &JobReport) {
        self.notices.lock().extend(report.notice.clone());
        for backend in &self.backends {
            backend.note_shown(call, report).await;
        }
    }
}
