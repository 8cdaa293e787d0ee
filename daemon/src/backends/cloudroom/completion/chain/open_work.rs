//! What a job still waits for, and what it has used, once its events have been read.

use std::collections::HashSet;
use std::time::Duration;

use super::{LIKELY_TURN, POSSIBLE_TURN, TurnChain, millis};
use crate::backends::cloudroom::completion::Evidence;
use crate::backends::cloudroom::completion::explanation::explain;
use crate::backends::cloudroom::history::{LifecycleKind, Usage};
use crate::backends::cloudroom::message::REPORT;
use crate::backends::cloudroom::model::Child;
use crate::core::clock::Millis;
use crate::jobs::{OpenWork, State, Tokens, WorkKind};

/// A child's last change and its report are written at about the same time, in either order.
const REPORT_SLACK: Millis = 5000;

impl<'a> TurnChain<'a> {
    /// Its background tasks, goal and child threads that have not ended.
    pub fn open_work(&self) -> Vec<OpenWork> {
        let mut work: Vec<OpenWork> = self.tasks.iter().map(|(_, task)| task.clone()).collect();
        for (id, _) in &self.tasks {
            explain!(
                self.evidence,
                "Open work: no event shows that its background task {id} has ended."
            );
        }
        // A task's start or end may be among the skipped events. Cloudroom's own count then decides.
        if self.skipped_events > 0 {
            let count = self.evidence.snapshot.details.thread.background_count();
            if let Some(count) = count {
                explain!(
                    self.evidence,
                    "Events were skipped, so Cloudroom's count of open tasks decides. It is {count}."
                );
            }
            match count {
                Some(0) => work.clear(),
                Some(count) if work.is_empty() && count > self.open_tasks_in_thread() => {
                    work.push(WorkKind::BackgroundCommand.into())
                }
                _ => {}
            }
        }
        let has_failed = self.last().end.as_ref().is_some_and(|end| end.state == State::Failed);
        if self.has_goal && !has_failed {
            explain!(self.evidence, "Open work: its goal is active.");
            work.push(WorkKind::Goal.into());
        }
        for child in self.open_children() {
            explain!(self.evidence, "Open work: its child {} is running.", child.id);
            work.push(child.as_work());
        }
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
        if is_requested {
            explain!(
                self.evidence,
                "Another turn is due: Cloudroom has sent a message that continues it."
            );
            return Some(LIKELY_TURN);
        }
        if let Some((child, _)) = self.children().find(|child| owes_report(*child)) {
            explain!(
                self.evidence,
                "Another turn is due: the child {} has yet to report.",
                child.id
            );
            return Some(LIKELY_TURN);
        }
        if let Some(expected) = self.expected {
            explain!(self.evidence, "Another turn is due: {}.", expected.cause);
            return Some(expected.within);
        }
        // The app learns of a child from Cloudroom's website, which it asks at most every 5 s.
        if self.last().has_requested_child && !self.last().is_overtaken {
            explain!(self.evidence, "Another turn is due: its child may not be listed yet.");
            return Some(POSSIBLE_TURN);
        }
        None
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
}
