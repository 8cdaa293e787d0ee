//! A job's state, as a pure function of its thread's events and state.
//!
//! A job has ended when its last turn has ended and none of its work is open. Sometimes no end is
//! ever reported. The state then says why, so that nobody waits for it.

mod chain;
mod children;
mod explanation;
mod started;
#[cfg(test)]
mod tests;
mod turn;
mod unstarted;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::chain::POSSIBLE_TURN as SHORTEST_TIMER;
pub use self::children::note_resumption;
pub use self::explanation::Explanation;
use self::explanation::explain;
pub use self::started::{PLAN_LIMIT, RESUMES_BY_ITSELF};
pub use self::unstarted::has_failed_start;
use super::history::{History, LifecycleEvent, LifecycleKind, Topic};
use super::message::{Message, creq};
use super::model::{Child, Delivery, Queue, ThreadDetails};
use crate::core::clock::Millis;
use crate::core::view::inert;
use crate::jobs::{JobStatus, State};

/// How long a sent message may take to appear, if Cloudroom does not count undelivered messages.
const TRANSIT: Millis = 5000;

/// How long Cloudroom may reconnect or catch up before a job stops counting as running.
const PASSING_TROUBLE: Duration = Duration::from_mins(1);

const NOT_READ_YET: &str = "Its events have not been read yet.";

/// A thread's state, apart from its events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadSnapshot {
    pub details: ThreadDetails,
    pub queue: Queue,
    pub needs_input: bool,
    /// What its open card asks for.
    pub asks_for: Option<String>,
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
    pub snapshot: &'a ThreadSnapshot,
    pub history: &'a History,
    /// Whether the state was read between two equal readings of the events, and after the message
    /// was sent. Only then does the absence of an event mean anything.
    pub is_steady: bool,
    pub delivery: &'a Delivery,
    pub elapsed: Elapsed,
    /// Where to record the steps of the decision, if somebody has asked for them.
    pub explanation: Option<&'a Explanation>,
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
pub struct Assessment {
    pub status: JobStatus,
    /// The `seq` of the job's last message. It is an interim answer while the job waits on work.
    pub answer: Option<u32>,
    pub certainty: Certainty,
    /// Set if the state changes after this long, even if nothing happens.
    pub changes_in: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Certainty {
    /// It can never change.
    Proved,
    /// The message is in the queue or in a turn.
    Found,
    /// It is in neither, and a delivery lookup may say more.
    #[default]
    Absent,
    /// It may be among events older than those read so far.
    NeedsHistory,
}

/// How long a job may stay in a state while nothing happens.
struct Timer {
    name: &'static str,
    limit: Duration,
    so_far: Duration,
}

impl Assessment {
    pub fn new(state: State, certainty: Certainty) -> Self {
        Self { status: JobStatus { state, ..JobStatus::default() }, certainty, ..Self::default() }
    }

    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.status.error = Some(reason.into());
        self
    }

    fn held(mut self, state: State, reason: impl Into<String>) -> Self {
        (self.status.state, self.changes_in) = (state, None);
        self.because(reason)
    }

    /// This assessment, unless the timer has run out.
    fn until(mut self, Timer { name, limit, so_far }: Timer, evidence: Evidence) -> Option<Self> {
        if so_far >= limit {
            explain!(evidence, "The timer for {name} has run out, after {} s.", limit.as_secs());
            return None;
        }
        explain!(
            evidence,
            "The timer for {name} is at {} s of {} s.",
            so_far.as_secs(),
            limit.as_secs()
        );
        self.changes_in = Some(limit - so_far);
        Some(self)
    }

    /// Trouble that usually passes in seconds pauses the job only once it has lasted.
    fn in_trouble(self, reason: impl Into<String>, evidence: Evidence) -> Self {
        let passing = self.because(reason);
        let mut lasting = passing.clone();
        (lasting.status.state, lasting.changes_in) = (State::Paused, None);
        let so_far = evidence.elapsed.in_trouble;
        let timer = Timer { name: "trouble with the sandbox", limit: PASSING_TROUBLE, so_far };
        passing.until(timer, evidence).unwrap_or(lasting)
    }
}

pub fn judge(message: &Message, evidence: Evidence) -> Assessment {
    let Evidence { snapshot, history, .. } = evidence;
    explain!(
        evidence,
        "The thread's status is {:?}. Its events are known from seq {} to {}.",
        snapshot.details.thread.status,
        history.extent.floor + 1,
        history.extent.head.seq
    );
    if !evidence.is_steady {
        explain!(
            evidence,
            "The thread has changed since it was last read in full, so a missing event proves nothing."
        );
    }
    if *message == Message::Untraceable {
        explain!(evidence, "The message was sent without a key.");
        return Assessment::new(State::Unknown, Certainty::Found)
            .because("This room-cli cannot mark a message, so its turn cannot be told apart. Wait on the thread id.");
    }
    let aliases = message.aliases(&history.tags);
    let in_own_turn = |event: &LifecycleEvent| match &event.what {
        LifecycleKind::Accepted { creq } => aliases.creqs.contains(creq),
        _ => event.turn.as_ref().is_some_and(|turn| aliases.ids.contains(turn)),
    };
    let topics = aliases.as_messages().chain(aliases.ids.iter().map(|id| Topic::Turn(id)));
    if let Some(event) = history.last_among(topics, in_own_turn).map(|at| &history.lifecycle[at])
        && let Some(turn) = event.turn.as_deref()
    {
        explain!(evidence, "Its own turn is {turn}, as seq {} shows.", event.row.seq);
        // The part of the turn that has not been read may have started work that is still open.
        let is_start = |at: usize| history.lifecycle[at].what == LifecycleKind::Started;
        if history.extent.floor > 0 && !history.positions(Topic::Turn(turn)).any(is_start) {
            return unread(evidence);
        }
        // A turn is named after the message that began it. Any other message in it is a steer.
        let may_run_late =
            snapshot.details.thread.is_claude() && !aliases.creqs.contains(&creq(turn));
        if may_run_late {
            explain!(evidence, "It is a steer to Claude Code, so it may run in a later turn.");
        }
        return started::judge(turn, may_run_late, evidence);
    }
    if snapshot.queue.has_any_of(&aliases.ids) {
        explain!(evidence, "No turn has taken its message, which is in the queue.");
        return unstarted::in_queue(evidence);
    }
    explain!(evidence, "No turn has taken its message, and it is not in the queue.");
    unstarted::without_turn(message, &aliases, evidence)
}

/// For a job that begins among events that have not been read.
pub fn unread(evidence: Evidence) -> Assessment {
    explain!(evidence, "It begins among events that have not been read.");
    if evidence.snapshot.details.thread.is_at_rest() {
        Assessment::new(State::Unknown, Certainty::NeedsHistory).because(NOT_READ_YET)
    } else {
        with_hold_up(Assessment::new(State::Running, Certainty::NeedsHistory), evidence)
    }
}

/// For a thread whose newest message was sent without a key, and is in no event yet.
pub fn unseen(sent_at: Millis, snapshot: &ThreadSnapshot) -> Assessment {
    if snapshot.as_of < sent_at + TRANSIT {
        Assessment::new(State::Queued, Certainty::Absent)
    } else {
        Assessment::new(State::Unknown, Certainty::Absent)
            .because("The last message that roomd sent has not shown in the thread.")
    }
}

/// Applies whatever blocks the whole thread to a job that is under way.
fn with_hold_up(assessment: Assessment, evidence: Evidence) -> Assessment {
    let snapshot = evidence.snapshot;
    let cloud = &snapshot.details.cloud;
    if snapshot.needs_input {
        explain!(evidence, "The thread has an open question or approval.");
        let wanted = snapshot.asks_for.as_deref().unwrap_or("an answer");
        let reason = format!(
            "It asks for {wanted}. The person has to open the thread in Cloudroom, and answer it."
        );
        return assessment.held(State::NeedsInput, reason);
    }
    if let Some(wanted) = snapshot.details.missing_sign_in() {
        explain!(evidence, "The flag authRequired is set.");
        let reason = format!(
            "It asks for {wanted}. The person has to open the thread in Cloudroom, and sign in."
        );
        return assessment.held(State::NeedsInput, reason);
    }
    if cloud.launch_cap == Some(true) {
        explain!(evidence, "The flag launchCap is set.");
        let reason = "The account runs as many agents as it may. This one starts when it can.";
        return assessment.held(State::Paused, reason);
    }
    if cloud.usage_limit == Some(true) {
        explain!(evidence, "The flag usageLimit is set.");
        return assessment.held(State::Paused, "A usage limit was reached. It may go on later.");
    }
    if !assessment.status.state.is_under_way() {
        return assessment;
    }
    if cloud.reconnecting == Some(true) {
        explain!(evidence, "The flag reconnecting is set.");
        let reason =
            "Cloudroom cannot reach the sandbox, and is reconnecting. The job may go on later.";
        return assessment.in_trouble(reason, evidence);
    }
    match cloud.wait_notice() {
        Some(notice) => assessment.because(inert::excerpt(notice, 500)),
        None => assessment,
    }
}

fn cloud_error(details: &ThreadDetails) -> Option<String> {
    details.cloud.error.as_deref().map(|error| inert::excerpt(error, 500).into())
}
