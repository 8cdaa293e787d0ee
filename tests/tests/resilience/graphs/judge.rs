//! Compares the graphs that were handed over with what the simulator ran.
//!
//! The simulator numbers instructions as it accepts them, and notes that number whenever a turn
//! ends. So "before" and "at once" need no clock.

use std::collections::{HashMap, HashSet};

use roomd_tests::cloudroom::{Fate, Instruction};

use super::graph::{Graph, Job, Start, answer_of};
use crate::notes::own_prompt;
use crate::*;

/// Each names the job that shows it.
#[derive(Debug, PartialEq)]
pub enum Breach {
    RanTwice(String),
    RanEarly(String),
    RanAfterFailure(String),
    OverMaxParallel(String),
    OverRunningLimit(String),
    /// It did not get a predecessor's answer, or a tell went to another thread.
    WrongHandOver(String),
    /// It has not ended, and roomd names nothing that holds it up. With roomd's report.
    LeftHanging(String, Value),
    /// roomd reports an ending or a hold that the record does not bear out.
    FalseState(String, Value),
}

pub struct Evidence<'a> {
    pub graphs: &'a [Graph],
    pub max_running: usize,
    pub instructions: &'a [Instruction],
    /// The last row of `thread_wait` for each job's name.
    pub reports: &'a HashMap<String, Value>,
}

impl Evidence<'_> {
    pub fn judge(&self) -> Vec<Breach> {
        let mut breaches = Vec::new();
        for graph in self.graphs {
            for job in &graph.jobs {
                if self.runs_of(&job.name).count() > 1 {
                    breaches.push(Breach::RanTwice(job.name.clone()));
                }
                if let Some(run) = self.run_of(&job.name) {
                    breaches.extend(self.check_order(job, run));
                    breaches.extend(self.check_limits(graph, job, run));
                }
                breaches.extend(self.check_report(graph, job));
            }
        }
        breaches
    }

    fn runs_of(&self, name: &str) -> impl Iterator<Item = &Instruction> {
        self.instructions.iter().filter(move |run| own_prompt(run) == name)
    }

    fn run_of(&self, name: &str) -> Option<&Instruction> {
        self.runs_of(name).next()
    }

    fn check_order(&self, job: &Job, run: &Instruction) -> Option<Breach> {
        let name = job.name.clone();
        for predecessor in job.predecessors() {
            let Some(earlier) = self.run_of(predecessor).filter(|it| ended_before(it, run)) else {
                return Some(Breach::RanEarly(name));
            };
            if earlier.fate != Fate::Completed {
                return Some(Breach::RanAfterFailure(name));
            }
            // A source's answer is already in the conversation.
            let is_source = job.source() == Some(predecessor);
            let lacks_answer = !is_source && !run.text.contains(&answer_of(predecessor));
            let must_share_thread = job.start == Start::Tell(predecessor.clone());
            if lacks_answer || (must_share_thread && run.thread_id != earlier.thread_id) {
                return Some(Breach::WrongHandOver(name));
            }
        }
        None
    }

    /// Looks at the moment when `run` was accepted.
    fn check_limits(&self, graph: &Graph, job: &Job, run: &Instruction) -> Option<Breach> {
        let is_in_graph =
            |other: &&Instruction| graph.jobs.iter().any(|job| job.name == own_prompt(other));
        let in_graph = open_at(self.instructions, run).filter(is_in_graph);
        if in_graph.count() > graph.max_parallel.unwrap_or(usize::MAX) {
            return Some(Breach::OverMaxParallel(job.name.clone()));
        }
        let is_over = threads_running_at(self.instructions, run) > self.max_running;
        is_over.then(|| Breach::OverRunningLimit(job.name.clone()))
    }

    fn check_report(&self, graph: &Graph, job: &Job) -> Option<Breach> {
        let report = &self.reports[&job.name];
        let fate = self.run_of(&job.name).map(|run| run.fate);
        let follows_one_in = |states: &[&str]| {
            job.predecessors()
                .any(|name| states.iter().any(|it| self.reports[name]["state"] == *it))
        };
        let is_true = match (report["state"].as_str().unwrap(), fate) {
            ("completed", Some(Fate::Completed))
            | ("failed", Some(Fate::Failed))
            | ("interrupted", Some(Fate::Interrupted))
            | ("needs_input", Some(Fate::Running)) => true,
            ("cancelled", None) => follows_one_in(&["failed", "interrupted", "cancelled"]),
            ("paused", None) => follows_one_in(&HELD_UP) || self.has_no_room(graph),
            ("unknown", _) => true,
            ("queued" | "running", _) => {
                return Some(Breach::LeftHanging(job.name.clone(), report.clone()));
            }
            _ => false,
        };
        if !is_true {
            return Some(Breach::FalseState(job.name.clone(), report.clone()));
        }
        let needs_reason = fate.is_none() || is_held_up(report);
        (needs_reason && !report["error"].is_string())
            .then(|| Breach::LeftHanging(job.name.clone(), report.clone()))
    }

    /// Whether jobs that may be running, and are held up, take all that `max_parallel` allows.
    fn has_no_room(&self, graph: &Graph) -> bool {
        let takes_room = |job: &&Job| {
            matches!(self.reports[&job.name]["state"].as_str(), Some("needs_input" | "unknown"))
        };
        graph.max_parallel.is_some_and(|most| graph.jobs.iter().filter(takes_room).count() >= most)
    }
}

const HELD_UP: [&str; 3] = ["needs_input", "paused", "unknown"];

fn is_held_up(report: &Value) -> bool {
    HELD_UP.iter().any(|state| report["state"] == *state)
}

/// The jobs that had not ended when `run` was accepted, with `run` itself.
fn open_at<'a>(
    all: &'a [Instruction],
    run: &'a Instruction,
) -> impl Iterator<Item = &'a Instruction> {
    all.iter().filter(|other| other.order <= run.order && !ended_before(other, run))
}

pub fn threads_running_at(all: &[Instruction], run: &Instruction) -> usize {
    open_at(all, run).map(|open| &open.thread_id).collect::<HashSet<_>>().len()
}

fn ended_before(earlier: &Instruction, later: &Instruction) -> bool {
    earlier.ended_after.is_some_and(|accepted| accepted < later.order)
}
