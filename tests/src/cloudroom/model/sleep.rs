//! A sandbox that went on working while the app was away, and then fell asleep.

use std::time::Duration;

use super::agent::Agent;
use super::hub::Target;
use super::script::Sandbox;

/// How often the server looks for a subscriber. Cloudroom's own tick is 1.5 s.
const TICK: Duration = Duration::from_millis(150);

impl Agent<'_> {
    /// Completes the running turn where the app cannot see it, and puts the sandbox to sleep.
    pub fn complete_unseen(&mut self, answer: &str) {
        self.thread.missed_rows = Some(Vec::new());
        self.complete_turn(Some(answer));
        self.set_sandbox(Sandbox::Asleep);
        self.catch_up_when_watched();
    }

    /// Stores the rows that the app missed. The status and `updatedAt` stay as they are.
    pub fn catch_up(&mut self) {
        for (kind, turn_id, data) in self.thread.missed_rows.take().unwrap_or_default() {
            self.thread.append(&kind, turn_id.as_deref(), &data);
        }
    }

    fn catch_up_when_watched(&self) {
        self.host.later(TICK, &self.thread.id, |agent| {
            let target = Target::ThreadDetail { thread_id: agent.thread.id.clone() };
            if agent.host.hub.live().any(|socket| socket.targets.contains(&target)) {
                agent.catch_up();
            } else if agent.thread.missed_rows.is_some() {
                agent.catch_up_when_watched();
            }
        });
    }
}
