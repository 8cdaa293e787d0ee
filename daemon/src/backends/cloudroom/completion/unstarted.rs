//! The state of a job whose message has had no turn, and why it has had none.

use super::explanation::explain;
use super::{
    Assessment, Certainty, Evidence, NOT_READ_YET, TRANSIT, ThreadSnapshot, cloud_error,
    with_hold_up,
};
use crate::backends::cloudroom::history::{History, LifecycleEvent, LifecycleKind};
use crate::backends::cloudroom::message::{Aliases, Message};
use crate::backends::cloudroom::model::{Delivery, Status};
use crate::core::clock::Millis;
use crate::jobs::State;

/// How far Cloudroom's clock may differ from this machine's.
const CLOCK_SLACK: Millis = 300_000;

pub fn in_queue(evidence: Evidence) -> Assessment {
    let Evidence { snapshot, is_steady, .. } = evidence;
    let details = &snapshot.details;
    let is_stuck = is_steady && details.thread.is_at_rest() && !details.has_undelivered();
    if is_stuck && (details.is_paused() || details.thread.status == Status::Error) {
        explain!(evidence, "The thread is not working, and is paused or in error.");
        return Assessment::new(State::Paused, Certainty::Found)
            .because("The queue is paused. The next thread_tell resumes it.");
    }
    with_hold_up(Assessment::new(State::Queued, Certainty::Found), evidence)
}

pub fn without_turn(message: &Message, aliases: &Aliases, evidence: Evidence) -> Assessment {
    let Evidence { snapshot, history, is_steady, delivery, .. } = evidence;
    let details = &snapshot.details;
    let is_request = |event: &LifecycleEvent| matches!(event.what, LifecycleKind::Requested { .. });
    let since_request =
        history.last_among(aliases.as_messages(), is_request).map(|at| &history.lifecycle[at..]);
    let sent_at = match message {
        Message::Keyed { sent_at, .. } => Some(*sent_at),
        _ => None,
    };
    let reaches_back = history.extent.floor == 0
        || matches!(message, Message::Queued(_))
        || history
            .lifecycle
            .iter()
            // A skipped event may have no time.
            .find(|event| event.at > 0)
            .zip(sent_at)
            .is_some_and(|(oldest, sent)| oldest.at < sent - CLOCK_SLACK);
    if since_request.is_none() && !reaches_back {
        explain!(evidence, "It may be among events that have not been read.");
        return Assessment::new(State::Unknown, Certainty::NeedsHistory).because(NOT_READ_YET);
    }

    let is_first = matches!(message, Message::First(_));
    let is_next = since_request
        .map_or(is_first, |later| later.iter().all(|event| event.what != LifecycleKind::Started));
    let under_way = if is_next { State::Running } else { State::Queued };
    let error = || {
        since_request
            .and_then(|later| later.iter().find_map(LifecycleEvent::error))
            .map(str::to_owned)
            .or_else(|| cloud_error(details))
    };
    let failed = |certainty| {
        Assessment::new(State::Failed, certainty)
            .because(error().unwrap_or("It failed before its turn began.".into()))
    };
    let unknown = |reason| Assessment::new(State::Unknown, Certainty::Absent).because(reason);
    let is_in_error = details.thread.status == Status::Error;
    let is_in_transit = details.has_undelivered()
        || (details.cloud.pending_delivery.is_none()
            && sent_at.is_some_and(|sent| snapshot.as_of < sent + TRANSIT));
    // While another message's turn runs, this one would be in the queue, unless it steers that turn.
    let is_passed_over = since_request.is_none()
        && open_turn(history)
            .is_some_and(|turn| !message.is_steer() || sent_at.is_none_or(|sent| turn.at > sent));

    if let Some([request, ..]) = since_request {
        explain!(evidence, "Cloudroom recorded the message at seq {}.", request.row.seq);
    }
    if !is_steady {
        return Assessment::new(under_way, Certainty::Absent);
    }
    // A missing sign-in comes with a failed start, but the person can fix it.
    if details.cloud.auth_required == Some(true) {
        return with_hold_up(Assessment::new(under_way, Certainty::Absent), evidence);
    }
    if has_failed_start(snapshot, history) {
        explain!(
            evidence,
            "The flag failedStart, or the last provisioning event, shows a failed start."
        );
        if is_next {
            // Never proved, because a failed start can be retried.
            return failed(Certainty::Found);
        }
        return Assessment::new(State::Paused, Certainty::Absent)
            .because("The thread failed to start. Repeat its thread_spawn to retry.");
    }
    if *delivery == Delivery::Failed {
        explain!(evidence, "The lookup of its key says that it failed or was cancelled.");
        return if message.is_steer() {
            unknown("The steer was refused, and nothing shows that it was queued instead.")
        } else if since_request.is_some() {
            failed(Certainty::Proved)
        } else if is_in_error {
            failed(Certainty::Absent)
        } else if was_rewound_since(history, sent_at) {
            unknown("It was cancelled, or it failed and was then rewound.")
        } else {
            Assessment::new(State::Cancelled, Certainty::Proved)
        };
    }
    if *delivery == Delivery::NeverSaved && !is_first {
        explain!(evidence, "The lookup of its key says that Cloudroom never saved it.");
        return unknown("Cloudroom has no turn for it: it never arrived, or it was /compact.");
    }
    if is_in_error && is_next {
        explain!(
            evidence,
            "It was next to run, so the thread's error status counts as its failure."
        );
        return failed(Certainty::Absent);
    }
    if details.thread.is_archived() {
        explain!(evidence, "The thread is archived.");
        return unknown("The thread was archived before its turn began.");
    }
    if (!details.thread.is_at_rest() && !is_passed_over) || is_in_transit {
        if is_in_transit {
            explain!(
                evidence,
                "It may be on its way: pendingDelivery is above 0, or it was only just sent."
            );
        } else {
            explain!(evidence, "The thread is busy, so its turn may still come.");
        }
        let assessment = Assessment::new(under_way, Certainty::Absent);
        return match cloud_error(details) {
            Some(error) if is_next && details.cloud.usage_limit != Some(true) => {
                explain!(evidence, "The thread's Cloud status has an error.");
                assessment.in_trouble(format!("It may run later. {error}"), evidence)
            }
            _ => with_hold_up(assessment, evidence),
        };
    }
    if is_next && details.cloud.paused == Some(true) {
        explain!(evidence, "The flag paused is set.");
        return Assessment::new(State::Paused, Certainty::Absent).because(
            "It was stopped before its turn began, and may run after the next thread_tell.",
        );
    }
    explain!(evidence, "Nothing is on its way to the thread, so no turn can come for it.");
    if since_request.is_some() {
        unknown("It was taken, but had no turn of its own. It may have joined another.")
    } else {
        unknown(
            "It is in neither the queue nor the events: it was cancelled, rewound or never sent.",
        )
    }
}

/// `room-cli` lacks the flag, so the events stand in for it.
pub fn has_failed_start(snapshot: &ThreadSnapshot, history: &History) -> bool {
    let last_step = history.lifecycle.iter().rev().find(|event| {
        matches!(event.what, LifecycleKind::Provisioning { .. } | LifecycleKind::Started)
    });
    let shows_failure = snapshot.details.thread.status == Status::Error
        && last_step
            .is_some_and(|event| event.what == LifecycleKind::Provisioning { failed: true });
    snapshot.details.cloud.failed_start.unwrap_or(shows_failure)
}

fn was_rewound_since(history: &History, sent_at: Option<Millis>) -> bool {
    history.lifecycle.iter().any(|event| {
        event.what == LifecycleKind::Rewound && sent_at.is_none_or(|sent| event.at >= sent)
    })
}

/// The start of the turn that is running.
fn open_turn(history: &History) -> Option<&LifecycleEvent> {
    let is_edge = |event: &&LifecycleEvent| {
        matches!(event.what, LifecycleKind::Started | LifecycleKind::Ended { .. })
    };
    history.lifecycle.iter().rfind(is_edge).filter(|event| event.what == LifecycleKind::Started)
}
