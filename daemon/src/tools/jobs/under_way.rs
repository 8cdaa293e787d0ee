//! `job_under_way`: the jobs of roomd's own that go on without anyone's help, for `roomd wait --all`.

use std::sync::Arc;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::core::journal::Entry;
use crate::core::view::{self, Render, View};
use crate::core::{Call, Code, Result, events};
use crate::jobs::{Jobs, Member, NamedJob, ThreadId, group};

pub const ABOUT: &str = "List the groups, spawns and tells that are under way.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {}

#[derive(Default, Serialize, Deserialize)]
pub struct UnderWay {
    /// Groups, and requests that are in none of them.
    pub ids: Vec<String>,
    /// The threads that these run on.
    pub threads: Vec<ThreadId>,
}

pub async fn under_way(jobs: Arc<Jobs>, call: Call, _: Input) -> Result<UnderWay> {
    let core = call.caller.core;
    let (mut found, mut in_groups) = (UnderWay::default(), Vec::new());
    for id in group::open_ids(core).await? {
        let mut members: Vec<Member> = match jobs.members(&id).await {
            // It runs on another Cloudroom.
            Err(error) if error.is(Code::UnknownId) => continue,
            members => members?,
        };
        members.retain(|member| member.status().state.is_under_way());
        if !members.is_empty() {
            found.ids.push(id.to_string());
        }
        for member in members {
            found.threads.extend(member.thread_id);
            in_groups.push(member.request_id);
        }
    }

    let mut entries = core.journal.unended(events::LIFETIME).await?;
    entries.retain(|it| core.turn_started_by(&it.tool).is_some() && !in_groups.contains(&it.id));
    let named = |entry: Entry| NamedJob { id: entry.id.to_string(), member: None };
    let open: Vec<NamedJob> = entries.into_iter().map(named).collect();
    let deadline = Instant::now() + jobs.usual_read_time();
    let reports = join_all(open.iter().map(|job| jobs.look(job, deadline))).await;
    for (job, report) in open.into_iter().zip(reports) {
        if report.status.state.is_under_way() {
            found.ids.push(job.id);
            found.threads.extend(report.thread_id);
        }
    }
    Ok(found)
}

impl Render for UnderWay {
    fn view(&self) -> View {
        View::new().list(self.ids.iter().map(|id| view::name(id)))
    }
}
