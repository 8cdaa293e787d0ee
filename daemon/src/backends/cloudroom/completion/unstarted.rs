//! The state of a job whose message has had no turn, and why it has had none.

use super::{
    Basis, Evidence, Finding, NOT_READ_YET, Situation, TRANSIT, cloud_error, with_hold_up,
};
use crate::backends::cloudroom::message::{Aliases, Message};
use crate::backends::cloudroom::mirror::history::{History, Mark, What};
use crate::backends::cloudroom::model::{Delivery, Status};
use crate::core::clock::Millis;
use crate::jobs::State;

/// How far an event's time may be trusted to be from this machine's.
const CLOCK_SLACK: Millis = 300_000;

pub fn in_queue(evidence: Evidence) -> Finding {
    let Evidence { situation, is_steady, .. } = evidence;
    let shown = &situation.shown;
    let is_stuck = is_steady && shown.thread.is_at_rest() && !shown.has_undelivered();
    if is_stuck && (shown.is_paused() || shown.thread.status == Status::Error) {
        return Finding::new(State::Paused, Basis::Seen)
            .because("The queue is paused. The next thread_tell resumes it.");
    }
    with_hold_up(Finding::new(State::Queued, Basis::Seen), evidence)
}

pub fn without_turn(message: &Message, aliases: &Aliases, evidence: Evidence) -> Finding {
    let Evidence { situation, history, is_steady, delivery, elapsed } = evidence;
    let shown = &situation.shown;
    let is_ours = |mark: &Mark| matches!(&mark.what, What::Requested { creq, .. } if aliases.creqs.contains(creq));
    let since_request =
        history.marks.iter().rposition(is_ours).map(|place| &history.marks[place..]);
    let sent_at = match message {
        Message::Keyed { sent_at, .. } => Some(*sent_at),
        _ => None,
    };
    let reaches_back = history.extent.floor == 0
        || matches!(message, Message::Queued(_))
        || history
            .marks
            .iter()
            // A skipped event may have no time.
            .find(|mark| mark.at > 0)
            .zip(sent_at)
            .is_some_and(|(oldest, sent)| oldest.at < sent - CLOCK_SLACK);
    if since_request.is_none() && !reaches_back {
        return Finding::new(State::Unknown, Basis::NeedsHistory).because(NOT_READ_YET);
    }

    let is_first = matches!(message, Message::First(_));
    let is_next =
        since_request.map_or(is_first, |later| later.iter().all(|mark| mark.what != What::Started));
    let under_way = if is_next { State::Running } else { State::Queued };
    let error = || {
        since_request
            .and_then(|later| later.iter().find_map(Mark::error))
            .map(str::to_owned)
            .or_else(|| cloud_error(shown))
    };
    let failed = |basis| {
        Finding::new(State::Failed, basis)
            .because(error().unwrap_or("It failed before its turn began.".into()))
    };
    let unknown = |reason| Finding::new(State::Unknown, Basis::Absent).because(reason);
    let is_in_error = shown.thread.status == Status::Error;
    let is_in_transit = shown.has_undelivered()
        || (shown.cloud.pending_delivery.is_none()
            && sent_at.is_some_and(|sent| situation.as_of < sent + TRANSIT));
    // Beside another's turn it would have to be in the queue, unless it is a steer meant for that turn.
    let is_passed_over = since_request.is_none()
        && open_turn(history).is_some_and(|turn| !message.is_steer() || Some(turn.at) > sent_at);

    match delivery {
        _ if !is_steady => Finding::new(under_way, Basis::Absent),
        // A missing sign-in comes with a failed start, but the person can mend it.
        _ if shown.cloud.auth_required == Some(true) => {
            with_hold_up(Finding::new(under_way, Basis::Absent), evidence)
        }
        // Never proved, because a failed start can be retried.
        _ if has_failed_start(situation, history) && is_next => failed(Basis::Seen),
        _ if has_failed_start(situation, history) => Finding::new(State::Paused, Basis::Absent)
            .because("The thread failed to start. Repeat its thread_spawn to retry."),
        Delivery::Failed if message.is_steer() => {
            unknown("The steer was refused, and nothing shows that it was queued instead.")
        }
        Delivery::Failed if since_request.is_some() => failed(Basis::Proved),
        Delivery::Failed if is_in_error => failed(Basis::Absent),
        Delivery::Failed if was_rewound_since(history, sent_at) => {
            unknown("It was cancelled, or it failed and was then rewound.")
        }
        Delivery::Failed => Finding::new(State::Cancelled, Basis::Proved),
        Delivery::NeverSaved if !is_first => {
            unknown("Cloudroom has no turn for it: it never arrived, or it was /compact.")
        }
        _ if is_in_error && is_next => failed(Basis::Absent),
        _ if shown.thread.is_archived() => {
            unknown("The thread was archived before its turn began.")
        }
        _ if (!shown.thread.is_at_rest() && !is_passed_over) || is_in_transit => {
            let finding = Finding::new(under_way, Basis::Absent);
            match cloud_error(shown) {
                Some(error) if is_next && shown.cloud.usage_limit != Some(true) => {
                    finding.in_trouble(format!("It may run later. {error}"), elapsed)
                }
                _ => with_hold_up(finding, evidence),
            }
        }
        _ if is_next && shown.cloud.paused == Some(true) => {
            Finding::new(State::Paused, Basis::Absent).because(
                "It was stopped before its turn began, and may run after the next thread_tell.",
            )
        }
        _ if since_request.is_some() => {
            unknown("It was taken, but had no turn of its own. It may have joined another.")
        }
        _ => unknown(
            "It is in neither the queue nor the events: it was cancelled, rewound or never sent.",
        ),
    }
}

/// `room-cli` lacks the flag, so the events stand in for it.
pub fn has_failed_start(situation: &Situation, history: &History) -> bool {
    let last_step = history
        .marks
        .iter()
        .rev()
        .find(|mark| matches!(mark.what, What::Provisioning { .. } | What::Started));
    let shows_failure = situation.shown.thread.status == Status::Error
        && last_step.is_some_and(|mark| mark.what == What::Provisioning { failed: true });
    situation.shown.cloud.failed_start.unwrap_or(shows_failure)
}

fn was_rewound_since(history: &History, sent_at: Option<Millis>) -> bool {
    history.marks.iter().any(|mark| mark.what == What::Rewound && Some(mark.at) >= sent_at)
}

/// The start of the turn that is running.
fn open_turn(history: &History) -> Option<&Mark> {
    let is_edge = |mark: &&Mark| matches!(mark.what, What::Started | What::Ended { .. });
    history.marks.iter().rfind(is_edge).filter(|mark| mark.what == What::Started)
}
