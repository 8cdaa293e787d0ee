//! `thread_wait`: wait until some or all of several jobs need nothing more from their agents.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::wait_result::{JobReport, WaitOutput};
use super::watch::Watcher;
use crate::backends::cloudroom::CloudroomSession;
use crate::core::view::Render;
use crate::core::{Call, Error, Result};

pub const ABOUT: &str = "Wait for jobs and get each one's own answer. States: queued, running (these two keep the wait \
    going), needs_input, paused, completed, failed, interrupted, cancelled, unknown. An interim_answer is not the result: \
    background work is still open. That, and timed_out, are normal: call again with the ids still under way.";

const DEFAULT_WAIT_MS: u64 = 45_000;

/// Some clients extend their timeout as long as progress comes.
const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// request_ids, task ids, or thread ids, which stand for their newest message.
    #[schemars(length(min = 1, max = 50))]
    ids: Vec<String>,
    /// Default all.
    until: Option<Until>,
    /// Default 45000. 0 only looks.
    #[schemars(range(max = 50_000))]
    wait_ms: Option<u64>,
    /// The next_offset of a truncated answer. Takes a single id.
    offset: Option<usize>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Until {
    #[default]
    All,
    Any,
}

/// What was last seen of each id. `None` until the first look.
pub type Board = watch::Sender<Vec<Option<JobReport>>>;

pub async fn wait(session: Arc<CloudroomSession>, call: Call, input: Input) -> Result<WaitOutput> {
    let Input { ids, until, wait_ms, offset } = input;
    let (until, offset) = (until.unwrap_or_default(), offset.unwrap_or(0));
    if offset > 0 && ids.len() > 1 {
        return Err(Error::invalid("offset", "pages one answer, so it takes a single id"));
    }
    let patience =
        call.patience.unwrap_or(Duration::from_millis(wait_ms.unwrap_or(DEFAULT_WAIT_MS)));
    let give_up = call.end_of_wait(patience.min(Duration::from_hours(24 * 365)));

    let board = Board::new(vec![None; ids.len()]);
    let watchers = |is_last_look| {
        let unseen = board.borrow().iter().map(Option::is_none).collect::<Vec<_>>();
        let (session, call, board) = (&*session, &call, &board);
        let ids = ids.iter().enumerate().filter(move |(place, _)| unseen[*place]);
        join_all(ids.map(move |(place, id)| {
            Watcher { session, call, board, place, id, is_last_look }.run()
        }))
    };
    let watching = async {
        watchers(false).await;
        std::future::pending().await
    };
    // A wait of no length is for looking. Any other keeps close to its time.
    let first_look_by = match patience.is_zero() {
        true => call.deadline(),
        false => Instant::now() + session.transport.stall_limit() / 3,
    };
    let wait =
        Wait { session: &session, call: &call, board: &board, until, give_up, first_look_by };
    tokio::select! {
        biased;
        () = watching => {}
        () = wait.until_over() => {}
    }
    watchers(true).await;

    let seen: Vec<JobReport> = board.send_replace(Vec::new()).into_iter().flatten().collect();
    let timed_out = !wait.is_met(seen.iter().map(Some));
    session.reported.lock().extend(seen.iter().filter_map(|seen| seen.notice.clone()));
    for JobReport { thread_id, request_id, status, .. } in &seen {
        session.note_shown(&call, thread_id.as_ref(), request_id.as_ref(), status.state).await;
    }
    match call.patience {
        Some(_) => Ok(WaitOutput::whole(&seen, timed_out)),
        None => WaitOutput::new(seen, timed_out, offset),
    }
}

struct Wait<'a> {
    session: &'a CloudroomSession,
    call: &'a Call,
    board: &'a Board,
    until: Until,
    give_up: Instant,
    /// The wait lasts this long at least, if some id has not been looked at.
    first_look_by: Instant,
}

impl Wait<'_> {
    /// Returns when the wait is over, and reports progress until then.
    async fn until_over(&self) {
        let (mut changes, mut reported) = (self.board.subscribe(), None);
        loop {
            let now = Instant::now();
            let end = {
                let seen = changes.borrow_and_update();
                let has_looked = seen.iter().all(Option::is_some);
                let end = match (self.is_met(seen.iter().map(Option::as_ref)), has_looked) {
                    (true, true) => now,
                    (true, false) => self.first_look_by,
                    (false, true) => self.give_up,
                    (false, false) => self.give_up.max(self.first_look_by),
                };
                if now >= end {
                    return;
                }
                let states: Vec<_> = seen
                    .iter()
                    .flatten()
                    .map(|seen| (seen.status.clone(), seen.stale.is_some()))
                    .collect();
                if has_looked && reported.as_ref() != Some(&states) {
                    let under_way = states.iter().filter(|(it, _)| it.state.is_under_way()).count();
                    let view = WaitOutput::so_far(seen.iter().flatten()).view();
                    self.call
                        .report(format!("{under_way} of {} still under way", states.len()), view);
                    reported = Some(states);
                }
                end
            };
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(end.min(now + HEARTBEAT)) => reported = None,
            }
        }
    }

    /// `None` stands for an id that has not been looked at.
    fn is_met<'a>(&self, mut seen: impl Iterator<Item = Option<&'a JobReport>>) -> bool {
        let ends_wait = |seen: Option<&JobReport>| seen.is_some_and(|seen| self.is_news(seen));
        match self.until {
            Until::All => seen.all(ends_wait),
            Until::Any => seen.any(ends_wait),
        }
    }

    /// Whether the caller has to hear of this job now.
    fn is_news(&self, seen: &JobReport) -> bool {
        let state = seen.status.state;
        match &seen.notice {
            Some(notice) => !self.session.reported.lock().contains(notice),
            // A hold-up that was last seen before an outage may be over by now.
            None if seen.stale.is_some() => state.is_final(),
            None => !state.is_under_way(),
        }
    }
}
