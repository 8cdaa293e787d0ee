//! `job_under_way`: the jobs of roomd's own that go on without anyone's help, for `roomd wait --all`.

use std::sync::Arc;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::core::journal::RequestId;
use crate::core::view::{self, Render, View};
use crate::core::{Call, Code, Result, events};
use crate::jobs::{JobId, JobReport, Jobs, Member, ThreadId, Watch, group};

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
    let reports = join_all(entries.iter().map(|entry| first_report(&jobs, &call, &entry.id))).await;
    for (entry, report) in entries.iter().zip(reports) {
        if let Some(report) = report.filter(|report| report.status.state.is_under_way()) {
            found.ids.push(entry.id.to_string());
            found.threads.extend(report.thread_id);
        }
    }
    Ok(found)
}

/// `None` if the job cannot be followed, as when it runs on another Cloudroom.
async fn first_report(jobs: &Jobs, call: &Call, request: &RequestId) -> Option<JobReport> {
    let (sender, mut reports) = mpsc::unbounded_channel();
    // This cannot fail while the receiver lives.
    let post = move |report: JobReport| _ = sender.send(report);
    let watch = Watch { post: &post, key: call.id(), may_be_resumed: false, is_last_look: false };
    let id = JobId::Request(request.clone());
    tokio::select! {
        report = reports.recv() => return report,
        Err(error) = jobs.follow(&id, &watch) => {
            tracing::debug!(%request, code = error.code(), "an open job cannot be followed");
        }
    }
    reports.try_recv().ok()
}

impl Render for UnderWay {
    fn view(&self) -> View {
        View::new().list(self.ids.iter().map(|id| view::name(id)))
    }
}
