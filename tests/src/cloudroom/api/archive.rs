//! Archiving and restoring a thread together with its descendants.

use serde_json::json;

use super::call::*;
use crate::cloudroom::model::State;
use crate::cloudroom::model::thread::{Status, Thread};

/// Nothing is checked for unpushed work. A newer server leaves busy children open.
pub fn archive(state: &mut State, call: &Call) -> Reply {
    call.thread(state)?;
    let spares_busy = state.host.is_newer() && !call.flag("includeLive");
    let is_spared = |child: &Thread| spares_busy && child.status == Status::Active;
    let mut archived = family(state, &call.id, &|child| !is_spared(child));
    archived.retain(|id| state.thread(id).is_some_and(|thread| thread.archived_at.is_none()));
    for id in &archived {
        state.change(id, |agent| agent.archive());
    }
    ok(json!({"ok": true, "archivedThreadIds": archived}))
}

pub fn unarchive(state: &mut State, call: &Call) -> Reply {
    call.thread(state)?;
    let with_children = state.host.is_newer() && call.flag("withChildren");
    let restored = family(state, &call.id, &|child| with_children && child.archived_at.is_some());
    for id in &restored {
        state.change(id, |agent| agent.unarchive());
    }
    ok(if with_children {
        json!({"ok": true, "unarchivedThreadIds": restored})
    } else {
        json!({"ok": true})
    })
}

/// The thread and the descendants and side chats that are taken along, children first.
fn family(state: &State, id: &str, is_taken: &dyn Fn(&Thread) -> bool) -> Vec<String> {
    let children = state.threads.iter().filter(|thread| {
        let is_side_chat = thread.hidden && thread.source_id.as_deref() == Some(id);
        let is_child = thread.parent_id.as_deref() == Some(id);
        (is_child || is_side_chat) && !thread.deleted && is_taken(thread)
    });
    let mut ids: Vec<String> =
        children.flat_map(|child| family(state, &child.id, is_taken)).collect();
    ids.push(id.to_owned());
    ids
}
