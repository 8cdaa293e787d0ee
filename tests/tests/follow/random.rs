//! Random sends, steers, stops, rewinds, pruning and dropped sockets, after which roomd has to agree
//! with what the simulator knows happened.

use std::ops::Range;
use std::time::Instant;

use roomd_tests::cloudroom::{CloudThread, Fate, Instruction, Steers, Variant};
use roomd_tests::{Agent, Cloud, DEADLINE, Transport};
use serde_json::{Value, json};

use crate::support::{Follows, held_thread, rows, text};

const STEPS: usize = 80;

struct Run<'a> {
    cloud: &'a Cloud,
    thread: CloudThread,
    agent: Agent,
    random: fastrand::Rng,
    /// Each request's id and prompt.
    requests: Vec<(String, String)>,
    /// The id of every row that was pruned, which the cache may keep.
    pruned: Vec<Value>,
}

#[test]
fn the_cache_and_every_state_agree_with_the_server() {
    run_seeds(0..3);
}

#[test]
#[ignore = "takes ten seconds"]
fn the_cache_and_every_state_agree_with_the_server_for_more_seeds() {
    run_seeds(3..std::env::var("SEEDS").map_or(12, |seeds| seeds.parse().unwrap()));
}

fn run_seeds(seeds: Range<u64>) {
    for seed in seeds {
        let variant = if seed % 3 == 2 { Variant::Older } else { Variant::Newer };
        println!("seed {seed}");
        let cloud = Cloud::with(Transport::Http, variant);
        let (thread, agent, random) =
            (held_thread(&cloud), cloud.agent(), fastrand::Rng::with_seed(seed));
        let mut run =
            Run { cloud: &cloud, thread, agent, random, requests: Vec::new(), pruned: Vec::new() };
        (0..STEPS).for_each(|step| run.step(step));

        let give_up = Instant::now() + DEADLINE;
        while let Err(difference) = run.compare() {
            assert!(Instant::now() < give_up, "seed {seed}: {difference}");
        }
    }
}

impl Run<'_> {
    fn step(&mut self, step: usize) {
        let (thread, prompt) = (self.thread.clone(), format!("message {step}"));
        let (before, is_running) = (rows(&thread.events()), thread.running_turn().is_some());
        match self.random.u8(0..16) {
            0..=2 => self.tell(prompt, "queue"),
            3 => {
                self.cloud.cloudroom.set_steers(if self.random.bool() {
                    Steers::Apply
                } else {
                    Steers::Refuse
                });
                self.tell(prompt, "steer");
            }
            4 => drop(thread.send(&prompt)),
            5 => drop(
                self.agent
                    .call(
                        "thread_stop",
                        json!({ "thread_id": thread.id, "clear_queue": self.random.bool() }),
                    )
                    .ok(),
            ),
            6..=8 if is_running => thread.complete(&format!("answer {step}")),
            9 if is_running => thread.fail("it broke"),
            10 | 11 if is_running => (0..3).for_each(|_| thread.stream("delta ")),
            12 => thread.prune(self.random.u64(0..20)),
            13 => self.cloud.cloudroom.drop_sockets(),
            14 if !is_running => {
                let chosen = self
                    .random
                    .choice(thread.instructions().into_iter().skip(1).collect::<Vec<_>>());
                chosen.map(|instruction| thread.rewind(&instruction.message_id, &prompt));
                return;
            }
            _ => self.never_claims_more_than_happened(),
        }
        let after = rows(&thread.events());
        self.pruned.extend(before.into_iter().filter(|row| !after.contains(row)).map(|(_, id)| id));
    }

    fn tell(&mut self, prompt: String, mode: &str) {
        let told = self.agent.call(
            "thread_tell",
            json!({ "thread_id": self.thread.id, "prompt": prompt, "mode": mode }),
        );
        self.requests.push((text(&told.ok()["request_id"]), prompt));
    }

    /// A refused steer goes on as another instruction with the same text.
    fn truth(&self, prompt: &str) -> Instruction {
        self.thread
            .instructions()
            .into_iter()
            .rfind(|instruction| instruction.text == prompt)
            .unwrap()
    }

    /// This holds at any moment, however far behind roomd is.
    fn never_claims_more_than_happened(&mut self) {
        let Some((id, prompt)) = self.random.choice(&self.requests).cloned() else { return };
        let (seen, truth) = (self.agent.look(&id), self.truth(&prompt));
        for (state, fate) in [
            ("completed", Fate::Completed),
            ("failed", Fate::Failed),
            ("interrupted", Fate::Interrupted),
            ("cancelled", Fate::Cancelled),
        ] {
            assert!(seen["state"] != state || truth.fate == fate, "{seen} against {truth:?}");
        }
    }

    fn compare(&mut self) -> Result<(), String> {
        let (mut cached, stored) =
            (self.agent.all_events(&self.thread), rows(&self.thread.events()));
        cached.retain(|(_, id)| !self.pruned.contains(id));
        if cached != stored {
            return Err(format!("the cache has {cached:?}\nand the server {stored:?}"));
        }
        for (id, prompt) in self.requests.clone() {
            let (seen, truth) = (self.agent.look(&id), self.truth(&prompt));
            let state = match truth.fate {
                Fate::Waiting if self.thread.running_turn().is_none() => "paused",
                Fate::Waiting => "queued",
                Fate::Running => "running",
                Fate::Completed => "completed",
                Fate::Failed => "failed",
                Fate::Interrupted => "interrupted",
                Fate::Cancelled => "cancelled",
                other => panic!("no step leads to {other:?}"),
            };
            // A rewind may delete the ending before roomd has read it.
            let is_excused = truth.rewound && seen["state"] == "unknown";
            let has_answer = state != "completed" || seen["answer"]["text"] == json!(truth.answer);
            if !is_excused && (seen["state"] != state || !has_answer) {
                return Err(format!("{seen} against {truth:?}"));
            }
        }
        Ok(())
    }
}
