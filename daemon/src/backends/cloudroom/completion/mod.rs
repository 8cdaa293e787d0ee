//! A job's state, as a pure function of its thread's events and state.
//!
//! A job has ended when its last turn has ended and none of its work is open. Sometimes no end is
//! ever reported. The state then says why, so that nobody waits for it.

mod chain;
mod started;
#[cfg(test)]
mod tests;
mod unstarted;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::chain::note_resumption;
pub use self::unstarted::has_failed_start;
use super::message::{Message, creq};
use super::mirror::history::{History, Mark, What};
use super::model::{Child, Delivery, Queued, Shown};
use crate::core::clock::Millis;
use crate::core::view::inert;
use crate::jobs::{Standing, State};

/// How long a message may take to show, where nothing tells of messages on their way.
const TRANSIT: Millis = 5000;

/// How long Cloudroom may reconnect or catch up before that counts as holding a job up.
const PASSING_TROUBLE: Duration = Duration::from_mins(1);

const NOT_READ_YET: &str = "Its events have not been read yet.";

/// A thread's state, apart from its events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Situation {
    pub shown: Shown,
    pub queue: Vec<Queued>,
    pub needs_input: bool,
    /// Why `needs_input` is only what was last known.
    pub interactions_error: Option<String>,
    pub children: Children,
    pub as_of: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Children {
    pub threads: Vec<Child>,
    /// The newest event that had been read before they were listed.
    pub after_seq: u32,
}

#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub situation: &'a Situation,
    pub history: &'a History,
    /// Whether the state was read between two equal readings of the events, and after the message
    /// was sent. Only then does the absence of an event mean anything.
    pub is_steady: bool,
    pub delivery: &'a Delivery,
    pub elapsed: Elapsed,
}

/// How long things had stayed as they are, when a read last confirmed them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Elapsed {
    /// Whether any read has confirmed them since the last change.
    pub is_confirmed: bool,
    /// Since the thread last changed.
    pub idle: Duration,
    /// The part of `idle` during which this daemon was watching.
    pub watched: Duration,
    /// What counts as waiting for a turn: `watched` if the ending will be journaled, else `idle`.
    pub quiet: Duration,
    /// Since Cloudroom began to reconnect or to report an error.
    pub in_trouble: Duration,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    pub standing: Standing,
    /// The `seq` of the job's last message. It is an interim answer while the job waits on work.
    pub answer: Option<u32>,
    pub basis: Basis,
    /// Set if the state changes after this long, even if nothing happens.
    pub changes_in: Option<Duration>,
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
        Self { standing: Standing { state, ..Standing::default() }, basis, ..Self::default() }
    }

    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.standing.error = Some(reason.into());
        self
    }

    fn held(mut self, state: State, reason: impl Into<String>) -> Self {
        (self.standing.state, self.changes_in) = (state, None);
        self.because(reason)
    }

    /// This finding, unless it has held for `limit` already.
    fn for_at_most(mut self, limit: Duration, so_far: Duration) -> Option<Self> {
        if so_far >= limit {
            return None;
        }
        self.changes_in = Some(limit - so_far);
        Some(self)
    }

    /// Trouble that usually passes in seconds pauses the job only once it has lasted.
    fn in_trouble(self, reason: impl Into<String>, elapsed: Elapsed) -> Self {
        let passing = self.because(reason);
        let mut lasting = passing.clone();
        (lasting.standing.state, lasting.changes_in) = (State::Paused, None);
        passing.for_at_most(PASSING_TROUBLE, elapsed.in_trouble).unwrap_or(lasting)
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
        _ => mark.turn.as_ref().is_some_and(|turn| aliases.ids.contains(turn)),
    };
    if let Some(turn) =
        history.marks.iter().rfind(in_own_turn).and_then(|mark| mark.turn.as_deref())
    {
        // The part of the turn that has not been read may have started work that is still open.
        let is_start =
            |mark: &Mark| mark.what == What::Started && mark.turn.as_deref() == Some(turn);
        if history.extent.floor > 0 && !history.marks.iter().any(is_start) {
            return unread(evidence);
        }
        // A turn is named after the message that began it. Any other message in it is a steer.
        let may_run_late =
            situation.shown.thread.is_claude() && !aliases.creqs.contains(&creq(turn));
        return started::judge(turn, may_run_late, evidence);
    }
    if situation.queue.iter().any(|queued| aliases.ids.contains(&queued.id)) {
        return unstarted::in_queue(evidence);
    }
    unstarted::without_turn(message, &aliases, evidence)
}

/// For a job that begins among events that have not been read.
pub fn unread(evidence: Evidence) -> Finding {
    match evidence.situation.shown.thread.is_at_rest() {
        true => Finding::new(State::Unknown, Basis::NeedsHistory).because(NOT_READ_YET),
        false => with_hold_up(Finding::new(State::Running, Basis::NeedsHistory), evidence),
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

/// Adds whatever keeps the whole thread from going on to a job that is under way.
fn with_hold_up(finding: Finding, Evidence { situation, elapsed, .. }: Evidence) -> Finding {
    let cloud = &situation.shown.cloud;
    if situation.needs_input {
        let reason = "The person has to open the thread in Cloudroom, and answer it.";
        return finding.held(State::NeedsInput, reason);
    }
    if cloud.auth_required == Some(true) {
        let reason = "The person has to open the thread in Cloudroom, and sign in to its provider.";
        return finding.held(State::NeedsInput, reason);
    }
    if cloud.launch_cap == Some(true) {
        let reason = "The account runs as many agents as it may. This one starts when it can.";
        return finding.held(State::Paused, reason);
    }
    if cloud.usage_limit == Some(true) {
        return finding.held(State::Paused, "A usage limit was reached. It may go on later.");
    }
    if !finding.standing.state.is_under_way() {
        return finding;
    }
    if cloud.reconnecting == Some(true) {
        let reason = "Cloudroom cannot reach the sandbox, and is reconnecting.";
        return finding.in_trouble(reason, elapsed);
    }
    match cloud.wait_notice() {
        Some(notice) => finding.because(inert::excerpt(notice, 500)),
        None => finding,
    }
}

fn cloud_error(shown: &Shown) -> Option<String> {
    shown.cloud.error.as_deref().map(|error| inert::excerpt(error, 500).into())
}
