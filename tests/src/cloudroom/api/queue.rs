//! The queue of waiting messages, and the stop that pauses it.

use serde_json::json;

use super::call::*;
use super::send::MODES;
use crate::cloudroom::model::State;
use crate::cloudroom::model::script::Sandbox;
use crate::cloudroom::model::thread::{Flow, Thread};

pub fn list(state: &mut State, call: &Call) -> Reply {
    let thread = call.thread(state)?;
    if let Some(traced) = &thread.traced {
        return ok(traced.queue.clone().into());
    }
    let paused = thread.is_paused() && state.host.is_newer();
    ok(thread.listed_queue().map(|message| message.to_queue_entry(paused)).collect())
}

pub fn cancel(state: &mut State, call: &Call) -> Reply {
    call.change(state, |agent| {
        agent.cancel(still_queued(agent.thread, &call.key)?);
        ok(json!({"ok": true}))
    })
}

pub fn resume(state: &mut State, call: &Call) -> Reply {
    required(call.fields()?.one_of("mode", MODES)?)?;
    call.change(state, |agent| {
        still_queued(agent.thread, &call.key)?;
        agent.thread.flow = Flow::Resuming;
        ok(json!({"ok": true, "delivery": "sent"}))
    })
}

pub fn stop(state: &mut State, call: &Call) -> Reply {
    call.change(state, |agent| {
        agent.stop();
        if agent.thread.sandbox != Sandbox::Unreachable {
            return ok(json!({"ok": true}));
        }
        if !agent.host.is_newer() {
            return Err(sandbox_unreachable());
        }
        for position in agent.thread.queue.clone() {
            if !agent.thread.messages[position].taken {
                agent.cancel(position);
            }
        }
        Err(refuse(503, "cloudroom_stop_pending", "The stop is saved, but the agent may still run"))
    })
}

/// A message that has begun is simply not found. `queued_message_started` is the answer only when
/// the sandbox starts it during the call, which a test has to inject.
fn still_queued(thread: &Thread, message_id: &str) -> Result<usize, Refusal> {
    let found = thread.queue.iter().copied().find(|&position| {
        let message = &thread.messages[position];
        message.truth.message_id == message_id && message.requested_seq.is_none()
    });
    found.ok_or_else(|| refuse(404, "invalid_request", "Queued message not found"))
}
