//! Reading a thread's events and its last output.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::call::*;
use crate::cloudroom::model::State;
use crate::cloudroom::model::log::Filter;
use crate::cloudroom::model::thread::Status;

const MAX_ROWS: u64 = 100;
const MAX_PAGE_BYTES: usize = 8 << 20;
const LONG_POLL_TICK: Duration = Duration::from_millis(5);

const TYPES: &[&str] = &[
    "client/turn/requested",
    "item/agentMessage/delta",
    "item/backgroundTask/completed",
    "item/backgroundTask/progress",
    "item/commandExecution/outputDelta",
    "item/completed",
    "item/delegation/completed",
    "item/delegation/progress",
    "item/reasoning/textDelta",
    "item/started",
    "item/toolCall/progress",
    "provider/warning",
    "system/error",
    "system/operation",
    "system/thread-provisioning",
    "system/thread/interrupted",
    "thread/compacted",
    "thread/contextWindowUsage/updated",
    "thread/extensionState/updated",
    "thread/tokenUsage/updated",
    "turn/completed",
    "turn/input/accepted",
    "turn/started",
];

pub fn page(state: &mut State, call: &Call) -> Reply {
    let types: Vec<_> = call.query("types").into_iter().flat_map(|list| list.split(',')).collect();
    let filter = filter(call, &types)?;
    let limit = call.number("limit")?.unwrap_or(MAX_ROWS);
    if !(1..=MAX_ROWS).contains(&limit) {
        return Err(invalid(format!("Thread event limit cannot exceed {MAX_ROWS}")));
    }
    let thread = call.thread(state)?;
    let rows = thread.log.read(&filter).map(|row| row.to_json_text(&thread.id));
    let rows: Vec<_> = match call.query("order") {
        None | Some("asc") => rows.take(limit as usize).collect(),
        Some("desc") => rows.rev().take(limit as usize).collect(),
        Some(_) => return Err(invalid("Invalid order")),
    };
    if rows.iter().map(String::len).sum::<usize>() > MAX_PAGE_BYTES {
        return Err(refuse(413, "event_data_too_large", "Event response exceeds the 8 MiB limit"));
    }
    Ok(json_text(200, format!("[{}]", rows.join(","))))
}

pub async fn wait(state: &Mutex<State>, call: &Call) -> Reply {
    let types = [required(call.query("type"))?];
    let filter = filter(call, &types)?;
    let wait = Duration::from_millis(call.number("waitMs")?.unwrap_or(30_000).min(60_000));
    let started = Instant::now();
    loop {
        {
            let state = state.lock();
            let thread = call.thread(&state)?;
            if let Some(row) = thread.log.read(&filter).next() {
                return Ok(json_text(200, row.to_json_text(&thread.id)));
            }
        }
        if started.elapsed() >= wait {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        tokio::time::sleep(LONG_POLL_TICK).await;
    }
}

/// The last text of the whole thread, whichever turn wrote it.
pub fn output(state: &mut State, call: &Call) -> Reply {
    let thread = call.thread(state)?;
    let output = thread.log.latest("item/completed", |mut data| {
        let is_text = data["item"]["type"] == "agentMessage" && data["item"]["text"] != "";
        is_text.then(|| data["item"]["text"].take())
    });
    if !state.host.is_newer() {
        return ok(json!({"output": output}));
    }
    let error = match thread.status {
        Status::Error => thread.log.latest("system/error", |data| data.get("message").cloned()),
        _ => None,
    };
    ok(json!({"output": output, "error": error, "interruption": Value::Null}))
}

fn filter<'a>(call: &Call, types: &'a [&'a str]) -> Result<Filter<'a>, Refusal> {
    if !types.iter().all(|kind| TYPES.contains(kind)) {
        return Err(invalid("Invalid thread event types"));
    }
    let after = call.number("afterSeq")?.unwrap_or(0);
    Ok(Filter { after, before: call.number("beforeSeq")?.unwrap_or(u64::MAX), types })
}
