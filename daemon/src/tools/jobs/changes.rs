//! What a finished job has changed, as the rows of waits and lists show it.

use serde::{Deserialize, Serialize};

use crate::core::view::{Line, View};
use crate::jobs::JobReport;
use crate::jobs::git::{Diffstat, GitSnapshot, Work};

/// Empty for a job without a repository, and if its sandbox could not be read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Changes {
    #[serde(skip_serializing_if = "Option::is_none")]
    work: Option<ShownWork>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub changed_nothing: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    work_pending: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum ShownWork {
    Whole(GitSnapshot),
    Counts {
        diffstat: Diffstat,
        #[serde(skip_serializing_if = "Option::is_none")]
        uncommitted: Option<Diffstat>,
    },
}

impl Changes {
    pub fn whole(snapshot: Option<&GitSnapshot>) -> Self {
        let is_unchanged =
            |work: &Work| work.diffstat.is_known_empty() && work.uncommitted.is_none();
        Self {
            changed_nothing: snapshot.is_some_and(|snapshot| is_unchanged(&snapshot.work)),
            work: snapshot.cloned().map(ShownWork::Whole),
            work_pending: false,
        }
    }

    pub fn of_report(report: &JobReport) -> Self {
        Self { work_pending: report.is_work_pending, ..Self::whole(report.work.as_ref()) }
    }

    pub fn without_branch(snapshot: Option<&GitSnapshot>) -> Self {
        let mut changes = Self::whole(snapshot);
        changes.leave_out_branch();
        changes
    }

    pub fn leave_out_branch(&mut self) {
        let counts = self.counts();
        self.work =
            counts.map(|(diffstat, uncommitted)| ShownWork::Counts { diffstat, uncommitted });
    }

    pub fn branch(&self) -> Option<&str> {
        match self.work.as_ref()? {
            ShownWork::Whole(snapshot) => snapshot.work.branch.as_deref(),
            ShownWork::Counts { .. } => None,
        }
    }

    /// For the columns "Changes" and "Uncommitted".
    pub fn cells(&self) -> [Line; 2] {
        if self.work_pending {
            return ["being read".into(), Line::default()];
        }
        let Some((diffstat, uncommitted)) = self.counts() else { return Default::default() };
        let committed = match diffstat.files {
            0 if self.changed_nothing => "nothing".into(),
            0 if diffstat.is_known_empty() => "no commits".into(),
            _ => diffstat.line(),
        };
        [committed, uncommitted.map(|stat| stat.line()).unwrap_or_default()]
    }

    /// Adds its rows to a card.
    pub fn describe(&self, view: View) -> View {
        let view = view
            .field_if("Changed", self.changed_nothing.then_some("nothing"))
            .field_if("Changes", self.work_pending.then_some("still being read. Ask again soon"));
        match &self.work {
            Some(ShownWork::Whole(snapshot)) => snapshot.describe(view),
            Some(ShownWork::Counts { .. }) | None => view,
        }
    }

    /// Of what is committed, and of what is not.
    fn counts(&self) -> Option<(Diffstat, Option<Diffstat>)> {
        Some(match self.work.as_ref()? {
            ShownWork::Whole(GitSnapshot { work, .. }) => (work.diffstat, work.uncommitted),
            ShownWork::Counts { diffstat, uncommitted } => (*diffstat, *uncommitted),
        })
    }
}
