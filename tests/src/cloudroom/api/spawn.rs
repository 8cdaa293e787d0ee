//! Creating a thread, replaying that by its key, and retrying a failed start.

use serde_json::json;

use super::attachments;
use super::call::*;
use super::fork;
use super::settings::check_catalog;
use crate::cloudroom::model::State;
use crate::cloudroom::model::catalog::REASONING_LEVELS;
use crate::cloudroom::model::record::Kind;
use crate::cloudroom::model::script::Sandbox;
use crate::cloudroom::model::thread::{Execution, Start, Thread};

pub fn spawn(state: &mut State, call: &Call) -> Reply {
    let body = call.fields()?;
    let project_id = required(body.text("projectId")?)?;
    required(body.one_of("origin", &["app", "cli", "sdk", "setup"])?)?;
    let prompt = body.prompt(state.host.is_newer())?;
    let environment = required(body.0.get("environment").and_then(|e| e["type"].as_str()))?;
    let cloud = body.one_of("executionTarget", &["cloud", "local"])? == Some("cloud");
    let (provider, model) = (body.text("providerId")?, body.text("model")?);
    let reasoning = body.one_of("reasoningLevel", REASONING_LEVELS)?.unwrap_or("medium");
    let key = body.request_id()?;
    let title = body.text("title")?;
    let base_branch = body.matching("baseBranch", is_branch)?;
    let hidden = body.one_of("visibility", &["visible", "hidden"])? == Some("hidden");
    let tier = body.one_of("serviceTier", &["default", "fast", "ultrafast"])?;
    let permissions = body.text("permissionMode")?;
    body.matching("launcherThreadId", |id| {
        id.strip_prefix("thr_").is_some_and(|id| is_made_of(id, ""))
    })?;

    if state.projects.get(project_id).is_none() {
        return Err(refuse(404, "project_not_found", "Project not found"));
    }
    let unsupported = |what| refuse(400, "cloudroom_unsupported", format!("Cloud needs {what}"));
    if cloud && environment != "project-default" {
        return Err(unsupported("the project's default environment"));
    }
    if permissions.is_some_and(|mode| mode != "full") || tier == Some("ultrafast") {
        return Err(unsupported("full permissions and a service tier that the model has"));
    }
    let provider = provider.ok_or_else(|| unsupported("a provider"))?;
    let model = model.ok_or_else(|| refuse(400, "model_required", "Choose a model"))?;
    let execution = Execution::new(provider, model, reasoning);
    let fork = fork::read(state, &body, &execution)?;

    let earlier = key.and_then(|key| state.host.spawn_keys.get(key));
    if let Some(thread) = earlier.and_then(|id| state.thread(id)).filter(|thread| !thread.deleted) {
        let same_prompt = thread.messages.first().is_some_and(|first| first.truth.text == prompt);
        let is_same = thread.project_id == project_id
            && thread.execution == execution
            && thread.source_end_seq == fork.as_ref().map(|fork| fork.end_seq)
            && same_prompt;
        // The key of a native fork is not compared with anything.
        if !is_same && !fork.is_some_and(|fork| fork.is_native) {
            return Err(refuse(
                409,
                "request_conflict",
                "This request ID was used for another thread",
            ));
        }
        let id = thread.id.clone();
        return replay(state, &id);
    }
    check_catalog(&state.host, &execution)?;
    let attached = attachments::named_in(&body, &state.host, project_id, provider)?;

    let trace = state.host.next_trace.take();
    let id = match &trace {
        Some(trace) => trace.thread_id().to_owned(),
        None => state.next_thread_id(),
    };
    if let Some(key) = key {
        state.host.spawn_keys.insert(key.to_owned(), id.clone());
    }
    let mut thread = Thread {
        title: title.map(str::to_owned),
        base_branch: base_branch.map(str::to_owned),
        spawn_key: key.map(str::to_owned),
        local: !cloud,
        hidden,
        ..Thread::new(id.clone(), project_id, execution)
    };
    if let Some(fork) = fork {
        thread.source_id = Some(fork.source_id);
        thread.source_end_seq = Some(fork.end_seq);
        thread.project_id = fork.project_id;
        thread.log = fork.log;
    }
    state.insert(thread);
    let created = state.change(&id, |agent| {
        match trace {
            Some(mut trace) => {
                agent.save(Kind::Spawn, key, &prompt);
                trace.thread["status"] = "pending".into();
                agent.thread.show_as(trace.thread, trace.cloud);
            }
            None => agent.launch(Kind::Spawn, key, &prompt),
        }
        if let Some(first) = agent.thread.messages.last_mut() {
            first.truth.attachments = attached;
        }
        json_text(201, agent.thread.to_json().to_string())
    });
    created.ok_or_else(internal_error)
}

/// A replay is no pure read: it retries a failed start, and waits for the sandbox.
fn replay(state: &mut State, id: &str) -> Reply {
    let reply = state.change(id, |agent| {
        if agent.thread.start == Start::Failed {
            agent.restart_provisioning();
        }
        if agent.thread.sandbox == Sandbox::Unreachable {
            return Err(sandbox_unreachable());
        }
        Ok(json_text(201, agent.thread.to_json().to_string()))
    });
    reply.ok_or_else(internal_error)?
}

pub fn retry_start(state: &mut State, call: &Call) -> Reply {
    call.change(state, |agent| {
        if agent.thread.start == Start::Done {
            return Err(refuse(409, "cloudroom_retry", "This thread has already started"));
        }
        agent.restart_provisioning();
        ok(json!({"ok": true}))
    })
}

fn is_branch(name: &str) -> bool {
    name.len() <= 255 && is_made_of(name, "_./-") && !name.starts_with('-')
}
