//! A thread at work: it starts, takes messages, steers and stops, and tells subscribers.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::hub::Target;
use super::record::{Fate, Instruction, Kind, Stop};
use super::script::{Sandbox, Starts, Steers};
use super::thread::{Flow, Message, Start, Status, Thread};
use super::work::{OpenWork, Work};
use super::{Host, ids, now};

/// How often `thread-list` subscribers hear of one thread's plain new events.
const LIST_NOTICE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Agent<'a> {
    pub thread: &'a mut Thread,
    pub host: &'a mut Host,
}

impl Agent<'_> {
    /// The message id that a key has, or would get, on this thread.
    pub fn message_id(&self, key: &str) -> String {
        let stored_here = self.host.messages.get(key).is_some_and(|(id, _)| *id == self.thread.id);
        if stored_here || !self.host.is_newer() { key.to_owned() } else { ids::tagged(key) }
    }

    /// Saves a message without queueing it, and returns its position.
    pub fn save(&mut self, kind: Kind, key: Option<&str>, text: &str) -> usize {
        self.host.record.accepted += 1;
        let order = self.host.record.accepted;
        let message_id = match (kind, key) {
            (Kind::Spawn, _) => format!("first_{}", self.thread.id),
            (Kind::Compact, _) => format!("compact_{order}"),
            (Kind::Continuation, Some(id)) => id.to_owned(),
            (_, Some(key)) => self.message_id(key),
            (_, None) => self.message_id(&ids::hex_digest(&order.to_string())[..32]),
        };
        let position = self.thread.messages.len();
        self.host.messages.insert(message_id.clone(), (self.thread.id.clone(), position));
        let truth = Instruction {
            order,
            ended_after: None,
            thread_id: self.thread.id.clone(),
            kind,
            key: key.map(str::to_owned),
            message_id,
            text: text.to_owned(),
            attachments: Vec::new(),
            execution: self.thread.execution.clone(),
            fate: Fate::Waiting,
            turn_id: None,
            answer: None,
            rewound: false,
        };
        self.thread.messages.push(Message {
            truth,
            content: Value::Null,
            request_fields: Value::Null,
            last_turn: Fate::Waiting,
            created_at: now(),
            taken: false,
            steers: None,
            requested_seq: None,
            last_seq: 0,
        });
        position
    }

    /// Gives a new thread its first message.
    pub fn launch(&mut self, kind: Kind, key: Option<&str>, prompt: &str) {
        let first = self.save(Kind::Spawn, key, prompt);
        self.thread.messages[first].truth.kind = kind;
        self.thread.queue.push_back(first);
        self.thread.changed("thread-created");
        self.host.hub.project_changed(&self.thread.project_id, "threads-changed");
        self.request_turn(first);
        self.restart_provisioning();
    }

    pub fn restart_provisioning(&mut self) {
        self.thread.start = Start::Pending;
        self.thread.error = None;
        self.thread.needs_sign_in = false;
        self.thread.set_status(Status::Pending);
        self.provisioning("active", "Starting the sandbox");
    }

    /// Queues a saved message as a send does, and returns whether it has to wait its turn.
    pub fn enqueue(&mut self, position: usize) -> bool {
        let thread = &mut *self.thread;
        if thread.sandbox == Sandbox::Asleep {
            thread.sandbox = Sandbox::Ready;
        }
        let busy = thread.running.is_some() || thread.start != Start::Done;
        if thread.is_paused() && thread.start == Start::Done {
            thread.flow = Flow::Resuming;
            thread.queue.push_front(position);
            thread.changed("queue-changed");
            return busy;
        }
        let waits = busy || !thread.queue.is_empty();
        thread.flow = Flow::Open;
        thread.queue.push_back(position);
        if waits {
            thread.changed("queue-changed");
        }
        waits
    }

    pub fn cancel(&mut self, position: usize) {
        self.thread.queue.retain(|&queued| queued != position);
        self.thread.messages[position].truth.fate = Fate::Cancelled;
        self.thread.drop_work(|work| *work == Work::Message(position));
        self.thread.changed("queue-changed");
    }

    pub fn stop(&mut self) {
        let turn_id = self.thread.running.as_ref().map(|turn| turn.id.clone());
        self.host.record.stops.push(Stop { thread_id: self.thread.id.clone(), turn_id });
        if self.thread.archived_at.is_some() || self.thread.sandbox == Sandbox::Asleep {
            return;
        }
        self.thread.flow = Flow::Paused;
        self.thread.drop_work(|work| *work == Work::PlanLimit);
        let status = match self.thread.status {
            _ if self.thread.running.is_some() => Status::Stopping,
            Status::Error => Status::Error,
            _ => Status::Idle,
        };
        self.thread.set_status(status);
    }

    /// Does everything that can happen without the test's help.
    pub fn advance(&mut self) {
        if self.thread.sandbox == Sandbox::Ready {
            self.catch_up();
        }
        let is_gone = self.thread.deleted || self.thread.archived_at.is_some();
        if !is_gone && self.thread.traced.is_none() {
            self.start();
            if self.thread.start == Start::Done {
                self.deliver();
                self.run_queue();
            }
        }
        self.publish();
    }

    fn start(&mut self) {
        if self.thread.start != Start::Pending || self.thread.sandbox != Sandbox::Ready {
            return;
        }
        match self.host.script.starts {
            Starts::Hold => {}
            Starts::Fail => self.fail_start("The sandbox could not be created"),
            Starts::NeedSignIn => {
                self.thread.needs_sign_in = true;
                self.fail_start("Connect your subscription to use this agent in Cloud.");
            }
            Starts::Succeed => {
                self.check_out();
                self.thread.start = Start::Done;
                self.provisioning("completed", "The sandbox is ready");
            }
        }
    }

    fn fail_start(&mut self, reason: &str) {
        self.thread.start = Start::Failed;
        self.thread.error = Some(reason.to_owned());
        self.thread.set_status(Status::Error);
        self.provisioning("failed", reason);
    }

    fn provisioning(&mut self, status: &str, text: &str) {
        let step = if status == "active" { "started" } else { status };
        let data = json!({
            "provisioningId": format!("cloud-start:{}:{}", self.thread.id, self.thread.created_at),
            "status": status,
            "environmentId": null,
            "entries": [{"type": "step", "key": "cloud", "text": text, "status": step}],
        });
        self.thread.append("system/thread-provisioning", None, &data);
    }

    /// Hands the sandbox what the local server has saved for it.
    fn deliver(&mut self) {
        if self.thread.sandbox != Sandbox::Ready {
            return;
        }
        if self.thread.status == Status::Stopping {
            self.end_turn(Fate::Interrupted);
        }
        for steer in std::mem::take(&mut self.thread.steers) {
            self.deliver_steer(steer);
        }
        for &position in &self.thread.queue {
            self.thread.messages[position].taken = true;
        }
        if self.thread.flow == Flow::Resuming {
            self.thread.flow = Flow::Open;
            self.thread.changed("status-changed");
        }
    }

    fn deliver_steer(&mut self, position: usize) {
        let steer = &mut self.thread.messages[position];
        let in_time = self.thread.running.as_ref().map(|turn| &turn.id) == steer.steers.as_ref();
        if in_time && self.host.script.steers != Steers::Refuse {
            self.request_turn(position);
            self.accept_input(position);
            return self.assign_steer(position);
        }
        steer.truth.fate = Fate::Refused;
        let (key, text) = (ids::requeue_key(&steer.truth.message_id), steer.truth.text.clone());
        let attachments = steer.truth.attachments.clone();
        let requeued = self.save(Kind::RequeuedSteer, Some(&key), &text);
        self.thread.messages[requeued].truth.attachments = attachments;
        self.thread.queue.push_back(requeued);
        self.thread.changed("queue-changed");
    }

    /// A steer shares the job of the turn that took it. A late one waits for a turn of its own.
    fn assign_steer(&mut self, position: usize) {
        let joined = self.turn().messages.clone();
        if self.host.script.steers == Steers::Late {
            self.turn().messages.retain(|&other| other != position);
            self.thread.open_work.push(OpenWork { what: Work::AutoTurn, owners: vec![position] });
            return self.thread.update_fates(&[position]);
        }
        for open in &mut self.thread.open_work {
            if open.owners.iter().any(|owner| joined.contains(owner)) {
                open.owners.push(position);
            }
        }
    }

    fn run_queue(&mut self) {
        while self.thread.running.is_none()
            && self.thread.flow == Flow::Open
            && self.thread.sandbox != Sandbox::Asleep
            && let Some(&next) = self.thread.queue.front()
        {
            if self.thread.messages[next].requested_seq.is_none() {
                self.request_turn(next);
                self.thread.changed("queue-changed");
            }
            if self.thread.status != Status::Active {
                self.thread.error = None;
                self.thread.set_status(Status::Active);
            }
            if self.thread.sandbox != Sandbox::Ready {
                return;
            }
            self.thread.queue.pop_front();
            self.run_turn(next);
        }
        let busy =
            matches!(self.thread.status, Status::Starting | Status::Active | Status::Stopping);
        if busy && self.thread.running.is_none() && self.thread.sandbox == Sandbox::Ready {
            self.thread.set_status(Status::Idle);
        }
    }

    /// Tells subscribers what has changed since they were last told.
    pub fn publish(&mut self) {
        let unpublished = std::mem::take(&mut self.thread.unpublished);
        if unpublished.changes.is_empty() || self.host.hub.live().next().is_none() {
            return;
        }
        let mut notice = thread_notice(self.thread, json!(unpublished.changes));
        if !unpublished.event_types.is_empty() {
            notice["metadata"]["eventTypes"] = json!(unpublished.event_types);
        }
        let mut targets = vec![Target::ThreadDetail { thread_id: self.thread.id.clone() }];
        let urgent = unpublished.changes.iter().any(|&change| change != "events-appended")
            || unpublished.event_types.contains("turn/completed")
            || unpublished.event_types.contains("client/turn/requested");
        if urgent || self.list_notice_is_due() {
            targets.push(Target::ThreadList {});
        }
        self.host.hub.publish(&targets, &notice);
    }

    /// Whether the list may hear of new events now. If not, it hears when the interval is over.
    fn list_notice_is_due(&mut self) -> bool {
        let now = Instant::now();
        match self.thread.list_notice_at {
            Some(scheduled) if scheduled > now => false,
            Some(last) if now < last + LIST_NOTICE_INTERVAL => {
                let due = last + LIST_NOTICE_INTERVAL;
                self.thread.list_notice_at = Some(due);
                self.host.later(due - now, &self.thread.id, |agent| {
                    let notice = thread_notice(agent.thread, json!(["events-appended"]));
                    agent.host.hub.publish(&[Target::ThreadList {}], &notice);
                });
                false
            }
            _ => {
                self.thread.list_notice_at = Some(now);
                true
            }
        }
    }
}

fn thread_notice(thread: &Thread, changes: Value) -> Value {
    json!({"type": "changed", "entity": "thread", "id": thread.id, "changes": changes})
}
