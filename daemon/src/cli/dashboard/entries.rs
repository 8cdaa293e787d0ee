//! The rows of the dashboard's list.

use crate::core::consent::Pending;
use crate::jobs::State;
use crate::tools::jobs::overview::{GroupRow, JobRow, Overview};

#[derive(Clone)]
pub enum Entry {
    Consent(Pending),
    Group(GroupRow),
    Job { job: Box<JobRow>, is_in_group: bool },
}

impl Entry {
    pub fn all(overview: &Overview) -> Vec<Self> {
        let mut entries: Vec<Self> = overview.consents.iter().cloned().map(Self::Consent).collect();
        for section in &overview.sections {
            let is_in_group = section.group.is_some();
            entries.extend(section.group.clone().map(Self::Group));
            let jobs = section.jobs.iter().cloned().map(Box::new);
            entries.extend(jobs.map(|job| Self::Job { job, is_in_group }));
        }
        entries
    }

    /// Stays the same while the list changes around it.
    pub fn key(&self) -> &str {
        match self {
            Self::Consent(pending) => &pending.digest,
            Self::Group(group) => &group.id,
            Self::Job { job, .. } => job.key(),
        }
    }

    /// Outside text.
    pub fn label(&self) -> &str {
        match self {
            Self::Consent(pending) => &pending.tool,
            Self::Group(group) => &group.id,
            Self::Job { job, .. } => &job.label,
        }
    }

    pub fn job(&self) -> Option<&JobRow> {
        match self {
            Self::Job { job, .. } => Some(job),
            Self::Consent(_) | Self::Group(_) => None,
        }
    }

    pub fn thread_id(&self) -> Option<&str> {
        self.job()?.thread_id.as_deref()
    }

    pub fn can_be_retried(&self) -> bool {
        match self {
            Self::Consent(_) => false,
            Self::Group(group) => group.unsuccessful > 0,
            Self::Job { job, .. } => job.state.is_unsuccessful() && !job.is_task(),
        }
    }

    pub fn needs_person(&self) -> bool {
        let is_held_up = |job: &JobRow| matches!(job.state, State::NeedsInput | State::Paused);
        matches!(self, Self::Consent(_)) || self.job().is_some_and(is_held_up)
    }
}
