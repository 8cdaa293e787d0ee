//! Which turns and which open work belong to one job.
//!
//! A job begins with the turn that took its message. That turn can start work which outlives it: a
//! background command, a child thread or a goal. Cloudroom then opens further turns by itself, and
//! does not say why. This module reads the events in order, and gives each such turn to the job
//! whose work caused it.

mod open_work;
mod reading;

use std::time::Duration;

use super::Evidence;
use super::children::last_report;
use super::explanation::explain;
use super::turn::Turn;
use crate::backends::cloudroom::history::{LifecycleEvent, LifecycleKind, Origin, Topic};
use crate::backends::cloudroom::message::{REPORT, creq};
use crate::backends::cloudroom::model::Child;
use crate::core::clock::Millis;
use crate::jobs::{OpenWork, State, Tokens};

/// How long to wait for a turn that almost always comes. It begins with the model's first word.
pub const LIKELY_TURN: Duration = Duration::from_secs(30);

/// How long to wait for a turn that comes only if the agent did not learn of something in time.
pub const POSSIBLE_TURN: Duration = Duration::from_secs(10);

/// The turns that Claude Code and Codex open by themselves have ids that start with this.
const AUTOMATIC: &str = "auto_";

/// A turn that Cloudroom should open soon, because some work has just ended.
#[derive(Clone, Copy)]
struct Expected {
    within: Duration,
    /// When the thread was last busy. The turn cannot begin before that.
    since: Millis,
    cause: &'static str,
}

struct Requested<'a> {
    /// Older servers leave it out.
    id: Option<&'a str>,
    creq: &'a str,
    /// Whether it continues this job.
    is_ours: bool,
}

impl Requested<'_> {
    /// A turn is named after the message that began it.
    fn begins(&self, turn: &str) -> bool {
        self.id.map_or_else(|| creq(turn) == self.creq, |id| id == turn)
    }
}

pub struct TurnChain<'a> {
    evidence: Evidence<'a>,
    /// The index of the first event of the job's own turn.
    start: usize,
    pub first: Turn<'a>,
    /// The turns that continue it.
    pub later: Vec<Turn<'a>>,
    pub skipped_events: usize,
    /// The background tasks that it started and that still run, by id.
    tasks: Vec<(&'a str, OpenWork)>,
    has_goal: bool,
    expected: Option<Expected>,
    /// The thread's newest turn, and whether it is still open.
    current: (&'a str, bool),
    /// When each turn from `start` on began, and whether it is this job's.
    starts: Vec<(Millis, bool)>,
    /// The messages since the newest turn began.
    requested: Vec<Requested<'a>>,
    is_goal_active: bool,
    total_tokens: Option<Tokens>,
    /// Another job's background task has ended, so the next automatic turn is that job's.
    is_other_task_ending: bool,
    /// An event has been skipped since the newest turn began. It may have been a turn's start.
    may_have_missed_start: bool,
}

impl<'a> TurnChain<'a> {
    pub fn last(&self) -> &Turn<'a> {
        self.later.last().unwrap_or(&self.first)
    }

    pub fn turns(&self) -> impl DoubleEndedIterator<Item = &Turn<'a>> {
        std::iter::once(&self.first).chain(&self.later)
    }

    /// The newest `system/error` before the job began, and whether a turn has completed since.
    pub fn earlier_error(&self) -> Option<(&'a str, bool)> {
        let earlier = &self.evidence.history.lifecycle[..self.start];
        let index = earlier.iter().rposition(|event| event.error().is_some())?;
        let is_success = |event: &LifecycleEvent| {
            matches!(event.what, LifecycleKind::Ended { state: State::Completed, .. })
        };
        Some((earlier[index].error()?, earlier[index..].iter().any(is_success)))
    }

    /// The children whose current run is this job's, each with the time of its last report.
    fn children(&self) -> impl Iterator<Item = (&'a Child, Option<Millis>)> {
        let Evidence { snapshot, history, .. } = self.evidence;
        snapshot.children.threads.iter().filter_map(|child| {
            let reported_at = last_report(&history.lifecycle, &child.id);
            if self.owns_run(Some(child), reported_at, Millis::MAX) {
                Some((child, reported_at))
            } else {
                None
            }
        })
    }

    /// Whether this job asked for the child's run between its last report and `until`. If the start
    /// of that run was not seen, it belongs to the newest turn.
    fn owns_run(&self, child: Option<&Child>, reported_at: Option<Millis>, until: Millis) -> bool {
        let began_at = child.and_then(|child| match reported_at {
            None => child.created_at,
            Some(reported_at) => {
                child.resumed_at.iter().copied().rfind(|at| (reported_at..until).contains(at))
            }
        });
        began_at.map_or(self.owns_current_turn(), |at| self.owns_moment(at))
    }

    /// Whether the newest turn at that time was this job's.
    fn owns_moment(&self, at: Millis) -> bool {
        if let Some((_, is_ours)) = self.starts.iter().rfind(|(began, _)| *began <= at) {
            return *is_ours;
        }
        // The two times come from different clocks, so the thread's first turn takes all before it.
        self.evidence.history.has_no_turn_before(self.start)
    }

    fn owns_current_turn(&self) -> bool {
        self.last().id == self.current.0
    }

    fn is_in_own_turn(&self) -> bool {
        self.owns_current_turn() && self.current.1
    }

    fn add(&mut self, index: usize, event: &'a LifecycleEvent) {
        let is_overdue =
            |expected: &mut Expected| event.at - expected.since > millis(expected.within);
        if !self.current.1 {
            self.expected.take_if(is_overdue);
        }
        if let Some(turn) = self.turn_begun_by(index, event) {
            self.begin_turn(turn, event);
        }
        if matches!(event.what, LifecycleKind::Skipped { .. }) {
            self.may_have_missed_start = true;
        }
        match &event.what {
            LifecycleKind::Requested { creq, message, origin } => {
                let is_ours = self.is_continued_by(index, origin);
                self.requested.push(Requested { id: message.as_deref(), creq, is_ours });
            }
            // A steer's request is part of the turn that takes it.
            LifecycleKind::Accepted { creq } => {
                self.requested.retain(|message| message.creq != creq)
            }
            LifecycleKind::TaskStarted { id, work } if self.is_in_own_turn() => {
                self.tasks.retain(|(known, _)| known != id);
                self.tasks.push((id, work.clone()));
            }
            LifecycleKind::TaskEnded { id, was_stopped, duration_ms } => {
                let is_ours = self.owns_task(index, id, event.at - duration_ms.unwrap_or(0));
                if is_ours {
                    let how = if *was_stopped { "was stopped" } else { "ended" };
                    explain!(
                        self.evidence,
                        "Its background task {id} {how} at seq {}.",
                        event.row.seq
                    );
                }
                self.tasks.retain(|(known, _)| known != id);
                if !was_stopped {
                    self.expect_turn_for_task(is_ours, event.at);
                } else if is_ours && !self.is_in_own_turn() {
                    self.last_mut().has_lost_task = true;
                }
            }
            LifecycleKind::Goal { is_active } => {
                let is_new = *is_active && !self.is_goal_active;
                self.has_goal =
                    if is_new { self.is_in_own_turn() } else { self.has_goal && *is_active };
                self.is_goal_active = *is_active;
            }
            LifecycleKind::Error(message)
                if self.owns_current_turn() && self.requested_nothing_since_end() =>
            {
                self.last_mut().error = Some(message);
            }
            LifecycleKind::Skipped { may_be_answer } if self.owns_current_turn() => {
                explain!(self.evidence, "The event at seq {} could not be read.", event.row.seq);
                self.skipped_events += 1;
                if *may_be_answer && self.current.1 {
                    let turn = self.last_mut();
                    (turn.answer, turn.is_answer_lost) = (None, true);
                }
            }
            LifecycleKind::Usage(usage) => self.total_tokens = Some(usage.total),
            LifecycleKind::Ended { .. }
                if event.turn.as_deref() == Some(self.current.0) && self.current.1 =>
            {
                self.current.1 = false;
                if let Some(expected) = &mut self.expected {
                    expected.since = event.at;
                }
            }
            _ => {}
        }
        let mut turns = self.later.iter_mut().rev().chain([&mut self.first]);
        if let Some(turn) = turns.find(|turn| event.turn.as_deref() == Some(turn.id)) {
            turn.add(event);
        }
    }

    /// An error after the next message is that message's.
    fn requested_nothing_since_end(&self) -> bool {
        self.current.1 || self.requested.is_empty()
    }

    /// Codex's `/compact` starts the last turn again under the same id, which is no new turn.
    fn turn_begun_by(&self, index: usize, event: &'a LifecycleEvent) -> Option<&'a str> {
        let turn = event.turn.as_deref().filter(|turn| *turn != self.current.0)?;
        if event.what == LifecycleKind::Started {
            return Some(turn);
        }
        // Without a skipped event, this is a late event of a turn whose start is too old to be known.
        if !self.may_have_missed_start {
            return None;
        }
        // If its start was skipped, the first event that names a turn stands in for it.
        let is_known = self.evidence.history.last_before(Topic::Turn(turn), index).is_some();
        if is_known { None } else { Some(turn) }
    }

    fn begin_turn(&mut self, id: &'a str, event: &LifecycleEvent) {
        let cause = if self.can_continue() { self.cause_of(id) } else { None };
        let seq = event.row.seq;
        match cause {
            Some(cause) => {
                explain!(self.evidence, "Turn {id}, from seq {seq}, continues it: {cause}.")
            }
            // A long thread has many more of these, and they say nothing new.
            None if self.owns_current_turn() => {
                explain!(self.evidence, "Turn {id}, from seq {seq}, is not part of this job.")
            }
            None => {}
        }
        self.last_mut().is_overtaken = true;
        if cause.is_some() {
            self.later.push(Turn::new(id, self.total_tokens));
        }
        self.may_have_missed_start = false;
        // Any turn, of whichever job, tells the agent of all tasks that have ended.
        (self.expected, self.is_other_task_ending) = (None, false);
        self.requested.clear();
        self.starts.push((event.at, cause.is_some()));
        self.current = (id, true);
    }

    /// A stop ends the job, and so does a turn that never reported its end.
    fn can_continue(&self) -> bool {
        let state = self.last().end.as_ref().map(|end| end.state);
        matches!(state, Some(State::Completed | State::Failed))
    }

    /// How this job caused the turn. `None` if it did not.
    fn cause_of(&self, turn: &str) -> Option<&'static str> {
        if let Some(message) = self.requested.iter().find(|message| message.begins(turn)) {
            if message.is_ours {
                return Some("Cloudroom sent its child's report, or resumed it after a limit");
            }
            return None;
        }
        if turn.starts_with(REPORT) && self.owns_current_turn() {
            return Some("a child's report came right after its turn");
        }
        if !turn.starts_with(AUTOMATIC) {
            return None;
        }
        if let Some(expected) = self.expected {
            return Some(expected.cause);
        }
        if self.is_other_task_ending {
            return None;
        }
        if self.has_goal {
            return Some("its goal is active");
        }
        // A task that is still running can wake the agent too, with a line of its output.
        if !self.tasks.is_empty() && self.owns_current_turn() {
            return Some("its background task is running, and can wake the agent");
        }
        None
    }

    fn is_continued_by(&self, index: usize, origin: &Origin) -> bool {
        match origin {
            Origin::Sender => false,
            Origin::Resume | Origin::Report(None) => self.owns_current_turn(),
            Origin::Report(Some(id)) => {
                let Evidence { snapshot, history, .. } = self.evidence;
                let child = snapshot.children.threads.iter().find(|child| *child.id == **id);
                self.owns_run(
                    child,
                    last_report(&history.lifecycle[..index], id),
                    history.lifecycle[index].at,
                )
            }
        }
    }

    fn owns_task(&self, index: usize, id: &str, started_at: Millis) -> bool {
        if self.tasks.iter().any(|(known, _)| *known == id) {
            return true;
        }
        // Cloudroom may prune a task's first event once the task has ended.
        let mut earlier = self.evidence.history.lifecycle[..index].iter().rev();
        let is_start = |event: &LifecycleEvent| matches!(&event.what, LifecycleKind::TaskStarted { id: known, .. } if known == id);
        !earlier.any(is_start) && self.owns_moment(started_at)
    }

    fn expect_turn_for_task(&mut self, is_ours: bool, at: Millis) {
        let is_between_turns = !self.current.1;
        if is_ours {
            let within = if is_between_turns { LIKELY_TURN } else { POSSIBLE_TURN };
            self.expected =
                Some(Expected { within, since: at, cause: "its background task has ended" });
            return;
        }
        self.is_other_task_ending = true;
        if is_between_turns {
            self.expected.take_if(|expected| expected.within == POSSIBLE_TURN);
        }
    }

    fn last_mut(&mut self) -> &mut Turn<'a> {
        self.later.last_mut().unwrap_or(&mut self.first)
    }
}

fn millis(span: Duration) -> Millis {
    span.as_millis() as Millis
}
