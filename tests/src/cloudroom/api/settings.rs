//! What the server offers, and changes to a thread's title and agent.

use serde_json::{Value, json};

use super::account::plan_usage;
use super::call::*;
use crate::cloudroom::model::agent::Agent;
use crate::cloudroom::model::catalog::{Harness, REASONING_LEVELS};
use crate::cloudroom::model::thread::{Execution, Start, Status};
use crate::cloudroom::model::{Host, State};

const UPDATE_KEYS: [&str; 6] =
    ["title", "model", "reasoningLevel", "providerId", "visibility", "resend"];

pub fn version(state: &mut State, _: &Call) -> Reply {
    let version = if state.host.is_newer() { "142.0.0" } else { "100.0.0" };
    ok(json!({
        "currentVersion": version,
        "latestVersion": version,
        "source": "npm",
        "updateAvailable": false,
        "isDevelopment": false,
        "upgradeCommand": "",
    }))
}

pub fn catalog(state: &mut State, _: &Call) -> Reply {
    ok(json!({
        "ready": true,
        "account": {"id": "account-1"},
        "plan": state.host.account.plan.map(|plan| plan.name),
        "planUsage": state.host.account.plan.map(plan_usage),
        "error": null,
        "steer": true,
        "rewind": true,
        "harnesses": state.host.catalog.iter().map(Harness::to_json).collect::<Value>(),
    }))
}

pub fn check_catalog(host: &Host, execution: &Execution) -> Result<(), Refusal> {
    let Execution { provider, model, reasoning } = execution;
    let Some(harness) = host.catalog.iter().find(|harness| harness.provider == *provider) else {
        return Err(refuse(400, "cloudroom_harness", format!("Cloud cannot run {provider}")));
    };
    if provider == "pi" && !model.contains('/') {
        return Err(refuse(400, "cloudroom_model", "A Pi model is named with its provider"));
    }
    let Some(levels) = harness.levels_of(model) else {
        return Err(refuse(400, "invalid_model", format!("{model} is not available on Cloud")));
    };
    if !levels.contains(&reasoning.as_str()) {
        let message = format!("{model} has no reasoning level {reasoning}");
        return Err(refuse(400, "invalid_reasoning_effort", message));
    }
    Ok(())
}

pub fn update(state: &mut State, call: &Call) -> Reply {
    let mut body = call.fields()?;
    let unknown_key = body.0.keys().any(|key| !UPDATE_KEYS.contains(&key.as_str()));
    if unknown_key && !call.thread(state)?.local {
        return Err(refuse(409, "cloudroom_unsupported", "Cloud threads cannot change that"));
    }
    if !UPDATE_KEYS[..5].iter().any(|key| body.0.contains_key(*key)) {
        return Err(invalid("At least one field must be provided"));
    }
    let mut take_null = |key| body.0.get(key) == Some(&Value::Null) && body.0.remove(key).is_some();
    let (clear_title, clear_reasoning) = (take_null("title"), take_null("reasoningLevel"));
    let (title, provider, model) =
        (body.text("title")?, body.text("providerId")?, body.text("model")?);
    let reasoning = body.one_of("reasoningLevel", REASONING_LEVELS)?;
    let reasoning = reasoning.or(clear_reasoning.then_some("medium"));
    let visibility = body.one_of("visibility", &["visible", "hidden"])?;
    if provider.is_some() && model.is_none() {
        return Err(invalid("providerId requires model"));
    }
    if body.0.get("resend") == Some(&Value::Bool(true)) && provider.is_none() {
        return Err(invalid("resend requires providerId"));
    }

    call.change(state, |agent| {
        let current = &agent.thread.execution;
        let mut wanted = Execution::new(
            provider.unwrap_or(&current.provider),
            model.unwrap_or(&current.model),
            reasoning.unwrap_or(&current.reasoning),
        );
        if wanted != *current {
            if reasoning.is_none() && agent.host.is_newer() {
                fit_reasoning(agent.host, &mut wanted);
            }
            change_execution(agent, wanted)?;
        }
        if title.is_some() || clear_title {
            agent.thread.title = title.map(str::to_owned);
            agent.thread.changed("title-changed");
        }
        if let Some(visibility) = visibility {
            agent.thread.hidden = visibility == "hidden";
            agent.thread.changed("title-changed");
        }
        ok(agent.thread.to_json())
    })
}

/// An older server keeps the thread's level, and then refuses a model that lacks it.
fn fit_reasoning(host: &Host, execution: &mut Execution) {
    let harness = host.catalog.iter().find(|harness| harness.provider == execution.provider);
    let nearest = harness.and_then(|one| one.nearest_level(&execution.model, &execution.reasoning));
    if let Some(level) = nearest {
        execution.reasoning = level.to_owned();
    }
}

fn change_execution(agent: &mut Agent, wanted: Execution) -> Result<(), Refusal> {
    let current = &agent.thread.execution;
    let same_provider = wanted.provider == current.provider;
    let reasoning_only = same_provider && wanted.model == current.model;
    if reasoning_only && current.is_acp() {
        let message = "This agent's reasoning level is fixed when it starts";
        return Err(refuse(409, "cloudroom_launch_settings", message));
    }
    let in_place = same_provider && wanted.provider == "claude-code" && agent.host.is_newer();
    let switches = !reasoning_only && !in_place;
    if switches {
        check_can_switch(agent)?;
    }
    check_catalog(agent.host, &wanted)?;

    if switches {
        agent.thread.owes_handover = true;
        // A switch starts a new session under a new start id, so the spawn's key is lost.
        agent.forget_spawn_key();
        let operation = json!({
            "operation": "harness_switch",
            "status": "completed",
            "message": format!("Switched to {}", wanted.model),
        });
        agent.thread.append("system/operation", None, &operation);
    }
    agent.thread.execution = wanted;
    agent.thread.changed("execution-options-changed");
    Ok(())
}

fn check_can_switch(agent: &Agent) -> Result<(), Refusal> {
    let thread = &*agent.thread;
    let (code, message) = if thread.archived_at.is_some() {
        ("thread_not_writable", "Thread is archived")
    } else if thread.switching {
        ("cloudroom_switch_pending", "A switch is already under way")
    } else if !matches!(thread.status, Status::Idle | Status::Error) || !thread.queue.is_empty() {
        ("thread_busy", "Wait for the thread and its queue to finish")
    } else if thread.has_pending_interaction() {
        ("awaiting_user_interaction", "The thread is waiting for an answer")
    } else if thread.start != Start::Done {
        ("cloudroom_not_started", "The thread has not started")
    } else {
        return Ok(());
    };
    Err(refuse(409, code, message))
}
