//! The events of one turn, from its request to its end.

use std::time::Duration;

use serde_json::{Value, json};

use super::agent::Agent;
use super::family::{Failure, Family};
use super::ids::client_request_id;
use super::record::{Fate, Kind};
use super::script::{Turns, answer_to};
use super::thread::{Execution, Status};
use super::trace::merged;
use super::work::Work;

pub const NATIVE_SESSION: &str = "native-1";

/// How long Cloudroom gathers streamed pieces before it saves them as one row.
const DELTA_BATCH: Duration = Duration::from_millis(250);

pub struct Turn {
    pub id: String,
    pub prompt: String,
    /// Positions of the message that started it, the steers it took and the jobs it carries on.
    pub messages: Vec<usize>,
    pub first_seq: u64,
    items: u32,
    /// The agent message that deltas are being added to.
    streaming: Option<String>,
    /// Streamed text that has not been saved yet.
    unsaved: String,
    answer: Option<String>,
}

impl Agent<'_> {
    /// Writes a message's `client/turn/requested`.
    pub fn request_turn(&mut self, position: usize) {
        let message = &self.thread.messages[position];
        let id = &message.truth.message_id;
        let mut data = request_data(id, &message.truth.text, &self.thread.execution);
        if self.host.is_newer() && !id.starts_with("first_") {
            data["request"]["params"]["cloudMessageId"] = json!(id);
        }
        if std::mem::take(&mut self.thread.owes_handover) {
            data["input"] = handover_input(&message.truth.text);
        }
        data = merged(&data, &message.request_fields);
        match &message.steers {
            Some(turn_id) => data["target"] = json!({"kind": "steer", "expectedTurnId": turn_id}),
            None => self.thread.latest = Some(position),
        }
        let seq = self.thread.append("client/turn/requested", None, &data);
        let message = &mut self.thread.messages[position];
        message.requested_seq = Some(seq);
        message.last_seq = seq;
    }

    /// Begins a message's turn, and ends it if and when the script says so.
    pub fn run_turn(&mut self, position: usize) {
        let truth = &self.thread.messages[position].truth;
        let (id, prompt, kind) = (truth.message_id.clone(), truth.text.clone(), truth.kind);
        self.begin_turn(&id, &prompt);
        self.accept_input(position);
        let owners = self.thread.close_work(|work| *work == Work::Message(position));
        self.carry_on(owners);
        // Once the thread has moved on, Cloudroom no longer resumes it.
        self.thread.drop_work(|work| *work == Work::PlanLimit);
        if self.family() == Family::Claude && kind != Kind::Compact {
            self.write_checkpoint("message");
        }
        self.publish();
        if kind == Kind::Compact {
            self.turn_event("thread/compacted", json!({}));
            return self.end_turn(Fate::Completed);
        }
        match self.thread.turns.unwrap_or(self.host.script.turns) {
            Turns::Instant => self.complete_turn(None),
            Turns::Hold => {}
            Turns::After(delay) => self.host.later(delay, &self.thread.id, move |agent| {
                if agent.thread.running.as_ref().is_some_and(|turn| turn.id == id) {
                    agent.complete_turn(None);
                }
            }),
        }
    }

    pub fn begin_turn(&mut self, id: &str, prompt: &str) {
        self.thread.turns_begun += 1;
        self.thread.running = Some(Turn {
            id: id.to_owned(),
            prompt: prompt.to_owned(),
            messages: Vec::new(),
            first_seq: self.thread.log.last_seq() + 1,
            items: 0,
            streaming: None,
            unsaved: String::new(),
            answer: None,
        });
        self.turn_event("turn/started", json!({}));
    }

    /// The running turn takes a message, as its own or as a steer.
    pub fn accept_input(&mut self, position: usize) {
        self.deliver_attachments(position);
        let request_id = client_request_id(&self.thread.messages[position].truth.message_id);
        self.turn_event("turn/input/accepted", json!({"clientRequestId": request_id}));
        self.turn().messages.push(position);
        let turn_id = self.turn().id.clone();
        let message = &mut self.thread.messages[position];
        message.truth.fate = Fate::Running;
        message.truth.turn_id = Some(turn_id);
        message.last_seq = self.thread.log.last_seq();
    }

    pub fn stream(&mut self, delta: &str) {
        let item_id = self.open_message();
        self.turn_event("item/agentMessage/delta", json!({"itemId": item_id, "delta": delta}));
    }

    /// Streams a piece that is saved with its neighbours, at the next row or when the batch is due.
    pub fn stream_batched(&mut self, piece: &str) {
        self.open_message();
        if self.turn().unsaved.is_empty() {
            self.host.later(DELTA_BATCH, &self.thread.id, |agent| agent.save_batch());
        }
        self.turn().unsaved.push_str(piece);
    }

    fn save_batch(&mut self) {
        let unsaved = self.thread.running.as_mut().map(|turn| std::mem::take(&mut turn.unsaved));
        if let Some(delta) = unsaved.filter(|delta| !delta.is_empty()) {
            self.stream(&delta);
        }
    }

    /// Completes an agent message. The last one with text is the turn's answer.
    pub fn say(&mut self, text: &str) {
        let item = json!({"type": "agentMessage", "id": self.open_message(), "text": text});
        self.turn_event("item/completed", json!({"item": item}));
        self.turn().streaming = None;
        if !text.is_empty() {
            self.turn().answer = Some(text.to_owned());
        }
    }

    pub fn call_tool(&mut self, tool: &str, arguments: &Value, result: &str, exit_code: i32) {
        if self.family() == Family::Pi {
            // Pi's tool calls are parts of a message, which is saved even if it has no text.
            self.say("");
        }
        let id = self.next_item_id();
        let (started, completed) = self.family().tool_items(tool, arguments, result, exit_code);
        let outcome = if exit_code == 0 { "completed" } else { "failed" };
        let rows = [("item/started", started, "pending"), ("item/completed", completed, outcome)];
        for (kind, mut item, status) in rows {
            item["id"] = json!(id);
            item["status"] = status.into();
            self.turn_event(kind, json!({"item": item}));
        }
    }

    pub fn complete_turn(&mut self, answer: Option<&str>) {
        let prompt = self.turn().prompt.clone();
        self.work_on(&prompt);
        let answer = answer.map_or_else(|| answer_to(&prompt), str::to_owned);
        self.say(&answer);
        self.end_turn(Fate::Completed);
    }

    pub fn fail_turn(&mut self, reason: &str) {
        let failure = Failure { provider_said: reason, reported: reason };
        self.end_turn_with(Fate::Failed, Some(failure));
    }

    /// Ends the running turn, if there is one, as completed or interrupted.
    pub fn end_turn(&mut self, fate: Fate) {
        if self.thread.running.is_some() {
            self.end_turn_with(fate, None);
        }
    }

    pub fn end_turn_with(&mut self, fate: Fate, failure: Option<Failure>) {
        let first_seq = self.turn().first_seq;
        let status = match fate {
            Fate::Completed => "completed",
            Fate::Failed => "failed",
            _ => "interrupted",
        };
        self.write_turn_end(status, failure);
        self.close_turn(fate);
        if self.host.is_newer() {
            self.thread.log.prune_deltas(first_seq);
        }
        self.publish();
    }

    /// Records how the running turn ended, without writing any event.
    pub fn close_turn(&mut self, fate: Fate) {
        let Some(turn) = self.thread.running.take() else { return };
        for &position in &turn.messages {
            let message = &mut self.thread.messages[position];
            message.last_turn = fate;
            message.truth.ended_after = Some(self.host.record.accepted);
            message.truth.answer = turn.answer.clone();
            message.last_seq = self.thread.log.last_seq();
        }
        if matches!(fate, Fate::Interrupted | Fate::Abandoned) {
            // A job that was cut off is over, whatever it left running.
            for open in &mut self.thread.open_work {
                open.owners.retain(|owner| !turn.messages.contains(owner));
            }
        }
        self.thread.update_fates(&turn.messages);
    }

    /// Puts the thread in the status `error`, which a failed turn alone does not.
    pub fn set_error(&mut self, reason: &str) {
        self.thread.error = Some(reason.to_owned());
        self.thread.set_status(Status::Error);
    }

    pub fn turn_event(&mut self, kind: &str, mut data: Value) {
        self.save_batch();
        data["providerThreadId"] = NATIVE_SESSION.into();
        let turn_id = self.turn().id.clone();
        self.thread.append(kind, Some(&turn_id), &data);
    }

    pub fn turn(&mut self) -> &mut Turn {
        let thread = &mut *self.thread;
        thread.running.as_mut().unwrap_or_else(|| panic!("no turn is running on {}", thread.id))
    }

    fn open_message(&mut self) -> String {
        if let Some(id) = &self.turn().streaming {
            return id.clone();
        }
        let id = self.next_item_id();
        let item = json!({"type": "agentMessage", "id": id, "text": ""});
        self.turn_event("item/started", json!({"item": item}));
        self.turn().streaming.insert(id).clone()
    }

    fn next_item_id(&mut self) -> String {
        let turn = self.turn();
        turn.items += 1;
        format!("{}:item-{}", turn.id, turn.items)
    }
}

pub fn text_input(text: &str) -> Value {
    json!([{"type": "text", "text": text, "mentions": []}])
}

/// The first message after a switch starts with parts that the person is not shown.
fn handover_input(text: &str) -> Value {
    let hidden = "agent-only";
    json!([
        {"type": "text", "text": "[Cloudroom] The story so far", "mentions": [], "visibility": hidden},
        {"type": "localFile", "path": "conversation-history.md", "visibility": hidden},
        {"type": "text", "text": text, "mentions": []},
    ])
}

/// The data of a `client/turn/requested` for a message that starts a turn.
pub fn request_data(message_id: &str, text: &str, execution: &Execution) -> Value {
    let (source, target, method) = match message_id.starts_with("first_") {
        true => ("spawn", "thread-start", "thread/start"),
        false => ("tell", "new-turn", "turn/start"),
    };
    json!({
        "direction": "outbound",
        "requestId": client_request_id(message_id),
        "source": source,
        "initiator": "user",
        "senderThreadId": null,
        "input": text_input(text),
        "target": {"kind": target},
        "request": {"method": method, "params": {}},
        "execution": {
            "source": "client/turn/requested",
            "model": execution.model,
            "reasoningLevel": execution.reasoning,
            "permissionMode": "full",
            "serviceTier": "default",
        },
    })
}
