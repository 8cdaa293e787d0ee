//! What became of one message, as a pure function of its thread's events and state.
//!
//! Only the `turn/completed` of the turn that accepted the message proves an ending. Sometimes none
//! ever comes, and the rest of this module says why, so that nobody waits for it.

use serde::{Deserialize, Serialize};

use super::message::{Aliases, Message};
use super::mirror::history::{History, Mark, What};
use super::model::{Delivery, Queued, Shown, Status};
use crate::core::clock::Millis;
use crate::core::jobs::{Standing, State};
use crate::core::view::inert;

/// How far an event's time may be trusted to be from this machine's.
const CLOCK_SLACK: Millis = 300_000;

/// How long a message may take to show, where nothing tells of messages on their way.
const TRANSIT: Millis = 5000;

const NOT_READ_YET: &str = "Its events have not been read yet.";

/// A thread's state, apart from its events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Situation {
    pub shown: Shown,
    pub queue: Vec<Queued>,
    pub needs_input: bool,
    pub as_of: Millis,
}

#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub situation: &'a Situation,
    pub history: &'a History,
    /// Whether the state was read between two equal readings of the events, and after the message
    /// was sent. Only then does the absence of an event mean anything.
    pub is_steady: bool,
    pub delivery: &'a Delivery,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    pub standing: Standing,
    /// The `seq` of the turn's own final text.
    pub answer: Option<u32>,
    pub basis: Basis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Basis {
    /// It can never change.
    Proved,
    /// The message is in the queue or in a turn.
    Seen,
    /// It is in neither, and a delivery lookup may say more.
    #[default]
    Absent,
    /// It may be among events older than those read so far.
    NeedsHistory,
}

impl Finding {
    pub fn new(state: State, basis: Basis) -> Self {
        Self { standing: Standing { state, ..Standing::default() }, answer: None, basis }
    }

    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.standing.error = Some(reason.into());
        self
    }
}

pub fn judge(message: &Message, evidence: Evidence) -> Finding {
    let Evidence { situation, history, .. } = evidence;
    if *message == Message::Untraceable {
        return Finding::new(State::Unknown, Basis::Seen)
            .because("This room-cli cannot mark a message, so its turn cannot be told apart. Wait on the thread id.");
    }
    let aliases = message.aliases(&history.tags);
    let in_own_turn = |mark: &&Mark| match &mark.what {
        What::Accepted { creq } => aliases.creqs.contains(creq),
        What::Started => mark.turn.as_ref().is_some_and(|turn| aliases.ids.contains(turn)),
        _ => false,
    };
    if let Some(turn) =
        history.marks.iter().rev().find(in_own_turn).and_then(|mark| mark.turn.as_deref())
    {
        return in_turn(turn, evidence);
    }
    if situation.queue.iter().any(|queued| aliases.ids.contains(&queued.id)) {
        return in_queue(evidence);
    }
    without_turn(message, &aliases, evidence)
}

/// For a thread whose newest message is among events that have not been read.
pub fn unread(situation: &Situation) -> Finding {
    match situation.shown.thread.is_at_rest() {
        true => Finding::new(State::Unknown, Basis::NeedsHistory).because(NOT_READ_YET),
        false => waiting(State::Running, Basis::NeedsHistory, situation),
    }
}

/// For a thread whose newest message was sent without a key, and is in no event yet.
pub fn unseen(sent_at: Millis, situation: &Situation) -> Finding {
    match situation.as_of < sent_at + TRANSIT {
        true => Finding::new(State::Queued, Basis::Absent),
        false => Finding::new(State::Unknown, Basis::Absent)
            .because("The last message that roomd sent has not shown in the thread."),
    }
}

fn in_turn(turn: &str, evidence: Evidence) -> Finding {
    let Evidence { situation, history, is_steady, .. } = evidence;
    let is_ours = |mark: &Mark| mark.turn.as_deref() == Some(turn);
    let start = history.marks.iter().rposition(|mark| mark.what == What::Started && is_ours(mark));
    let since_start = &history.marks[start.unwrap_or(0)..];
    let next_turn =
        since_start.iter().position(|mark| mark.what == What::Started && !is_ours(mark));
    let last_error =
        since_start[..next_turn.unwrap_or(since_start.len())].iter().rev().find_map(error_of);

    let mut finding = Finding::new(State::Running, Basis::Seen);
    for mark in since_start.iter().filter(|mark| is_ours(mark)) {
        match &mark.what {
            What::Answered => finding.answer = Some(mark.row.seq),
            What::Usage(tokens) => finding.standing.tokens = Some(*tokens),
            What::Ended { state, error } => {
                let said = error.clone().or(last_error.clone()).filter(|_| *state == State::Failed);
                let began = start.map(|start| history.marks[start].at);
                let standing = &mut finding.standing;
                (standing.state, standing.error) = (*state, said);
                standing.duration_ms = began.map(|began| (mark.at - began).max(0));
                finding.basis = if state.is_final() { Basis::Proved } else { Basis::Seen };
            }
            _ => {}
        }
    }
    if finding.standing.state != State::Running {
        return finding;
    }

    let shown = &situation.shown;
    let was_left_open = (start.is_some() && next_turn.is_some())
        || (is_steady && shown.thread.status == Status::Idle);
    let (state, reason) = if was_left_open {
        (State::Unknown, Some("Its turn never reported an end: the sandbox slept, its agent was lost, or the thread was archived.".into()))
    } else if is_steady && shown.thread.status == Status::Error {
        finding.basis = Basis::Proved;
        (State::Failed, last_error.or_else(|| cloud_error(shown)))
    } else {
        finding.standing.activity = history.activity.clone();
        hold_up(situation).unwrap_or((State::Running, None))
    };
    (finding.standing.state, finding.standing.error) = (state, reason);
    finding
}

fn in_queue(Evidence { situation, is_steady, .. }: Evidence) -> Finding {
    let shown = &situation.shown;
    let is_stuck = is_steady && shown.thread.is_at_rest() && !shown.has_undelivered();
    if is_stuck && (shown.is_paused() || shown.thread.status == Status::Error) {
        return Finding::new(State::Paused, Basis::Seen)
            .because("The queue is paused. The next thread_tell resumes it.");
    }
    waiting(State::Queued, Basis::Seen, situation)
}

fn without_turn(message: &Message, aliases: &Aliases, evidence: Evidence) -> Finding {
    let Evidence { situation, history, is_steady, delivery } = evidence;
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
            .first()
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
            .and_then(|later| later.iter().find_map(error_of))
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
            match cloud_error(shown).filter(|_| is_next) {
                Some(error) => Finding::new(State::Paused, Basis::Absent)
                    .because(format!("It may run later. {error}")),
                None => waiting(under_way, Basis::Absent, situation),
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

fn waiting(state: State, basis: Basis, situation: &Situation) -> Finding {
    let (state, error) = hold_up(situation).unwrap_or((state, None));
    Finding { standing: Standing { state, error, ..Standing::default() }, answer: None, basis }
}

/// What keeps a whole thread from going on.
fn hold_up(Situation { shown, needs_input, .. }: &Situation) -> Option<(State, Option<String>)> {
    let (state, reason) = match &shown.cloud {
        _ if *needs_input => {
            (State::NeedsInput, "The person has to open the thread in Cloudroom, and answer it.")
        }
        cloud if cloud.auth_required == Some(true) => (
            State::NeedsInput,
            "The person has to open the thread in Cloudroom, and sign in to its provider.",
        ),
        cloud if cloud.usage_limit == Some(true) => {
            (State::Paused, "A usage limit was reached. It may go on later.")
        }
        cloud if cloud.reconnecting == Some(true) => {
            (State::Paused, "Cloudroom cannot reach the sandbox. It may go on later.")
        }
        _ => return None,
    };
    Some((state, Some(reason.to_owned())))
}

fn error_of(mark: &Mark) -> Option<String> {
    if let What::Error(message) = &mark.what { Some(message.clone()) } else { None }
}

fn cloud_error(shown: &Shown) -> Option<String> {
    shown.cloud.error.as_deref().map(|error| inert::excerpt(error, 500).into())
}
