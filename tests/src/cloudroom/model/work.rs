//! Background work that outlives the turn that started it, and the turns that continue a job.

use serde_json::{Value, json};

use super::agent::Agent;
use super::family::{Failure, Family};
use super::record::{Fate, Kind};
use super::thread::{Status, Thread};
use super::turn::{NATIVE_SESSION, text_input};
use super::{ids, now};

/// What an agent can leave running when its turn ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Background {
    Command,
    Agent,
}

/// How the work goes on after a provider's plan limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    /// The limit has reset, and Cloudroom's timer sends a message with an `auto_` id.
    AtReset,
    /// The person changed accounts, and the sandbox sends a hidden `continue_` message.
    OnAnotherAccount,
}

pub struct OpenWork {
    pub what: Work,
    /// Positions of the messages whose jobs it keeps from ending.
    pub owners: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Task {
        id: String,
        kind: Background,
        description: String,
    },
    Child {
        thread_id: String,
    },
    Goal,
    PlanLimit,
    /// The agent has been told something, and will open a turn of its own about it.
    AutoTurn,
    /// The message at this position will carry the job on, once its turn begins.
    Message(usize),
}

impl Thread {
    pub fn background_count(&self, wanted: Background) -> usize {
        let is_wanted = |work: &Work| matches!(work, Work::Task { kind, .. } if *kind == wanted);
        self.open_work.iter().filter(|open| is_wanted(&open.what)).count()
    }

    pub fn has_active_goal(&self) -> bool {
        self.open_work.iter().any(|open| open.what == Work::Goal)
    }

    /// Closes the work that `select` picks, and gives the positions of the messages that owned it.
    pub fn close_work(&mut self, select: impl Fn(&Work) -> bool) -> Vec<usize> {
        let closed = self.open_work.extract_if(.., |open| select(&open.what));
        closed.flat_map(|open| open.owners).collect()
    }

    /// Brings the fate of these messages up to date with their last turn and their open work.
    pub fn update_fates(&mut self, positions: &[usize]) {
        for &position in positions {
            let is_in_turn =
                self.running.as_ref().is_some_and(|turn| turn.messages.contains(&position));
            let mut owned = self.open_work.iter().filter(|open| open.owners.contains(&position));
            let message = &mut self.messages[position];
            message.truth.fate = if is_in_turn {
                Fate::Running
            } else if owned.clone().any(|open| open.what == Work::PlanLimit) {
                Fate::Limited
            } else if owned.next().is_some() {
                Fate::Continuing
            } else {
                message.last_turn
            };
        }
    }

    /// Ends work that will have no turn.
    pub fn drop_work(&mut self, select: impl Fn(&Work) -> bool) {
        let owners = self.close_work(select);
        self.update_fates(&owners);
    }
}

impl Agent<'_> {
    /// Opens work that belongs to the jobs of the running turn.
    pub fn open_work(&mut self, what: Work) {
        let owners = self.turn().messages.clone();
        self.thread.open_work.push(OpenWork { what, owners });
    }

    pub fn start_task(&mut self, kind: Background, description: &str) -> String {
        let id = ids::opaque("bg", self.thread.log.last_seq() as usize);
        let task = Work::Task { id: id.clone(), kind, description: description.to_owned() };
        self.write_task("item/backgroundTask/progress", &task, "pending", "running");
        self.open_work(task);
        id
    }

    /// The task ends by itself, which the agent will answer with a turn.
    pub fn end_task(&mut self, id: &str) {
        let index = self.thread.open_work.iter().position(|open| is_task(&open.what, id));
        let open = &mut self.thread.open_work[index.expect("an open background task")];
        let task = std::mem::replace(&mut open.what, Work::AutoTurn);
        self.write_task("item/backgroundTask/completed", &task, "completed", "completed");
    }

    /// The agent's process is gone, and its background tasks with it. No turn follows.
    pub fn lose_tasks(&mut self) {
        let is_lost = |work: &Work| matches!(work, Work::Task { .. } | Work::AutoTurn);
        let all: Vec<_> = self.thread.open_work.iter().map(|open| open.what.clone()).collect();
        for work in &all {
            self.write_task("item/backgroundTask/completed", work, "interrupted", "stopped");
        }
        self.thread.drop_work(is_lost);
    }

    /// Writes a row about a background task. Other work has no such row.
    fn write_task(&mut self, row_type: &str, work: &Work, status: &str, task_status: &str) {
        let Work::Task { id, kind, description } = work else { return };
        let item = json!({
            "type": "backgroundTask",
            "id": format!("task:{id}"),
            "familyId": id,
            "taskType": if *kind == Background::Command { "local_bash" } else { "local_agent" },
            "description": description,
            "skipTranscript": false,
            "status": status,
            "taskStatus": task_status,
        });
        let data = json!({"providerThreadId": NATIVE_SESSION, "item": item});
        self.thread.append(row_type, None, &data);
    }

    pub fn set_goal(&mut self, objective: &str, status: &str) {
        let goal = json!({
            "objective": objective,
            "status": status,
            "tokenBudget": null,
            "tokensUsed": 1200 * self.thread.turns_begun,
            "timeUsedSeconds": self.thread.turns_begun,
        });
        let data = json!({
            "providerThreadId": NATIVE_SESSION,
            "kind": "provider-codex/goal",
            "payload": goal,
        });
        self.thread.append("thread/extensionState/updated", None, &data);
        if status != "active" {
            self.thread.drop_work(|work| *work == Work::Goal);
        } else if !self.thread.has_active_goal() {
            self.open_work(Work::Goal);
        }
    }

    /// Opens a turn that no message asked for. It has a `turn/started`, and no request rows.
    pub fn begin_auto_turn(&mut self) {
        assert!(self.thread.running.is_none(), "a turn is running on {}", self.thread.id);
        let mut owners = self.thread.close_work(|work| *work == Work::AutoTurn);
        let goals = self.thread.open_work.iter().filter(|open| open.what == Work::Goal);
        owners.extend(goals.flat_map(|open| &open.owners));
        let digest = ids::hex_digest(&format!("{}{}", self.thread.id, self.thread.turns_begun));
        let uuid = uuid::Uuid::try_parse(&digest[..32]).expect("32 hex digits");
        self.thread.set_status(Status::Active);
        self.begin_turn(&format!("auto_{uuid}"), "");
        self.carry_on(owners);
    }

    /// Makes the running turn part of these messages' jobs.
    pub fn carry_on(&mut self, owners: Vec<usize>) {
        self.turn().messages.extend(&owners);
        self.thread.update_fates(&owners);
    }

    /// Queues the message with which Cloudroom tells a parent how its child's turn ended.
    pub fn take_child_report(&mut self, child_id: &str, title: &str, fate: Fate, answer: &str) {
        let (kind, outcome) = match fate {
            Fate::Completed => ("child-completed", format!("completed:\n\n{answer}")),
            Fate::Interrupted => ("child-interrupted", "was interrupted.".to_owned()),
            _ => ("child-failed", "failed or was lost.".to_owned()),
        };
        let text = format!("[Cloudroom] Child thread \"{title}\" ({child_id}) {outcome}");
        let id = format!("notice_{}", &ids::hex_digest(&format!("{text}{}", now()))[..8]);
        let request = json!({
            "initiator": "system",
            "systemMessageKind": kind,
            "systemMessageSubject": {"kind": "thread", "threadId": child_id, "threadName": title},
        });
        let child = Work::Child { thread_id: child_id.to_owned() };
        self.queue_continuation(&child, &id, &text, request);
    }

    /// Fails the running turn. Cloudroom sets a timer only if the limit resets within six hours.
    pub fn hit_plan_limit(&mut self, resets_soon: bool) {
        self.open_work(Work::PlanLimit);
        let provider_said = "You have hit your usage limit.";
        let outlook = if resets_soon {
            "Resumes at 21:00 UTC, or as soon as you switch accounts."
        } else {
            "Switch accounts to keep working."
        };
        let reported = format!("You hit your provider's plan limit (not Cloudroom's). {outlook}");
        self.end_turn_with(Fate::Failed, Some(Failure { provider_said, reported: &reported }));
    }

    pub fn resume_after_limit(&mut self, resume: Resume) {
        let text = "keep working";
        match resume {
            Resume::AtReset => {
                let id = format!("auto_{}_{}", &ids::hex_digest(&self.thread.id)[..32], now());
                let provider = if self.family() == Family::Codex { "Codex" } else { "Claude" };
                let name =
                    format!("Resume after {provider} plan limit · {}", self.thread.session_id());
                let text = format!("[Cloudroom automation \"{name}\"]\n\n{text}");
                self.queue_continuation(&Work::PlanLimit, &id, &text, json!({}));
            }
            Resume::OnAnotherAccount => {
                let mut input = text_input(text);
                input[0]["visibility"] = "agent-only".into();
                let id = format!("continue_{}", now());
                self.queue_continuation(&Work::PlanLimit, &id, text, json!({"input": input}));
            }
        }
    }

    /// Queues a message of Cloudroom's own, which takes over from the work that caused it.
    fn queue_continuation(&mut self, cause: &Work, id: &str, text: &str, request: Value) {
        let position = self.save(Kind::Continuation, Some(id), text);
        self.thread.messages[position].request_fields = request;
        let owners = self.thread.close_work(|work| work == cause);
        let what = Work::Message(position);
        self.thread.open_work.push(OpenWork { what, owners: owners.clone() });
        self.thread.update_fates(&owners);
        self.enqueue(position);
    }
}

fn is_task(work: &Work, wanted: &str) -> bool {
    matches!(work, Work::Task { id, .. } if id == wanted)
}
