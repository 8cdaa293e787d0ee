//! Which turns and which open work belong to one job.
//!
//! A job begins with the turn that took its message. That turn can start work which outlives it: a
//! background command, a child thread or a goal. Cloudroom then opens further turns by itself, and
//! does not say why. This module reads the events in order, and gives each such turn to the job
//! whose work caused it.

use std::collections::HashSet;
use std::time::Duration;

use super::Evidence;
use crate::backends::cloudroom::history::{LifecycleEvent, LifecycleKind, Origin, Usage};
use crate::backends::cloudroom::message::{REPORT, creq};
use crate::backends::cloudroom::model::Child;
use crate::core::clock::Millis;
use crate::jobs::{OpenWork, State, Tokens, WorkKind};

/// How long to wait for a turn that almost always comes. It begins with the model's first word.
pub const LIKELY_TURN: Duration = Duration::from_secs(30);

/// How long to wait for a turn that comes only if the turn before it missed the news.
pub const POSSIBLE_TURN: Duration = Duration::from_secs(10);

/// A child's last change and its report are written at about the same time, in either order.
const REPORT_SLACK: Millis = 5000;

/// The turns that Claude Code and Codex open by themselves have ids that start with this.
const AUTOMATIC: &str = "auto_";

pub struct Turn<'a> {
    id: &'a str,
    /// `None` if its start has not been read.
    pub started_at: Option<Millis>,
    /// The `seq` of its last message.
    pub answer: Option<u32>,
    /// An event that could not be read may have been its last message.
    pub is_answer_lost: bool,
    pub end: Option<TurnEnd<'a>>,
    /// The last `system/error` that goes with it.
    pub error: Option<&'a str>,
    /// Another turn has started since.
    pub is_overtaken: bool,
    /// One of the job's background tasks was stopped after this turn had ended.
    pub has_lost_task: bool,
    usage: Option<Usage>,
    /// The thread's running total before it began, if that is known.
    total_before: Option<Tokens>,
}

pub struct TurnEnd<'a> {
    pub seq: u32,
    pub at: Millis,
    pub state: State,
    pub error: Option<&'a str>,
}

/// A turn that Cloudroom should open soon, because some work has just ended.
#[derive(Clone, Copy)]
struct Expected {
    within: Duration,
    /// When the thread was last busy. The turn cannot begin before that.
    since: Millis,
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

pub struct Chain<'a> {
    evidence: Evidence<'a>,
    /// The index of the first mark of the job's own turn.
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
}

impl<'a> Chain<'a> {
    /// Follows the job whose message was taken by `turn`. If `may_run_late`, the message is a steer
    /// that this turn may have missed.
    pub fn read(turn: &'a str, may_run_late: bool, evidence: Evidence<'a>) -> Self {
        let lifecycle = &evidence.history.lifecycle;
        let start =
            lifecycle.iter().position(|event| event.turn.as_deref() == Some(turn)).unwrap_or(0);
        let earlier = || lifecycle[..start].iter().rev();
        let is_first_turn = evidence.history.extent.floor == 0
            && earlier().all(|event| event.what != LifecycleKind::Started);
        let total_tokens = if is_first_turn {
            Some(Tokens::default())
        } else {
            earlier().find_map(|event| match event.what {
                LifecycleKind::Usage(usage) => Some(usage.total),
                _ => None,
            })
        };
        let goal = earlier().find(|event| matches!(event.what, LifecycleKind::Goal { .. }));
        let began = lifecycle.get(start).map_or(0, |event| event.at);
        let mut chain = Self {
            evidence,
            start,
            first: Turn::new(turn, total_tokens),
            later: Vec::new(),
            skipped_events: 0,
            tasks: Vec::new(),
            has_goal: false,
            expected: may_run_late.then_some(Expected { within: POSSIBLE_TURN, since: began }),
            current: (turn, true),
            starts: vec![(began, true)],
            requested: Vec::new(),
            is_goal_active: goal
                .is_some_and(|event| event.what == LifecycleKind::Goal { is_active: true }),
            total_tokens,
            is_other_task_ending: false,
        };
        for (index, event) in lifecycle.iter().enumerate().skip(start) {
            chain.add(index, event);
        }
        chain
    }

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

    /// Its background tasks, goal and child threads that have not ended.
    pub fn open_work(&self) -> Vec<OpenWork> {
        let mut work: Vec<OpenWork> = self.tasks.iter().map(|(_, task)| task.clone()).collect();
        // A task's start or end may be among the skipped events. Cloudroom's own count then decides.
        if self.skipped_events > 0 {
            match self.evidence.snapshot.details.thread.background_count() {
                Some(0) => work.clear(),
                Some(count) if work.is_empty() && count > self.open_tasks_in_thread() => {
                    work.push(WorkKind::BackgroundCommand.into())
                }
                _ => {}
            }
        }
        let has_failed = self.last().end.as_ref().is_some_and(|end| end.state == State::Failed);
        if self.has_goal && !has_failed {
            work.push(WorkKind::Goal.into());
        }
        work.extend(self.open_children().map(Child::as_work));
        work
    }

    /// How many background tasks, of any job, the events show as open.
    fn open_tasks_in_thread(&self) -> usize {
        let mut open = HashSet::new();
        for event in &self.evidence.history.lifecycle {
            match &event.what {
                LifecycleKind::TaskStarted { id, .. } => open.insert(id),
                LifecycleKind::TaskEnded { id, .. } => open.remove(id),
                _ => continue,
            };
        }
        open.len()
    }

    pub fn open_children(&self) -> impl Iterator<Item = &'a Child> {
        self.children().filter(|(child, _)| child.is_running()).map(|(child, _)| child)
    }

    /// How long to wait, once the thread is idle, for a turn that continues the job.
    pub fn expected_turn(&self) -> Option<Duration> {
        let Evidence { snapshot, history, .. } = self.evidence;
        let is_report_queued = snapshot.queue.iter().any(|queued| queued.id.starts_with(REPORT));
        let newest_event_at = history.lifecycle.last().map_or(0, |event| event.at);
        let owes_report = |(child, reported_at): (&Child, Option<Millis>)| {
            let changed_at = child.updated_at.unwrap_or(newest_event_at);
            let has_reported = reported_at.is_some_and(|at| changed_at <= at + REPORT_SLACK);
            let is_overdue = newest_event_at - changed_at > millis(LIKELY_TURN);
            !has_reported && !child.is_archived() && (is_report_queued || !is_overdue)
        };
        let is_requested = self.requested.iter().any(|message| message.is_ours);
        if is_requested || self.children().any(owes_report) {
            return Some(LIKELY_TURN);
        }
        self.expected.map(|expected| expected.within)
    }

    /// What all its turns used. `None` unless that is known for each turn that reported any.
    pub fn tokens(&self) -> Option<Tokens> {
        // For the other providers, `last` is only the last request to the model.
        let is_last_whole_turn = self.evidence.snapshot.details.thread.is_claude();
        let mut sum = None;
        for turn in self.turns() {
            let Some(Usage { last, total }) = turn.usage else { continue };
            let used = if is_last_whole_turn { last } else { total.since(turn.total_before?) };
            sum = Some(used.plus(sum.unwrap_or_default()));
        }
        sum
    }

    /// The children whose current run is this job's, each with the time of its last report.
    fn children(&self) -> impl Iterator<Item = (&'a Child, Option<Millis>)> {
        let Evidence { snapshot, history, .. } = self.evidence;
        snapshot.children.threads.iter().filter_map(|child| {
            let reported_at = last_report(&history.lifecycle, &child.id);
            self.owns_run(Some(child), reported_at, Millis::MAX).then_some((child, reported_at))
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
        let history = self.evidence.history;
        history.extent.floor == 0
            && history.lifecycle[..self.start]
                .iter()
                .all(|event| event.what != LifecycleKind::Started)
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
            self.begin_turn(turn, event.at);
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
                self.expected.iter_mut().for_each(|expected| expected.since = event.at);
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
        // If its start was skipped, the first event that names a turn stands in for it.
        let is_first_mention = || {
            let mut earlier = self.evidence.history.lifecycle[..index].iter().rev();
            earlier.all(|earlier| earlier.turn.as_deref() != Some(turn))
        };
        (event.what == LifecycleKind::Started || is_first_mention()).then_some(turn)
    }

    fn begin_turn(&mut self, id: &'a str, at: Millis) {
        let is_ours = self.can_continue() && self.has_caused(id);
        self.last_mut().is_overtaken = true;
        if is_ours {
            self.later.push(Turn::new(id, self.total_tokens));
        }
        // Whichever job's turn it is, it takes all news that the agent has not seen yet.
        (self.expected, self.is_other_task_ending) = (None, false);
        self.requested.clear();
        self.starts.push((at, is_ours));
        self.current = (id, true);
    }

    /// A stop ends the job, and so does a turn that never reported its end.
    fn can_continue(&self) -> bool {
        let state = self.last().end.as_ref().map(|end| end.state);
        matches!(state, Some(State::Completed | State::Failed))
    }

    fn has_caused(&self, turn: &str) -> bool {
        if let Some(message) = self.requested.iter().find(|message| message.begins(turn)) {
            return message.is_ours;
        }
        if turn.starts_with(REPORT) {
            return self.owns_current_turn();
        }
        // A task that is still running can wake the agent too, with a line of its output.
        let may_be_our_task = !self.tasks.is_empty() && self.owns_current_turn();
        let may_be_ours = self.has_goal || may_be_our_task;
        turn.starts_with(AUTOMATIC)
            && (self.expected.is_some() || (may_be_ours && !self.is_other_task_ending))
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
            self.expected = Some(Expected { within, since: at });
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

impl<'a> Turn<'a> {
    fn new(id: &'a str, total_before: Option<Tokens>) -> Self {
        Self {
            id,
            started_at: None,
            answer: None,
            is_answer_lost: false,
            end: None,
            error: None,
            is_overtaken: false,
            has_lost_task: false,
            usage: None,
            total_before,
        }
    }

    /// Only token use can follow its end.
    fn add(&mut self, event: &'a LifecycleEvent) {
        match &event.what {
            LifecycleKind::Usage(usage) => self.usage = Some(*usage),
            _ if self.end.is_some() => {}
            LifecycleKind::Started => self.started_at = self.started_at.or(Some(event.at)),
            LifecycleKind::Answered => {
                (self.answer, self.is_answer_lost) = (Some(event.row.seq), false)
            }
            LifecycleKind::Ended { state, error } => {
                let (seq, at, error) = (event.row.seq, event.at, error.as_deref());
                self.end = Some(TurnEnd { seq, at, state: *state, error });
            }
            _ => {}
        }
    }
}

/// Notes when a child that has reported before was set running again, which no event records.
/// `before` is the child as it was last listed.
pub fn note_resumption(child: &mut Child, before: Option<&Child>, lifecycle: &[LifecycleEvent]) {
    child.resumed_at = before.map(|before| before.resumed_at.clone()).unwrap_or_default();
    let Some(reported_at) = last_report(lifecycle, &child.id) else { return };
    let is_noted = child.resumed_at.last().is_some_and(|at| *at >= reported_at)
        && before.is_some_and(Child::is_running);
    if child.is_running() && !is_noted {
        let newest_turn = lifecycle
            .iter()
            .rfind(|event| event.what == LifecycleKind::Started)
            .map(|event| event.at);
        let changed_at = child.updated_at.filter(|at| *at > reported_at);
        child.resumed_at.push(changed_at.or(newest_turn).unwrap_or(0).max(reported_at));
    }
}

fn last_report(lifecycle: &[LifecycleEvent], child: &str) -> Option<Millis> {
    let is_its_report = |event: &&LifecycleEvent| match &event.what {
        LifecycleKind::Requested { origin: Origin::Report(Some(id)), .. } => id == child,
        _ => false,
    };
    lifecycle.iter().rfind(is_its_report).map(|event| event.at)
}

fn millis(span: Duration) -> Millis {
    span.as_millis() as Millis
}
