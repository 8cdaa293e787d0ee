//! The ways in which a message never gets its `turn/completed`, or loses it.

use serde_json::json;

use super::agent::Agent;
use super::now;
use super::record::{Fate, Kind};
use super::script::Sandbox;
use super::thread::{Flow, Status};

impl Agent<'_> {
    pub fn set_sandbox(&mut self, sandbox: Sandbox) {
        self.thread.sandbox = sandbox;
        match sandbox {
            Sandbox::Asleep => self.force_idle(),
            Sandbox::Restarting => self.thread.set_status(Status::Starting),
            _ => self.thread.changed("status-changed"),
        }
    }

    pub fn archive(&mut self) {
        self.thread.archived_at = Some(now());
        self.thread.changed("archived-changed");
        self.force_idle();
    }

    pub fn unarchive(&mut self) {
        self.thread.archived_at = None;
        self.thread.changed("archived-changed");
    }

    pub fn delete(&mut self) {
        self.close_turn(Fate::Abandoned);
        self.thread.deleted = true;
        self.thread.changed("thread-deleted");
    }

    pub fn forget_spawn_key(&mut self) {
        if let Some(key) = self.thread.spawn_key.take() {
            self.host.spawn_keys.remove(&key);
        }
    }

    fn force_idle(&mut self) {
        self.close_turn(Fate::Abandoned);
        self.thread.set_status(Status::Idle);
    }

    pub fn lose_process(&mut self, reason: &str) {
        self.close_turn(Fate::Abandoned);
        self.thread.flow = Flow::Crashed;
        self.write_error(reason);
        self.lose_tasks();
        self.set_error(reason);
    }

    pub fn fail_next_message(&mut self, reason: Option<&str>) {
        let next = self.take_next_message();
        self.thread.messages[next].truth.fate = Fate::FailedBeforeTurn;
        if self.thread.running.is_some() {
            return;
        }
        if let Some(reason) = reason {
            self.write_error_unless_repeated(reason);
        }
        self.set_error(reason.unwrap_or("The message could not be delivered"));
    }

    pub fn fold_next_message(&mut self) {
        let turn_id = self.turn().id.clone();
        let next = self.take_next_message();
        self.request_turn(next);
        let truth = &mut self.thread.messages[next].truth;
        truth.fate = Fate::Folded;
        truth.turn_id = Some(turn_id);
    }

    fn take_next_message(&mut self) -> usize {
        self.thread.changed("queue-changed");
        self.thread.queue.pop_front().expect("no message is waiting")
    }

    /// Deletes every row from `seq` on, and queues the edited text in their place.
    pub fn rewind(&mut self, seq: u64, edited_text: &str) -> usize {
        self.close_turn(Fate::Interrupted);
        self.thread.log.delete_from(seq);
        for message in self.thread.messages.iter_mut().filter(|message| message.last_seq >= seq) {
            message.requested_seq = message.requested_seq.filter(|&requested| requested < seq);
            message.truth.rewound = message.truth.fate != Fate::Waiting;
            message.last_seq = message.requested_seq.unwrap_or(0);
        }
        let operation = json!({
            "operation": "edit_message",
            "status": "completed",
            "message": "Edited a message",
            "metadata": {"cutoffSequence": seq},
        });
        self.thread.append("system/operation", None, &operation);
        self.thread.changed("history-rewritten");
        let edited = self.save(Kind::Foreign, None, edited_text);
        self.enqueue(edited);
        edited
    }

    /// A starting server takes back the turn requests of follow-ups that still wait.
    pub fn withdraw_turn_requests(&mut self) {
        for position in self.thread.queue.clone() {
            let message = &mut self.thread.messages[position];
            if !message.truth.message_id.starts_with("first_")
                && let Some(seq) = message.requested_seq.take()
            {
                message.last_seq = 0;
                self.thread.log.delete(seq);
                self.thread.changed("history-rewritten");
            }
        }
    }
}
