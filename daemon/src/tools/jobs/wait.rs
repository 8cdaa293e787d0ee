//! `thread_wait`: wait until some or all of several jobs need nothing more from their agents.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::wait_result::{Awaited, WaitOutput};
use crate::core::view::Render;
use crate::core::wait_limits::PROGRESS_INTERVAL;
use crate::core::{Call, Result};
use crate::jobs::{JobReport, Jobs, NamedJob, Notice, Watch};

pub const NAME: &str = "thread_wait";
pub const ABOUT: &str = "Wait for jobs and get each one's own answer. States: queued, running (these two keep the wait \
    going), needs_input, paused, completed, failed, interrupted, cancelled, unknown. An interim_answer is not the result: \
    background work is still open. That, and timed_out, are normal: call again with the ids still under way.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// request_ids, groups, task ids, or thread ids, which stand for their newest message.
    #[schemars(length(min = 1, max = 50))]
    ids: Vec<String>,
    /// Default all.
    until: Option<Until>,
    /// Default {default}. 0 only looks.
    wait_ms: Option<u64>,
    /// Best for long jobs. On will_wake: true, end your turn: a message will wake you.
    #[expect(dead_code, reason = "the MCP server acts on it, since only it knows the client")]
    background: Option<bool>,
    /// A next_offset: of the result, or of an answer if its id is given alone.
    offset: Option<usize>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Until {
    #[default]
    All,
    Any,
}

/// One call of the tool.
struct Wait<'a> {
    jobs: &'a Jobs,
    call: &'a Call,
    ids: &'a [NamedJob],
    until: Until,
    /// The latest on each id. `None` until its first report.
    latest: watch::Sender<Vec<Option<Awaited>>>,
    give_up_at: Instant,
    /// The wait lasts this long at least, while some id has had no report.
    first_reports_by: Instant,
}

pub async fn wait(jobs: Arc<Jobs>, call: Call, input: Input) -> Result<WaitOutput> {
    let Input { ids, until, wait_ms, offset, .. } = input;
    let offset = offset.unwrap_or(0);
    let ids = call.bounded(jobs.expand(&ids)).await?;
    // A later page of a table belongs to a wait that is over.
    let wait_ms = if offset > 0 && ids.len() > 1 { Some(0) } else { wait_ms };
    let length = call.wait_length(wait_ms)?;
    // A wait of no length is for looking, so it takes as long as that needs.
    let first_reports_by =
        if length.is_zero() { call.deadline() } else { Instant::now() + jobs.usual_read_time() };
    let wait = Wait {
        jobs: &jobs,
        call: &call,
        ids: &ids,
        until: until.unwrap_or_default(),
        latest: watch::Sender::new(vec![None; ids.len()]),
        give_up_at: call.end_of_wait(length.min(Duration::from_hours(24 * 365))),
        first_reports_by,
    };

    let following = async {
        wait.follow_unreported(false).await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = following => {}
        () = wait.until_over() => {}
    }
    wait.follow_unreported(true).await;

    let latest = wait.latest.send_replace(Vec::new());
    let timed_out = !wait.is_met(&latest);
    let results: Vec<Awaited> = latest.into_iter().flatten().collect();
    if call.wait_mode.shows_result(timed_out) {
        join_all(results.iter().map(|result| jobs.note_shown(&call, &result.report))).await;
    }
    match call.wait_limit {
        Some(_) => Ok(WaitOutput::whole(&results, timed_out)),
        None => WaitOutput::new(results, timed_out, offset),
    }
}

impl Wait<'_> {
    /// Follows each id that has had no report yet.
    async fn follow_unreported(&self, is_last_look: bool) {
        let unreported: Vec<usize> =
            (0..self.ids.len()).filter(|index| self.latest.borrow()[*index].is_none()).collect();
        join_all(unreported.into_iter().map(|index| self.follow(index, is_last_look))).await;
    }

    async fn follow(&self, index: usize, is_last_look: bool) {
        let is_person = self.call.caller.is_person();
        let post = |mut report: JobReport| {
            // The terminal shows an interim answer as progress, and waits on.
            report
                .notice
                .take_if(|notice| is_person && matches!(notice, Notice::InterimAnswer { .. }));
            self.post(index, Awaited { report, fault: None });
        };
        let watch = Watch {
            post: &post,
            key: Some(self.call.id()),
            // Unlike the shim, the terminal does not say when it sends a call again.
            may_be_resumed: is_person || !self.call.age.is_zero(),
            is_last_look,
        };
        let typed = &self.ids[index].id;
        let follow = async { self.jobs.follow(&typed.parse()?, &watch).await };
        if let Err(error) = follow.await {
            self.post(index, Awaited::failure(typed, &error));
        }
    }

    fn post(&self, index: usize, mut result: Awaited) {
        self.ids[index].describe(&mut result.report);
        self.latest.send_if_modified(|latest| {
            let has_changed = latest[index].as_ref() != Some(&result);
            latest[index] = Some(result);
            has_changed
        });
    }

    /// Returns when the wait is over, and reports progress until then.
    async fn until_over(&self) {
        let (mut changes, mut reported) = (self.latest.subscribe(), None);
        loop {
            let now = Instant::now();
            let end = {
                let latest = changes.borrow_and_update();
                let has_all_reports = latest.iter().all(Option::is_some);
                let end = match (self.is_met(&latest), has_all_reports) {
                    (true, true) => now,
                    (true, false) => self.first_reports_by,
                    (false, true) => self.give_up_at,
                    (false, false) => self.give_up_at.max(self.first_reports_by),
                };
                if now >= end {
                    return;
                }
                let reports = latest.iter().flatten().map(|result| &result.report);
                let progress: Vec<_> =
                    reports.map(|it| (it.status.clone(), it.stale.is_some())).collect();
                if has_all_reports && reported.as_ref() != Some(&progress) {
                    let under_way =
                        progress.iter().filter(|(it, _)| it.state.is_under_way()).count();
                    let summary = format!("{under_way} of {} still under way", progress.len());
                    self.call.report(summary, WaitOutput::so_far(latest.iter().flatten()).view());
                    reported = Some(progress);
                }
                end
            };
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(end.min(now + PROGRESS_INTERVAL)) => reported = None,
            }
        }
    }

    fn is_met(&self, latest: &[Option<Awaited>]) -> bool {
        let ends_wait = |result: &Option<Awaited>| {
            result.as_ref().is_some_and(|it| self.jobs.is_news(&it.report))
        };
        match self.until {
            Until::All => latest.iter().all(ends_wait),
            Until::Any => latest.iter().any(ends_wait),
        }
    }
}
