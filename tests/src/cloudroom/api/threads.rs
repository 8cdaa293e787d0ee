//! Reading threads.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::call::*;
use crate::cloudroom::model::State;
use crate::cloudroom::model::thread::Thread;

pub fn show(state: &mut State, call: &Call) -> Reply {
    ok(call.thread(state)?.to_json())
}

pub fn cloud_state(state: &mut State, call: &Call) -> Reply {
    let thread = call.thread(state).ok().filter(|thread| !thread.local);
    ok(thread.map_or(Value::Null, Thread::to_cloud_json))
}

pub fn interactions(state: &mut State, call: &Call) -> Reply {
    ok(call.thread(state)?.open_interactions().cloned().collect())
}

/// Only what `room-cli` takes from the timeline.
pub fn timeline(state: &mut State, call: &Call) -> Reply {
    call.thread(state)?;
    ok(json!({"rows": [], "pendingTodos": null}))
}

pub fn list(state: &mut State, call: &Call) -> Reply {
    let offset = call.number("offset")?.unwrap_or(0) as usize;
    let limit = call.number("limit")?.map_or(usize::MAX, |limit| limit as usize);
    let newer = state.host.is_newer();
    // Children are asked for with each thread that is read, so this test has to be quick.
    let parent = call.query("parentThreadId");
    let listed = |thread: &&Thread| {
        (parent.is_none() || thread.parent_id.as_deref() == parent)
            && is_listed(thread, call)
            && (!newer || passes_filters(thread, call))
    };
    let by_update = newer && call.query("sort") == Some("updated");
    let needed = if by_update { usize::MAX } else { offset.saturating_add(limit) };
    let mut threads: Vec<_> = state.threads.iter().rev().filter(listed).take(needed).collect();
    if by_update {
        threads.sort_by_key(|thread| Reverse(thread.updated_at));
    }
    ok(threads.into_iter().skip(offset).take(limit).map(Thread::to_list_entry).collect())
}

fn is_listed(thread: &Thread, call: &Call) -> bool {
    let archived = thread.archived_at.is_some();
    !thread.deleted
        && (!thread.hidden || call.flag("includeHidden"))
        && call.query("projectId").is_none_or(|id| id == thread.project_id)
        && call.query("sourceThreadId").is_none_or(|id| thread.source_id.as_deref() == Some(id))
        && call.query("archived").is_none_or(|wanted| (wanted == "true") == archived)
}

/// The filters that an older server ignores.
fn passes_filters(thread: &Thread, call: &Call) -> bool {
    call.query("status").is_none_or(|status| json!(thread.status) == status)
        && call.query("providerId").is_none_or(|provider| provider == thread.execution.provider)
        && call.query("executionTarget").is_none_or(|target| (target == "local") == thread.local)
}
