//! Random dependency graphs, and how each of their jobs is to end.

use std::collections::HashMap;

use roomd_tests::cloudroom::Fate;

use crate::*;

#[derive(Clone)]
pub struct Graph {
    pub max_parallel: Option<usize>,
    /// A job depends only on earlier ones.
    pub jobs: Vec<Job>,
}

#[derive(Clone)]
pub struct Job {
    /// No two jobs of a run share one. It is also the first line of the prompt.
    pub name: String,
    pub start: Start,
    pub after: Vec<String>,
    pub outcome: Outcome,
}

#[derive(Clone, PartialEq)]
pub enum Start {
    Afresh,
    Fork(String),
    Tell(String),
}

/// What its remote agent will do.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Completes,
    Fails,
    IsStoppedInTheApp,
    /// It asks the person something, and never gets an answer.
    Asks,
}

impl Graph {
    pub fn random(number: usize, rng: &mut fastrand::Rng) -> Self {
        let mut jobs: Vec<Job> = Vec::new();
        for index in 0..rng.usize(2..=8) {
            jobs.push(Job::random(format!("g{number}-j{index}"), &jobs, rng));
        }
        Self { max_parallel: rng.bool().then(|| rng.usize(1..=3)), jobs }
    }

    /// A job that is held up for good, one that waits for it, and one that need not.
    pub fn with_a_hold() -> Self {
        let asks = Job { outcome: Outcome::Asks, ..Job::new("asks", &[]) };
        let jobs = vec![asks, Job::new("held", &["asks"]), Job::new("free", &[])];
        Self { max_parallel: None, jobs }
    }

    /// Whether a job could start now, given the fate of each job that has started.
    pub fn has_due_job(&self, fates: &HashMap<&str, Fate>) -> bool {
        let fate = |name: &str| fates.get(name).copied();
        let is_open = |job: &&Job| fate(&job.name).is_some_and(|fate| !fate.has_ended());
        let is_due = |job: &Job| {
            fate(&job.name).is_none()
                && job.predecessors().all(|name| fate(name) == Some(Fate::Completed))
        };
        let open = self.jobs.iter().filter(is_open).count();
        open < self.max_parallel.unwrap_or(usize::MAX) && self.jobs.iter().any(is_due)
    }

    /// The arguments of `thread_batch`. Every Cloudroom can fork a Codex thread.
    pub fn batch(&self) -> Value {
        // Last first, so that the order of the list cannot stand in for the dependencies.
        let jobs: Vec<Value> = self.jobs.iter().rev().map(Job::arguments).collect();
        json!({
            "request_id": new_request_id(),
            "provider": "codex",
            "model": "gpt-6.1-sol",
            "max_parallel": self.max_parallel,
            "jobs": jobs,
        })
    }
}

impl Job {
    pub fn new(name: &str, after: &[&str]) -> Self {
        let after = after.iter().map(|name| name.to_string()).collect();
        Self { name: name.to_owned(), start: Start::Afresh, after, outcome: Outcome::Completes }
    }

    fn random(name: String, earlier: &[Job], rng: &mut fastrand::Rng) -> Self {
        let start = match (rng.choice(earlier), rng.u8(..5)) {
            (Some(source), 0) => Start::Fork(source.name.clone()),
            (Some(source), 1) => Start::Tell(source.name.clone()),
            _ => Start::Afresh,
        };
        let outcome = match rng.u8(..14) {
            0 => Outcome::Fails,
            // A stop would also pause any other tell in that thread's queue.
            1 if !matches!(start, Start::Tell(_)) => Outcome::IsStoppedInTheApp,
            _ => Outcome::Completes,
        };
        let after = earlier.iter().filter(|_| rng.u8(..4) == 0).map(|job| job.name.clone());
        Self { name, start, after: after.collect(), outcome }
    }

    pub fn source(&self) -> Option<&String> {
        match &self.start {
            Start::Afresh => None,
            Start::Fork(source) | Start::Tell(source) => Some(source),
        }
    }

    pub fn predecessors(&self) -> impl Iterator<Item = &String> {
        self.after.iter().chain(self.source())
    }

    fn arguments(&self) -> Value {
        let job = json!({"name": self.name, "prompt": self.name, "after": self.after});
        match &self.start {
            Start::Afresh => job,
            Start::Fork(source) => with(job, "fork", source.as_str()),
            Start::Tell(source) => with(job, "tell", source.as_str()),
        }
    }
}

pub fn answer_of(job: &str) -> String {
    format!("The result of {job}.")
}
