//! Sign-ins and credits.

use serde_json::{Value, json};

use super::call::*;
use crate::cloudroom::model::State;
use crate::cloudroom::model::account::Plan;

pub fn sign_in(state: &mut State, call: &Call) -> Reply {
    if !["codex", "claude", "cursor"].contains(&call.key.as_str()) {
        return Err(refuse(404, "not_found", "Not found"));
    }
    let known = state.host.account.sign_ins.get(&call.key);
    ok(json!({ "state": known.map_or("connected", String::as_str) }))
}

pub fn thread_credits(state: &mut State, call: &Call) -> Reply {
    if !call.thread(state).is_ok_and(|thread| !thread.local) {
        return Err(refuse(404, "not_found", "No such Cloud thread"));
    }
    let credits = state.host.account.thread_credits.get(&call.id);
    ok(json!({
        "credits": credits,
        "pending": credits.is_none(),
        "awakeMinutes": 0,
        "partial": false,
        "rows": [],
    }))
}

pub fn plan_usage(plan: Plan) -> Value {
    json!({
        "credits": plan.used,
        "creditsLimit": plan.limit,
        "extraCredits": plan.extra,
        "extraCreditsTotal": plan.extra,
    })
}
