//! Agents that work by themselves, for a person to watch. They understand no prompt: each takes the
//! same few steps, writes a note into its checkout and commits it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::json;

use super::Cloudroom;
use crate::cloudroom::model::agent::Agent;
use crate::cloudroom::{Checkout, Turns};

/// Every so many jobs, one fails and one forgets to push. The first few do neither.
const FAILS_EVERY: usize = 7;
const FORGETS_TO_PUSH_EVERY: usize = 4;

const FAILED_TEST: &str = "FAIL cart › applies the discount\n  expected 90, got 100\n1 failed";

pub struct Autopilot {
    /// The usual time between two steps of an agent.
    pace: Duration,
    /// By thread id.
    jobs: HashMap<String, Job>,
    jobs_begun: usize,
}

struct Job {
    turn: String,
    number: usize,
    steps_taken: usize,
    next_step_at: Instant,
}

impl Autopilot {
    pub fn new(cloudroom: &Cloudroom, pace: Duration) -> Self {
        cloudroom.set_turns(Turns::Hold);
        Self { pace, jobs: HashMap::new(), jobs_begun: 0 }
    }

    /// Lets each agent take its next step, if that is due.
    pub fn advance(&mut self, cloudroom: &Cloudroom) {
        for thread in cloudroom.threads() {
            // Under the simulator's lock, so that no stop comes between the check and the step.
            thread.change(|agent| self.advance_agent(agent));
        }
    }

    fn advance_agent(&mut self, agent: &mut Agent) {
        let Some(turn) = agent.thread.running.as_ref().map(|turn| turn.id.clone()) else { return };
        let id = agent.thread.id.clone();
        if self.jobs.get(&id).is_none_or(|job| job.turn != turn) {
            self.jobs_begun += 1;
            let (number, next_step_at) = (self.jobs_begun, Instant::now());
            self.jobs.insert(id.clone(), Job { turn, number, steps_taken: 0, next_step_at });
        }
        if let Some(job) = self.jobs.get_mut(&id).filter(|job| job.next_step_at <= Instant::now()) {
            job.take_step(agent);
            job.next_step_at = Instant::now() + self.pace.mul_f64(0.5 + fastrand::f64());
        }
    }
}

impl Job {
    fn take_step(&mut self, agent: &mut Agent) {
        let (prompt, checkout) = (agent.turn().prompt.clone(), agent.thread.checkout.clone());
        let will_fail = self.number.is_multiple_of(FAILS_EVERY);
        let mut run = |command: &str, output: &str, exit_code| {
            agent.call_tool("bash", &json!({ "command": command }), output, exit_code);
        };
        self.steps_taken += 1;
        match (self.steps_taken, &checkout) {
            (1, Some(checkout)) => {
                // Local changes come with commands that apply them.
                checkout.follow(&prompt);
                run("git ls-files", &checkout.git(&["ls-files"]), 0);
            }
            (1, None) => run("ls", "", 0),
            (2, _) => agent.say("I see what is needed, and am getting on with it."),
            (3, _) if will_fail => run("npm test", FAILED_TEST, 1),
            (3, _) => run("npm test", "12 passed", 0),
            _ if will_fail => {
                agent.fail_turn("A simulated failure: the sandbox ran out of memory.")
            }
            (_, Some(checkout)) if !prompt.to_lowercase().contains("do not edit") => {
                let answer = self.commit_note(checkout, &prompt);
                agent.complete_turn(Some(&answer));
            }
            _ => {
                agent.complete_turn(Some("I am a simulated agent. I looked, and changed nothing."))
            }
        }
    }

    /// Gives the agent's answer.
    fn commit_note(&self, checkout: &Checkout, prompt: &str) -> String {
        let path = format!("notes/job-{}.md", self.number);
        let quoted: Vec<String> =
            prompt.lines().take(8).map(|line| format!("> {line}\n")).collect();
        checkout.write(&path, format!("# Job {}\n\n{}", self.number, quoted.concat()));
        checkout.commit(&format!("Add {path}"));
        let mut answer = format!("I am a simulated agent. I wrote {path} and committed it");
        if !self.number.is_multiple_of(FORGETS_TO_PUSH_EVERY) {
            checkout.push();
            answer += ", and pushed my branch";
        }
        answer + "."
    }
}
