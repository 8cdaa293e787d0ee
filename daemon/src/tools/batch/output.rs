//! What a batch answers with.

use serde::{Deserialize, Serialize};

use crate::core::journal::RequestId;
use crate::core::view::{self, Line, RESULT_BYTES, Render, View};
use crate::jobs::{GroupId, JobName, State, is_zero};
use crate::tools::files::Sent;
use crate::words;

/// Room in a result for all but its rows.
const OTHER_BYTES: usize = 700;

#[derive(Serialize, Deserialize)]
pub struct BatchOutput {
    pub group: GroupId,
    pub jobs: Vec<JobRow>,
    /// How many jobs did not fit in the result.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_jobs: usize,
    /// What to do next, for an agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Set if nothing starts the daemon again by itself, or if local work stays behind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    #[serde(flatten)]
    pub sent: Sent,
    /// Whether some job has to wait for another to end.
    #[serde(skip)]
    pub(super) has_later_jobs: bool,
}

#[derive(Serialize, Deserialize)]
pub struct JobRow {
    pub name: JobName,
    pub request_id: RequestId,
    pub state: State,
}

impl BatchOutput {
    pub(super) fn new(group: GroupId, jobs: Vec<JobRow>) -> Self {
        let (more_jobs, note, warning, sent, has_later_jobs) = Default::default();
        Self { group, jobs, more_jobs, note, warning, sent, has_later_jobs }
    }

    /// Leaves out the rows that would make the result too long for an agent.
    pub(super) fn cut_to_fit(&mut self) {
        let mut spent = OTHER_BYTES + view::weight(&self.sent) + view::weight(&self.warning);
        let fits = |row: &&JobRow| {
            spent += view::weight(row);
            spent <= RESULT_BYTES
        };
        let shown = self.jobs.iter().take_while(fits).count();
        self.more_jobs = self.jobs.len() - shown;
        self.jobs.truncate(shown);
    }
}

impl Render for BatchOutput {
    fn view(&self) -> View {
        let row = |job: &JobRow| {
            [view::name(&job.name), view::name(&job.request_id), view::state(job.state)]
                .map(Line::from)
        };
        let count = view::count(self.jobs.len() + self.more_jobs, "job");
        View::new()
            .line(words!["Accepted ", count, " in the group ", view::name(&self.group)])
            .table(["Name", "Request", "State"], self.jobs.iter().map(row))
            .line_if(view::more(self.more_jobs))
            .then(self.sent.describe(View::new()))
            .line_if(self.note.as_deref().map(view::prose))
            .line_if(self.warning.as_deref().map(view::prose))
    }
}
