//! Agents that wait for jobs, and compare each ending with the simulator's record at that moment.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use roomd_tests::cloudroom::{Fate, Fault, HALF_EMOJI, Instruction, Route};

use super::judge::Breach;
use super::remote::BAD_ROW;
use crate::announcements::{Ending, FINAL_STATES};
use crate::*;

/// How soon after Cloudroom is healthy every job that ended has to be reported.
pub const REPORT_WITHIN: Duration = Duration::from_secs(35);

/// With more, a result would have no room for whole answers.
const IDS_PER_WAIT: usize = 12;
const WAIT_MS: u64 = 250;
const PAUSE: Duration = Duration::from_millis(20);

/// A spawn or a tell that roomd acknowledged.
#[derive(Clone)]
pub struct Job {
    pub request_id: String,
    pub thread: CloudThread,
    pub text: String,
}

/// The jobs that one agent waits for.
#[derive(Default)]
pub struct Watchlist {
    new_jobs: Mutex<Vec<Job>>,
    healthy_since: OnceLock<Instant>,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub judged: usize,
    pub slowest_after_health: Duration,
    /// What the hook has to hear of too.
    pub endings: Vec<Ending>,
    pub breaches: Vec<Breach>,
}

impl Watchlist {
    pub fn add(&self, job: Job) {
        self.new_jobs.lock().push(job);
    }

    /// Starts the clock. No job may be added after this.
    pub fn note_health(&self) {
        self.healthy_since.set(Instant::now()).expect("Cloudroom gets healthy once");
    }

    /// Waits until every job is reported, or Cloudroom has been healthy for `limit`.
    pub fn watch(&self, mut agent: Agent, limit: Duration) -> Findings {
        let (mut findings, mut open) = (Findings::default(), VecDeque::new());
        loop {
            let healthy_for = self.healthy_for();
            open.extend(self.new_jobs.lock().drain(..));
            if healthy_for.is_some_and(|time| open.is_empty() || time > limit) {
                break;
            }
            let batch: Vec<Job> = open.drain(..open.len().min(IDS_PER_WAIT)).collect();
            let rows = wait_for_any(&mut agent, &batch);
            let healthy_for = self.healthy_for().unwrap_or_default();
            for (index, job) in batch.into_iter().enumerate() {
                if has_ended(&rows[index]) {
                    findings.judge_ending(&job, &rows[index], healthy_for, limit);
                } else {
                    open.push_back(job);
                }
            }
            thread::sleep(PAUSE);
        }
        open.iter().for_each(|job| findings.judge_silence(job));
        findings
    }

    fn healthy_for(&self) -> Option<Duration> {
        self.healthy_since.get().map(Instant::elapsed)
    }
}

impl Findings {
    pub fn merge(mut self, other: Self) -> Self {
        self.judged += other.judged;
        self.slowest_after_health = self.slowest_after_health.max(other.slowest_after_health);
        self.endings.extend(other.endings);
        self.breaches.extend(other.breaches);
        self
    }

    pub fn summarise(&self) {
        let is_false = |breach: &&Breach| matches!(breach, Breach::FalseEnding { .. });
        let false_endings = self.breaches.iter().filter(is_false).count();
        let late = self.breaches.len() - false_endings;
        println!("{} jobs judged, {false_endings} false endings, {late} late", self.judged);
        println!("slowest report after health: {:.1?}", self.slowest_after_health);
    }

    fn judge_ending(&mut self, job: &Job, row: &Value, healthy_for: Duration, limit: Duration) {
        self.judged += 1;
        self.slowest_after_health = self.slowest_after_health.max(healthy_for);
        let record = job.record();
        if !record.iter().any(|truth| agrees(row, truth)) {
            let (reported, record) = (row.to_string(), format!("{record:?}"));
            self.breaches.push(Breach::FalseEnding { reported, record });
        } else if healthy_for > limit {
            self.breaches.push(Breach::EndingNotReported(job.text.clone()));
        } else {
            self.endings.push(Ending::new(&row["request_id"], &row["state"]));
        }
    }

    fn judge_silence(&mut self, job: &Job) {
        self.judged += 1;
        if job.record().iter().any(|truth| ending_of(truth).is_some()) {
            self.breaches.push(Breach::EndingNotReported(job.text.clone()));
        }
    }
}

impl Job {
    /// One instruction, unless its agent repeated it under a fresh id.
    fn record(&self) -> Vec<Instruction> {
        self.thread.instructions().into_iter().filter(|truth| truth.text == self.text).collect()
    }
}

/// A row for each job, or null if the call failed, as it may when the daemon keeps being killed.
fn wait_for_any(agent: &mut Agent, jobs: &[Job]) -> Value {
    if jobs.is_empty() {
        return Value::Null;
    }
    let ids: Vec<&str> = jobs.iter().map(|job| &*job.request_id).collect();
    let reply = agent.call(WAIT, json!({ "ids": ids, "until": "any", "wait_ms": WAIT_MS }));
    if reply.is_error() { Value::Null } else { reply.ok()["results"].take() }
}

/// `unknown` counts, since it too ends a wait, and the record always knows better.
fn has_ended(row: &Value) -> bool {
    row["state"] == "unknown" || FINAL_STATES.iter().any(|state| row["state"] == *state)
}

fn ending_of(truth: &Instruction) -> Option<&'static str> {
    match truth.fate {
        Fate::Completed => Some("completed"),
        Fate::Failed | Fate::FailedBeforeTurn => Some("failed"),
        Fate::Interrupted => Some("interrupted"),
        Fate::Cancelled => Some("cancelled"),
        _ => None,
    }
}

/// An answer has to be the turn's own. A completed job may lack it only if its event is a bad row.
fn agrees(row: &Value, truth: &Instruction) -> bool {
    let answer = truth.answer.as_deref().unwrap_or_default().replace(HALF_EMOJI, "\u{fffd}");
    let has_right_answer = match row["answer"]["text"].as_str() {
        Some(given) => given == answer,
        None => truth.fate != Fate::Completed || answer.starts_with(BAD_ROW),
    };
    has_right_answer && row["state"].as_str() == ending_of(truth)
}

/// Watches one job of a healthy Cloudroom, after `play` has acted on its running turn.
fn watch_one(limit: Duration, play: impl FnOnce(&Cloud, &CloudThread)) -> Vec<Breach> {
    let cloud = Cloud::new();
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    thread.set_turns(Turns::Hold);
    let told = agent.call(TELL, tell(&thread, "Work")).ok();
    await_free_locks(&cloud.world);
    play(&cloud, &thread);

    let watchlist = Watchlist::default();
    let request_id = told["request_id"].as_str().unwrap().to_owned();
    watchlist.add(Job { request_id, thread, text: "Work".to_owned() });
    watchlist.note_health();
    watchlist.watch(agent, limit).breaches
}

#[test]
fn watcher_catches_an_ending_that_has_not_happened() {
    let breaches = watch_one(REPORT_WITHIN, |_, thread| {
        thread.say("Still working");
        thread.emit("turn/completed", json!({ "status": "completed" }));
    });
    assert!(matches!(breaches[..], [Breach::FalseEnding { .. }]), "{breaches:?}");
}

#[test]
fn watcher_catches_an_answer_that_is_not_the_turns_own() {
    let breaches = watch_one(REPORT_WITHIN, |_, thread| {
        thread.say("The real answer");
        let item = json!({ "type": "agentMessage", "id": "other", "text": "Another answer" });
        thread.emit("item/completed", json!({ "item": item }));
        thread.complete("");
    });
    assert!(matches!(breaches[..], [Breach::FalseEnding { .. }]), "{breaches:?}");
}

#[test]
fn watcher_catches_an_ending_that_is_not_reported_in_time() {
    let breaches = watch_one(Duration::from_secs(1), |cloud, thread| {
        cloud.cloudroom.inject_always(Route::Events, Fault::DropRequest);
        thread.complete("Unseen");
    });
    assert_eq!(breaches, [Breach::EndingNotReported("Work".to_owned())]);
}
