//! Whether a job shares its thread's work with other jobs. A row has to say so, because its
//! changes are those of the whole thread.

use serde::{Deserialize, Serialize};

use crate::core::view::Line;
use crate::jobs::JobReport;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Relations {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    followed_up: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    work_includes_other_jobs: bool,
}

impl Relations {
    pub fn of(report: &JobReport) -> Self {
        let has_changes = report.work.as_ref().is_some_and(|it| it.work.diffstat.files > 0);
        Self {
            followed_up: report.is_followed_up,
            work_includes_other_jobs: has_changes && (report.is_followed_up || report.has_source),
        }
    }

    pub fn mark_state(self, mut state: Line) -> Line {
        if self.followed_up {
            state.0.push(", followed up".into());
        }
        state
    }

    pub fn mark_changes(self, mut changes: Line) -> Line {
        if self.work_includes_other_jobs && !changes.0.is_empty() {
            changes.0.push(", counting other jobs".into());
        }
        changes
    }
}
