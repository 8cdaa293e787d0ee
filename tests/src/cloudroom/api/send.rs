//! Sending a message, replaying that by its key, and looking a key up.

use serde_json::{Value, json};

use super::attachments;
use super::call::*;
use crate::cloudroom::model::State;
use crate::cloudroom::model::agent::Agent;
use crate::cloudroom::model::catalog::REASONING_LEVELS;
use crate::cloudroom::model::record::{Fate, Kind};
use crate::cloudroom::model::script::Sandbox;
use crate::cloudroom::model::thread::{Start, Status, Thread};

pub const MODES: &[&str] = &["queue-if-active", "steer-if-active", "auto", "start", "steer"];

pub fn send(state: &mut State, call: &Call) -> Reply {
    let body = call.fields()?;
    let text = body.prompt(state.host.is_newer())?;
    let wants_steer = required(body.one_of("mode", MODES)?)?.starts_with("steer");
    let (key, model) = (body.request_id()?, body.text("model")?);
    let reasoning = body.one_of("reasoningLevel", REASONING_LEVELS)?;
    let tier = body.one_of("serviceTier", &["default", "fast", "ultrafast"])?;
    body.text("senderThreadId")?;

    call.change(state, |agent| {
        check_writable(agent.thread)?;
        if text.trim() == "/compact" && !agent.thread.execution.is_acp() {
            let position = agent.save(Kind::Compact, key, &text);
            agent.enqueue(position);
            return sent();
        }
        if model.is_some_and(|model| model != agent.thread.execution.model) {
            return Err(refuse(409, "cloudroom_launch_settings", "A send cannot change the model"));
        }
        let earlier = key.and_then(|key| find(agent, key).transpose());
        let unreachable = agent.thread.sandbox == Sandbox::Unreachable;
        if unreachable && agent.thread.status == Status::Stopping {
            return Err(capabilities_unknown(agent, earlier.and_then(Result::ok)));
        }
        if wants_steer && !can_steer(agent) {
            return Err(refuse(409, "cloudroom_unsupported", "This agent cannot be steered"));
        }

        let (project_id, provider) = (&agent.thread.project_id, &agent.thread.execution.provider);
        let attached = attachments::named_in(&body, agent.host, project_id, provider)?;
        let steerable = wants_steer && agent.thread.status == Status::Active;
        let running = if steerable { agent.thread.running.as_ref() } else { None };
        let steers = running.map(|turn| turn.id.clone());
        let content = json!([body.0["input"], reasoning, tier, steers]);
        if let Some(earlier) = earlier {
            return replay(agent, earlier?, &content);
        }

        let awaits_delivery = steers.is_some() || agent.thread.status == Status::Error;
        let kind = if steers.is_some() { Kind::Steer } else { Kind::Tell };
        let position = agent.save(kind, key, &text);
        agent.thread.messages[position].content = content;
        agent.thread.messages[position].truth.attachments = attached;
        agent.thread.messages[position].steers = steers;
        if agent.thread.traced.is_some() {
            return sent();
        }
        let mut waits = false;
        match kind {
            Kind::Steer => agent.thread.steers.push(position),
            _ => waits = agent.enqueue(position),
        }
        if unreachable && awaits_delivery {
            return Err(sandbox_unreachable());
        }
        if waits { queued(agent, position) } else { sent() }
    })
}

pub fn delivery(state: &mut State, call: &Call) -> Reply {
    if !call.thread(state).is_ok_and(|thread| !thread.local) {
        return Err(refuse(404, "cloudroom_missing_binding", "This is not a Cloud thread"));
    }
    call.change(state, |agent| {
        let Some(position) = find(agent, &call.key)? else { return ok(Value::Null) };
        match agent.thread.messages[position].truth.fate {
            Fate::Failed | Fate::FailedBeforeTurn | Fate::Refused | Fate::Cancelled => {
                Err(command_failed())
            }
            _ if is_listed(agent.thread, position) => queued(agent, position),
            _ => sent(),
        }
    })
}

fn check_writable(thread: &Thread) -> Result<(), Refusal> {
    if thread.switching {
        return Err(refuse(409, "thread_busy", "The thread's agent is being switched"));
    }
    if thread.start == Start::Failed {
        return Err(refuse(409, "cloudroom_start_failed", "The thread failed to start"));
    }
    if thread.archived_at.is_some() {
        let refusal = refuse(409, "thread_not_writable", "Thread is archived");
        return Err(refusal.with_details(json!({"reason": "archived"})));
    }
    Ok(())
}

/// The position of the message saved under a key. One saved for another thread is a conflict.
fn find(agent: &Agent, key: &str) -> Result<Option<usize>, Refusal> {
    match agent.host.messages.get(&agent.message_id(key)) {
        Some((thread_id, _)) if *thread_id != agent.thread.id => Err(conflict()),
        found => Ok(found.map(|&(_, position)| position)),
    }
}

fn replay(agent: &Agent, position: usize, content: &Value) -> Reply {
    let thread = &*agent.thread;
    let message = &thread.messages[position];
    if message.content != *content {
        return Err(conflict());
    }
    if is_listed(thread, position) {
        return queued(agent, position);
    }
    if thread.latest == Some(position) && thread.status != Status::Error {
        return sent();
    }
    if thread.sandbox == Sandbox::Unreachable {
        return Err(sandbox_unreachable());
    }
    match message.truth.fate {
        Fate::Failed | Fate::FailedBeforeTurn | Fate::Refused => Err(command_failed()),
        _ => sent(),
    }
}

fn capabilities_unknown(agent: &Agent, earlier: Option<usize>) -> Refusal {
    match earlier {
        Some(position) if agent.host.is_newer() => {
            let message_id = &agent.thread.messages[position].truth.message_id;
            sandbox_unreachable().with_details(json!({"requestId": message_id, "state": "sending"}))
        }
        _ => sandbox_unreachable(),
    }
}

fn can_steer(agent: &Agent) -> bool {
    let provider = &agent.thread.execution.provider;
    agent.host.catalog.iter().any(|harness| harness.provider == *provider && harness.can_steer)
}

fn is_listed(thread: &Thread, position: usize) -> bool {
    let order = thread.messages[position].truth.order;
    thread.listed_queue().any(|message| message.truth.order == order)
}

fn sent() -> Reply {
    ok(json!({"ok": true, "delivery": "sent"}))
}

fn queued(agent: &Agent, position: usize) -> Reply {
    let paused = agent.thread.is_paused() && agent.host.is_newer();
    let entry = agent.thread.messages[position].to_queue_entry(paused);
    ok(json!({"ok": true, "delivery": "queued", "queuedMessage": entry}))
}

fn conflict() -> Refusal {
    refuse(409, "request_conflict", "This request ID was already used for different content")
}

fn command_failed() -> Refusal {
    refuse(409, "cloudroom_command_failed", "The message failed or its outcome is uncertain")
}
