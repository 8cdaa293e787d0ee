//! Events and a thread's state in, a job's state and answer out.

mod cases;
mod explanations;
mod properties;
mod traces;

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    Assessment, Children, Elapsed, Evidence, Explanation, ThreadSnapshot, judge, note_resumption,
};
use crate::backends::cloudroom::history::{History, LifecycleEvent};
use crate::backends::cloudroom::message::{Message, creq};
use crate::backends::cloudroom::model::{Child, Delivery, Event, SKIPPED_EVENT};
use crate::core::clock::Millis;
use crate::jobs::{State, WorkKind};

/// A thread as Cloudroom's routes give it, with methods that add events to it.
#[derive(Clone, Debug)]
struct Scene {
    thread: Value,
    cloud: Value,
    events: Vec<Value>,
    children: Vec<Value>,
    queue: Vec<String>,
    needs_input: bool,
    /// How long all of this has stayed as it is.
    unchanged_for: Duration,
    now: Millis,
    turn: String,
}

/// What a test compares.
#[derive(Debug, PartialEq)]
struct Outcome {
    state: State,
    answer: Option<String>,
    waiting_on: Vec<WorkKind>,
}

impl Scene {
    fn new(provider: &str) -> Self {
        Self {
            thread: json!({ "id": "thr_a", "projectId": "proj_a", "providerId": provider, "status": "idle" }),
            cloud: json!({ "awake": true, "paused": false, "pendingDelivery": 0 }),
            events: Vec::new(),
            children: Vec::new(),
            queue: Vec::new(),
            needs_input: false,
            unchanged_for: Duration::ZERO,
            now: 1_000_000,
            turn: String::new(),
        }
    }

    fn event(mut self, kind: &str, data: Value) -> Self {
        let is_in_turn =
            kind.starts_with("turn/") || kind == "item/completed" || kind.contains("token");
        let scope = if is_in_turn { json!({ "turnId": self.turn }) } else { json!({}) };
        let seq = self.events.last().map_or(1, |last| last["seq"].as_u64().unwrap() + 1);
        self.now += 100;
        self.events.push(json!({
            "id": format!("evt_{seq}"), "seq": seq, "type": kind,
            "createdAt": self.now, "scope": scope, "data": data,
        }));
        self
    }

    /// Seconds pass before the next event.
    fn later(mut self, seconds: i64) -> Self {
        self.now += seconds * 1000;
        self
    }

    /// Seconds pass, and nothing happens.
    fn unchanged_for(mut self, seconds: u64) -> Self {
        self.unchanged_for = Duration::from_secs(seconds);
        self
    }

    fn thread(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.thread[field] = value.into();
        self
    }

    fn cloud(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.cloud[field] = value.into();
        self
    }

    fn request(self, id: &str, mut more: Value) -> Self {
        more["requestId"] = creq(id).into();
        more["request"] = json!({ "params": { "cloudMessageId": id } });
        self.event("client/turn/requested", more)
    }

    fn accept(self, id: &str) -> Self {
        self.event("turn/input/accepted", json!({ "clientRequestId": creq(id) }))
    }

    /// A turn begins, with no message.
    fn start(mut self, turn: &str) -> Self {
        self.turn = turn.to_owned();
        self.thread("status", "active").event("turn/started", json!({}))
    }

    /// A message is sent, and its turn begins.
    fn message(self, id: &str) -> Self {
        self.request(id, json!({})).start(id).accept(id)
    }

    fn steer(self, id: &str) -> Self {
        self.request(id, json!({})).accept(id)
    }

    fn say(self, text: &str) -> Self {
        self.event("item/completed", json!({ "item": { "type": "agentMessage", "text": text } }))
    }

    fn end(self, status: &str) -> Self {
        self.thread("status", "idle").event("turn/completed", json!({ "status": status }))
    }

    fn answer(self, text: &str) -> Self {
        self.say(text).end("completed")
    }

    fn error(self, message: &str) -> Self {
        self.event("system/error", json!({ "message": message }))
    }

    fn task(self, id: &str) -> Self {
        let item = json!({ "id": id, "taskType": "local_bash" });
        self.event("item/backgroundTask/progress", json!({ "item": item }))
    }

    fn end_task(self, id: &str, status: &str) -> Self {
        let start = self.events.iter().find(|event| event["data"]["item"]["id"] == id).unwrap();
        let usage = json!({ "durationMs": self.now + 100 - start["createdAt"].as_i64().unwrap() });
        let item = json!({ "id": id, "taskStatus": status, "usage": usage });
        self.event("item/backgroundTask/completed", json!({ "item": item }))
    }

    fn goal(self, status: &str) -> Self {
        let data = json!({ "kind": "provider-codex/goal", "payload": { "status": status } });
        self.event("thread/extensionState/updated", data)
    }

    fn child(mut self, id: &str) -> Self {
        self.children.push(json!({ "id": id, "createdAt": self.now }));
        self.child_is(id, "active")
    }

    /// The child's status changes, and the daemon sees that.
    fn child_is(mut self, id: &str, status: &str) -> Self {
        let lifecycle: Vec<LifecycleEvent> =
            self.parsed_events().iter().filter_map(LifecycleEvent::of).collect();
        let child = self.children.iter_mut().find(|child| child["id"] == id).unwrap();
        let before: Child = serde_json::from_value(child.clone()).unwrap();
        (child["status"], child["updatedAt"]) = (status.into(), self.now.into());
        let mut now: Child = serde_json::from_value(child.clone()).unwrap();
        note_resumption(&mut now, Some(&before), &lifecycle);
        *child = json!(now);
        self
    }

    /// The child's turn ends, and the turn for its report begins.
    fn report(self, child: &str) -> Self {
        let id = format!("notice_{}", self.events.len());
        let message_ref = json!({ "systemMessageSubject": { "threadId": child } });
        self.child_is(child, "idle").request(&id, message_ref).start(&id).accept(&id)
    }

    /// The last event could not be fetched.
    fn skip_last(mut self) -> Self {
        let last = self.events.last_mut().unwrap();
        (last["type"], last["scope"]) = (SKIPPED_EVENT.into(), json!({}));
        last["data"] = json!({ "may_be_answer": true });
        self
    }

    fn parsed_events(&self) -> Vec<Event> {
        serde_json::from_value(json!(self.events)).unwrap()
    }

    fn find(&self, message: &Message) -> Assessment {
        let mut history = History::default();
        history.append(&self.parsed_events());
        self.find_in(&history, message)
    }

    /// The steps by which the state of the job with this id is decided, one to a line.
    fn explain(&self, id: &str) -> String {
        let (mut history, explanation) = (History::default(), Explanation::default());
        history.append(&self.parsed_events());
        let assessment = self.judge(&history, &sent(id), Some(&explanation));
        assert_eq!(assessment, self.find(&sent(id)), "asking changes nothing");
        explanation.into_steps().join("\n")
    }

    fn find_in(&self, history: &History, message: &Message) -> Assessment {
        self.judge(history, message, None)
    }

    fn snapshot(&self, history: &History) -> ThreadSnapshot {
        let queue: Vec<Value> = self.queue.iter().map(|id| json!({ "id": id })).collect();
        ThreadSnapshot {
            details: serde_json::from_value(json!({ "thread": self.thread, "cloud": self.cloud }))
                .unwrap(),
            queue: serde_json::from_value(json!(queue)).unwrap(),
            needs_input: self.needs_input,
            asks_for: None,
            interactions_error: None,
            children: Children {
                threads: serde_json::from_value(json!(self.children)).unwrap(),
                after_seq: history.extent.head.seq,
            },
            as_of: self.now,
        }
    }

    fn judge(
        &self,
        history: &History,
        message: &Message,
        explanation: Option<&Explanation>,
    ) -> Assessment {
        let snapshot = self.snapshot(history);
        let time = self.unchanged_for;
        let elapsed = Elapsed {
            is_confirmed: true,
            idle: time,
            watched: time,
            quiet: time,
            in_trouble: time,
        };
        let delivery = &Delivery::NotKnown;
        judge(
            message,
            Evidence {
                snapshot: &snapshot,
                history,
                is_steady: true,
                delivery,
                elapsed,
                explanation,
            },
        )
    }

    fn outcome(&self, assessment: &Assessment) -> Outcome {
        let events = self.parsed_events();
        let row = events.iter().find(|event| Some(event.seq) == assessment.answer);
        Outcome {
            state: assessment.status.state,
            answer: row.and_then(Event::answer).map(str::to_owned),
            waiting_on: assessment.status.waiting_on.iter().map(|work| work.kind).collect(),
        }
    }

    /// The state and answer of the job that the message with this id began.
    fn job(&self, id: &str) -> Outcome {
        self.outcome(&self.find(&sent(id)))
    }
}

fn sent(id: &str) -> Message {
    Message::Keyed { key: id.to_owned(), is_steer: false, sent_at: 0 }
}
