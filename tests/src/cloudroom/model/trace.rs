//! A thread that shows a trace file one stage at a time. `tests/traces/README.md` has the format.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::now;
use super::thread::{Execution, Status, Thread};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trace {
    pub about: String,
    pub prompt: String,
    #[serde(default)]
    pub http_only: bool,
    pub thread: Value,
    pub cloud: Value,
    pub events: Vec<Value>,
    pub stages: Vec<Stage>,
}

/// An unknown field is refused, so that a misspelt expectation cannot go unchecked.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    pub name: String,
    pub through_seq: u64,
    #[serde(default)]
    pub thread: Value,
    #[serde(default)]
    pub cloud: Value,
    #[serde(default)]
    pub also_listed: Vec<Value>,
    #[serde(default)]
    pub queue: Vec<String>,
    #[serde(default)]
    pub needs_input: bool,
    #[serde(default)]
    pub has_later_job: bool,
    pub tell_first: Option<Value>,
    pub idle_ms: Option<u64>,
    pub right_state: String,
    pub right_answer: Option<String>,
    pub right_interim_answer: Option<String>,
    pub right_waiting_on: Option<Vec<String>>,
    pub right_reason: Option<String>,
}

/// What a traced thread answers with, in place of what the simulator would work out.
#[derive(Default)]
pub struct Traced {
    pub thread: Value,
    pub cloud: Value,
    pub queue: Vec<Value>,
}

impl Trace {
    pub fn load(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path).expect("a readable trace");
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn thread_id(&self) -> &str {
        self.thread["id"].as_str().expect("the trace's thread has an id")
    }

    /// The agent that the trace's thread runs.
    pub fn execution(&self) -> Execution {
        let fields = [&self.thread["providerId"], &self.cloud["model"], &self.cloud["reasoning"]];
        let [provider, model, reasoning] = fields.map(|field| field.as_str().unwrap_or_default());
        Execution::new(provider, model, reasoning)
    }
}

impl Thread {
    /// Takes on a stage's events and state. New events get the present time, so that a stage
    /// has only just been reached unless it has `idle_ms`.
    pub fn show_stage(&mut self, trace: &Trace, stage: &Stage) {
        for event in &trace.events {
            let seq = event["seq"].as_u64().expect("an event has a seq");
            if seq > self.log.last_seq() && seq <= stage.through_seq {
                let kind = event["type"].as_str().expect("an event has a type");
                self.append(kind, event["scope"]["turnId"].as_str(), &event["data"]);
                self.log.renumber_last(seq);
            }
        }
        self.show_as(merged(&trace.thread, &stage.thread), merged(&trace.cloud, &stage.cloud));
        if let Some(traced) = &mut self.traced {
            traced.queue =
                stage.queue.iter().map(|id| json!({"id": id, "createdAt": now()})).collect();
        }
        if stage.needs_input != self.has_pending_interaction() {
            let status = if stage.needs_input { "pending" } else { "resolved" };
            self.interactions =
                vec![json!({"id": "pint_trace", "threadId": self.id, "status": status})];
            self.changed("interactions-changed");
        }
        if let Some(idle_ms) = stage.idle_ms {
            self.log.move_into_past(idle_ms);
            self.created_at -= idle_ms;
            self.updated_at = now() - idle_ms;
        }
    }

    pub fn show_as(&mut self, thread: Value, cloud: Value) {
        self.parent_id = thread["parentThreadId"].as_str().map(str::to_owned);
        self.set_status(Status::deserialize(&thread["status"]).expect("a known status"));
        self.traced = Some(Traced { thread, cloud, queue: Vec::new() });
    }

    /// The traced thread, in the project that the spawn named and with the simulator's times.
    pub fn traced_json(&self) -> Option<Value> {
        let own = json!({
            "projectId": self.project_id,
            "createdAt": self.created_at,
            "updatedAt": self.updated_at,
            "latestAttentionAt": self.updated_at,
            "runtime": {"displayStatus": self.status, "hostReconnectGraceExpiresAt": null},
        });
        Some(merged(&self.traced.as_ref()?.thread, &own))
    }
}

/// The object `base`, with the fields of `changes` in place of its own.
pub fn merged(base: &Value, changes: &Value) -> Value {
    let mut merged = base.clone();
    for (name, value) in changes.as_object().into_iter().flatten() {
        merged[name] = value.clone();
    }
    merged
}
