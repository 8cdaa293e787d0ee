//! A thread as a trace file, with nothing private in it. `tests/traces/README.md` has the format.
//!
//! The trace is built anew from the lists in [`fields`], so a field that is not listed cannot get
//! into it. Every string in it is one of roomd's own.

mod fields;
mod ids;

use std::time::Duration;

use serde_json::{Value, json};

use self::ids::Ids;
use super::completion::{Assessment, Elapsed, SHORTEST_TIMER, ThreadSnapshot};
use super::history::History;
use super::message::Message;
use super::model::{Cloud, Event};
use crate::jobs::State;

const ABOUT: &str = "Printed by `roomd trace`. The right_ fields hold what roomd decided. Correct \
    them, and say here what the trace shows.";

/// Each provider with a model that the simulator offers. The first stands in for any other.
const AGENTS: [(&str, &str); 4] = [
    ("acp-devin", "gpt-6-1-sol-high"),
    ("claude-code", "claude-opus-5-5"),
    ("codex", "gpt-6.1-sol"),
    ("pi", "openai-codex/gpt-6.1-sol"),
];

/// One job, and all that is known of its thread.
pub struct Source<'a> {
    pub snapshot: &'a ThreadSnapshot,
    pub history: &'a History,
    pub events: &'a [Event],
    pub message: &'a Message,
    pub assessment: &'a Assessment,
    pub elapsed: Elapsed,
    pub has_later_job: bool,
}

pub fn build(source: &Source) -> Value {
    let details = &source.snapshot.details;
    let mut ids = Ids::new(source);
    let (provider, model) = AGENTS
        .into_iter()
        .find(|(provider, _)| details.thread.provider_id.as_deref() == Some(provider))
        .unwrap_or(AGENTS[0]);

    let mut thread =
        json!({ "executionTarget": "cloud", "projectId": "proj_trace", "providerId": provider });
    fields::copy(fields::THREAD, &json!(details.thread), &mut thread, &mut ids);
    let mut cloud = json!({ "model": model, "reasoning": "high" });
    fields::copy(fields::CLOUD, &json!(details.cloud), &mut cloud, &mut ids);
    let stage = stage(source, &mut ids);

    // Deltas are most of a thread's events, and decide nothing.
    let last_seq = source.events.last().map(|event| event.seq);
    let mut events = Vec::new();
    for event in source.events {
        let is_delta =
            event.kind.as_deref().is_some_and(|kind| kind.to_lowercase().ends_with("delta"));
        if !is_delta || Some(event.seq) == last_seq {
            events.push(fields::event(event, &mut ids));
        }
    }

    json!({
        "about": ABOUT,
        "prompt": fields::TEXT,
        "http_only": is_hidden_from_cli(&details.cloud, source.assessment.status.state),
        "thread": thread,
        "cloud": cloud,
        "stages": [stage],
        "events": events,
    })
}

fn stage(source: &Source, ids: &mut Ids) -> Value {
    let Source { snapshot, events, message, assessment, elapsed, .. } = source;
    let status = &assessment.status;
    let mut stage = json!({
        "name": "as it was printed",
        "through_seq": events.last().map_or(0, |event| event.seq),
    });
    if !ids.is_first_job() {
        let mode = if message.is_steer() { "steer" } else { "queue" };
        stage["tell_first"] =
            json!({ "request_id": ids::REQUEST_ID, "mode": mode, "prompt": fields::TEXT });
    }
    let idle = Duration::max(elapsed.idle, elapsed.in_trouble);
    if idle >= SHORTEST_TIMER {
        stage["idle_ms"] = json!(idle.as_millis());
    }

    let mut children = Vec::new();
    for child in &snapshot.children.threads {
        // A listed thread takes any field that it lacks from the trace's thread.
        let mut listed = json!({
            "parentThreadId": ids::THREAD,
            "createdAt": null, "updatedAt": null, "archivedAt": null, "deletedAt": null,
        });
        fields::copy(fields::CHILD, &json!(child), &mut listed, ids);
        listed["resumedAt"] = json!(child.resumed_at);
        children.push(listed);
    }
    stage["also_listed"] = children.into();
    stage["queue"] = snapshot.queue.iter().map(|queued| ids.message(&queued.id)).collect();
    stage["has_later_job"] = source.has_later_job.into();
    stage["needs_input"] = snapshot.needs_input.into();

    stage["right_state"] = json!(status.state);
    if !status.waiting_on.is_empty() {
        stage["right_waiting_on"] = status.waiting_on.iter().map(|work| json!(work.kind)).collect();
    }
    if let (State::Completed, Some(seq)) = (status.state, assessment.answer) {
        stage["right_answer"] = fields::answer(seq).into();
    }
    stage
}

/// Whether the state may depend on a flag that `room-cli` does not print.
fn is_hidden_from_cli(cloud: &Cloud, state: State) -> bool {
    let flags = [
        cloud.paused,
        cloud.failed_start,
        cloud.auth_required,
        cloud.usage_limit,
        cloud.launch_cap,
    ];
    flags.contains(&Some(true))
        || cloud.pending_delivery.is_some_and(|count| count > 0)
        || (cloud.awake == Some(true) && state == State::Unknown)
}
