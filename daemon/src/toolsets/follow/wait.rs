//! `thread_wait`: wait until some or all of several jobs need nothing more from their agents.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::report::{Seen, Waited};
use super::watch::Watcher;
use crate::core::view::Render;
use crate::core::{Call, Code, Error, Result};
use crate::toolsets::cloudroom::Room;

pub const ABOUT: &str = "Wait for jobs and get each one's own answer. States: queued, running (these two keep the wait \
    going), needs_input, paused, completed, failed, interrupted, cancelled, unknown. timed_out is normal: call again \
    with the ids still under way.";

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
pub type Board = watch::Sender<Vec<Option<Seen>>>;

pub async fn wait(room: Arc<Room>, call: Call, input: Input) -> Result<Waited> {
    let Input { ids, until, wait_ms, offset } = input;
    let (until, offset) = (until.unwrap_or_default(), offset.unwrap_or(0));
    if offset > 0 && ids.len() > 1 {
        return Err(Error::invalid("offset", "pages one answer, so it takes a single id"));
    }
    let patience =
        call.patience.unwrap_or(Duration::from_millis(wait_ms.unwrap_or(DEFAULT_WAIT_MS)));
    let give_up = call.end_of_wait(patience.min(Duration::from_hours(24 * 365)));

    let board = Board::new(vec![None; ids.len()]);
    let watchers = ids
        .iter()
        .enumerate()
        .map(|(place, id)| Watcher { room: &room, call: &call, board: &board, place, id }.run());
    let watching = async {
        join_all(watchers).await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = watching => {}
        () = outcome(&call, &board, until, give_up) => {}
    }

    let too_slow = Error::new(Code::Timeout, "Cloudroom did not answer in time.");
    let seen = board.send_replace(Vec::new()).into_iter().zip(&ids);
    let seen: Vec<Seen> =
        seen.map(|(seen, id)| seen.unwrap_or_else(|| Seen::failure(id, &too_slow))).collect();
    let timed_out = !until.is_met(seen.iter());
    for Seen { thread_id, request_id, standing, .. } in &seen {
        room.note_shown(&call, thread_id.as_ref(), request_id.as_ref(), standing.state).await;
    }
    match call.patience {
        Some(_) => Ok(Waited::whole(&seen, timed_out)),
        None => Waited::new(seen, timed_out, offset),
    }
}

/// Returns when the wait is over, and reports progress until then. Even a wait of no length looks at
/// every id once, for as long as the call's deadline allows.
async fn outcome(call: &Call, board: &Board, until: Until, give_up: Instant) {
    let (mut changes, mut reported) = (board.subscribe(), None);
    loop {
        let now = Instant::now();
        let end = {
            let seen = changes.borrow_and_update();
            let has_looked = seen.iter().all(Option::is_some);
            let end = if has_looked { give_up } else { give_up.max(call.deadline()) };
            if now >= end || (has_looked && until.is_met(seen.iter().flatten())) {
                return;
            }
            let states: Vec<_> = seen.iter().flatten().map(|seen| seen.standing.clone()).collect();
            if has_looked && reported.as_ref() != Some(&states) {
                let under_way =
                    states.iter().filter(|standing| standing.state.is_under_way()).count();
                let view = Waited::so_far(seen.iter().flatten()).view();
                call.report(format!("{under_way} of {} still under way", states.len()), view);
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

impl Until {
    fn is_met<'a>(self, mut seen: impl Iterator<Item = &'a Seen>) -> bool {
        let has_ended = |seen: &Seen| !seen.standing.state.is_under_way();
        match self {
            Self::All => seen.all(has_ended),
            Self::Any => seen.any(has_ended),
        }
    }
}
