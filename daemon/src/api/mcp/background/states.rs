//! A wait's result, reduced to ids and states.
//!
//! Most clients present a wake-up as the person's own words, so no field here may hold free text.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::core::journal::RequestId;
use crate::core::tool::Answer;
use crate::core::view::{self, Render, View};
use crate::core::{Code, Error, Result};
use crate::jobs::{GroupId, State, TaskId, ThreadId};

#[derive(Serialize, Deserialize)]
pub struct States {
    #[serde(skip_serializing)]
    pub timed_out: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    groups: Vec<GroupId>,
    /// With a group: how many jobs are in each state.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    counts: BTreeMap<State, usize>,
    results: Vec<Job>,
}

#[derive(Serialize, Deserialize)]
struct Job {
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<RequestId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread_id: Option<ThreadId>,
    state: State,
}

impl States {
    pub fn of(answer: &Answer) -> Result<Self> {
        Self::deserialize(&answer.data).map_err(|cause| Error::new(Code::OperationFailed, cause))
    }

    /// One for each job, or a single one that counts the jobs of a group.
    pub fn lines(&self) -> Vec<String> {
        if self.groups.is_empty() {
            let line =
                |job: &Job| format!("{}: {}", job.id().unwrap_or("an id"), <&str>::from(job.state));
            return self.results.iter().map(line).collect();
        }
        let groups = Vec::from_iter(self.groups.iter().map(GroupId::to_string));
        let counts =
            self.counts.iter().map(|(state, count)| format!("{count} {}", <&str>::from(*state)));
        vec![format!("{}: {}", groups.join(", "), Vec::from_iter(counts).join(", "))]
    }
}

impl Render for States {
    fn view(&self) -> View {
        View::new().list(self.lines().iter().map(|line| view::prose(line)))
    }
}

impl Job {
    fn id(&self) -> Option<&str> {
        // Any words can be made to look like a thread id, so only a known thread's id is repeated.
        let thread_id = self.thread_id.as_deref().filter(|_| self.state != State::Unknown);
        self.task_id.as_deref().or(self.request_id.as_deref()).or(thread_id)
    }
}
