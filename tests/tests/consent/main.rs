//! Consent, seen through spawns that need it: forms in both MCP versions, `roomd approve`, and the cap on
//! running threads.

mod approve;
mod forms;
mod sdk;
mod spawns;
mod waits;

use roomd_tests::{Cloud, Reply, new_request_id};
use serde_json::{Value, json};

/// A Cloudroom on which every spawn needs consent.
fn guarded() -> Cloud {
    let cloud = Cloud::new();
    cloud.world.set("ROOMD_CONFIRM_SPAWN", "*");
    cloud
}

fn spawn(prompt: &str) -> Value {
    json!({"prompt": prompt, "request_id": new_request_id()})
}

fn yes() -> Value {
    json!({"confirm": true})
}

/// Checks that the call was sent to `roomd approve`, and gives the id to approve.
#[track_caller]
fn approval_id(reply: &Reply) -> String {
    let error = reply.error();
    assert_eq!(error["code"], "needs_confirmation", "{error:#}");
    assert_eq!(error["outcome_unknown"], false);
    let id = error["request_id"].as_str().unwrap();
    assert_eq!(error["command"], format!("roomd approve {id}"));
    id.to_owned()
}

/// Answers at the person's terminal, and gives what was shown there.
#[track_caller]
fn answer_at_terminal(cloud: &Cloud, id: &str, answer: &str) -> String {
    let mut terminal = cloud.world.roomd_on_terminal(&["approve", id]);
    terminal.answer(answer) + &terminal.ok()
}

/// As if more than ten minutes had passed.
fn expire_consents(cloud: &Cloud) {
    let journal = rusqlite::Connection::open(cloud.world.paths().journal()).unwrap();
    let aged = journal.execute("UPDATE consents SET expires_at = expires_at - 601000", []);
    assert_eq!(aged.unwrap(), 1);
}

#[track_caller]
fn assert_nothing_started(cloud: &Cloud) {
    assert_eq!(cloud.cloudroom.count_writes(), 0, "{:#?}", cloud.cloudroom.requests());
}
