//! One agent of the chaos run. It repeats a call until it has a definite answer, or gives up.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use roomd_tests::cloudroom::Variant;
use roomd_tests::{DEADLINE, Era, Reply};

use super::Arena;
use super::batch::{self, Batch};
use super::judge::{Kind, Report, ReportedOutcome};
use super::watcher::Job;
use crate::*;

pub const REPOS: [&str; 3] = ["acme/widgets", "acme/gadgets", "acme/gizmos"];

const TRIES: usize = 6;

/// The first agents use the older `room-cli`, whose tells cannot be followed by request id.
const OLDER_CLI_AGENTS: usize = 2;

/// With those that use the newer one. None of them can start a batch or attach a file.
const CLI_AGENTS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Habit {
    /// Repeats calls in the ways that roomd promises to recognise.
    Sound,
    /// Repeats a tell under a new id, which makes it a new request.
    FreshIds,
}

pub struct Writer<'a> {
    arena: &'a Arena,
    number: usize,
    rng: fastrand::Rng,
    agent: Agent,
    /// Nobody else writes to it, as a tell without an id needs.
    own: CloudThread,
}

impl<'a> Writer<'a> {
    pub fn new(arena: &'a Arena, number: usize, rng: fastrand::Rng) -> Self {
        Self { arena, number, rng, agent: launch(arena, number), own: idle_thread(&arena.cloud) }
    }

    pub fn write(mut self, count: usize) -> Vec<Report> {
        let mut reports = Vec::new();
        for serial in self.number * count..(self.number + 1) * count {
            if self.uses_http() && self.rng.u8(..100) < 8 {
                self.write_batch(serial);
            } else {
                reports.push(self.write_one(serial));
            }
        }
        reports
    }

    fn uses_http(&self) -> bool {
        self.number >= CLI_AGENTS
    }

    /// Its jobs are judged at the end of the run, since the daemon sends them later.
    fn write_batch(&mut self, serial: usize) {
        let call = batch::compose(&self.arena.cloud.world, &format!("Instruction {serial}"));
        let (told, accepted) = self.repeat(Kind::Batch, BATCH, call.clone());
        self.arena.batches.lock().push(Batch { call, told, accepted });
    }

    fn write_one(&mut self, serial: usize) -> Report {
        let kind = match self.rng.u8(..100) {
            0..15 => Kind::Spawn,
            15..30 => Kind::Tell,
            30..45 => Kind::SlowTell,
            45..65 => Kind::TellWithoutId,
            65..80 => Kind::Steer,
            80..87 => Kind::Compact,
            87..94 => Kind::Switch,
            _ => Kind::Stop,
        };
        let (tool, mut call, mark) = self.compose(kind, serial);
        let takes_files = self.uses_http() && !matches!(kind, Kind::Compact | Kind::Stop);
        let has_notes = takes_files && self.rng.u8(..4) == 0;
        if has_notes {
            call = notes::attach(&self.arena.cloud.world, call);
        }
        let (told, result) = self.repeat(kind, tool, call);
        if let Some(result) = result {
            self.hand_over(kind, &mark, &result);
        }
        Report { kind, mark, has_notes, told }
    }

    /// What the agent heard last, with the result if that was a success.
    fn repeat(
        &mut self,
        kind: Kind,
        tool: &str,
        mut call: Value,
    ) -> (ReportedOutcome, Option<Value>) {
        let (mut told, mut result) = (ReportedOutcome::Unknown, None);
        for _ in 0..TRIES {
            let reply = self.try_once(tool, &call);
            told = reply.as_ref().map_or(ReportedOutcome::Unknown, ReportedOutcome::of);
            result = reply.filter(|reply| !reply.is_error()).map(|reply| reply.ok());
            if told != ReportedOutcome::Unknown {
                break;
            }
            // The twin of a slow tell would never be ended.
            let may_run_twice = tool == TELL && kind != Kind::SlowTell;
            if kind == Kind::Spawn || (self.arena.habit == Habit::FreshIds && may_run_twice) {
                call["request_id"] = new_request_id().into();
            }
        }
        self.arena.writes_done.fetch_add(1, Relaxed);
        (told, result)
    }

    /// Gives an acknowledged job to those who end it and wait for it.
    fn hand_over(&mut self, kind: Kind, text: &str, result: &Value) {
        let field = |name: &str| result[name].as_str().unwrap().to_owned();
        let thread = self.arena.cloud.cloudroom.thread(&field("thread_id"));
        if kind == Kind::SlowTell {
            self.arena.remote_agents.take_over(thread.clone());
        }
        let has_own_turn = !matches!(kind, Kind::Steer | Kind::Compact | Kind::Stop);
        let can_be_followed = kind == Kind::Spawn || self.number >= OLDER_CLI_AGENTS;
        if has_own_turn && can_be_followed {
            let job = Job { request_id: field("request_id"), thread, text: text.to_owned() };
            self.rng.choice(&self.arena.watchlists).unwrap().add(job);
        }
    }

    /// The call, and the text or thread by which the simulator's record shows it.
    fn compose(&mut self, kind: Kind, serial: usize) -> (&'static str, Value, String) {
        let shared = self.rng.choice(&self.arena.shared).unwrap();
        let mut text = format!("Instruction {serial}");
        let call = match kind {
            Kind::Spawn if self.rng.bool() => spawn(&text),
            Kind::Spawn => with(spawn(&text), "github_repo", self.rng.choice(REPOS)),
            Kind::Tell => tell(shared, &text),
            Kind::TellWithoutId => tell_without_id(&self.own, &text),
            Kind::SlowTell => {
                let thread = idle_thread(&self.arena.cloud);
                thread.set_turns(Turns::Hold);
                tell(&thread, &text)
            }
            Kind::Steer => with(tell(shared, &text), "mode", "steer"),
            Kind::Compact => {
                // Cloudroom ignores the spaces, and its record keeps them.
                text = format!("/compact{}", " ".repeat(serial));
                tell(shared, &text)
            }
            Kind::Switch => with(tell(&self.own, &text), "model", format!("model-{serial}")),
            Kind::Stop => {
                // A stop has no text, so each gets a thread of its own to be counted by.
                let thread = busy_thread(&self.arena.cloud);
                thread.set_turns(Turns::Instant);
                return (STOP, stop(&thread), thread.id);
            }
            Kind::Batch => unreachable!("a batch is several instructions"),
        };
        (if kind == Kind::Spawn { SPAWN } else { TELL }, call, text)
    }

    /// `None` if the agent gave up, and cancelled the call or killed its shim.
    fn try_once(&mut self, tool: &str, arguments: &Value) -> Option<Reply> {
        let call = self.agent.start(tool, arguments.clone());
        if self.rng.u8(..100) >= 20 {
            return Some(self.agent.finish(call));
        }
        let timeout = Duration::from_millis(1 << self.rng.u8(..9));
        if let Ok(reply) = self.agent.try_finish(call, timeout) {
            return Some(reply);
        }
        // Either way, a reply that was already on its way still counts.
        if self.rng.bool() {
            self.agent.cancel(call);
            self.agent.request("tools/list", json!({}));
            return self.agent.try_finish(call, Duration::ZERO).ok();
        }
        self.agent.kill();
        self.arena.shims_killed.fetch_add(1, Relaxed);
        let reply = self.agent.try_finish(call, DEADLINE).ok();
        self.agent = launch(self.arena, self.number);
        reply
    }
}

/// Twelve agents use HTTP, two the newer `room-cli` and two the older.
fn launch(arena: &Arena, number: usize) -> Agent {
    let launch = notes::launch(&arena.cloud.world).name(&format!("agent-{number}"));
    let (name, value) = match number {
        0..OLDER_CLI_AGENTS => Variant::Older.cli_setting(),
        OLDER_CLI_AGENTS..CLI_AGENTS => Variant::Newer.cli_setting(),
        _ => ("ROOMD_TRANSPORT", "http"),
    };
    launch.era(Era::BOTH[number % 2]).env(name, value).start()
}
