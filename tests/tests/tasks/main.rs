//! The `tasks` toolset, through the built programs. Most of it runs the real Pi.

mod client;
mod following;
mod guard;
mod lifetime;
mod limits;
mod models;
mod outcomes;
mod refusals;

use roomd_tests::model::{Ending, Reply};
use roomd_tests::{Agent, eventually_some};
use serde_json::{Value, json};

/// A reply that starts and never ends.
fn stalled(text: &str) -> Reply {
    Reply::say(text).ending(Ending::Stalled)
}

#[track_caller]
fn status(agent: &mut Agent, id: &str) -> Value {
    agent.call("get_status", json!({"taskId": id})).ok()
}

#[track_caller]
fn result(agent: &mut Agent, id: &str) -> Value {
    agent.call("get_result", json!({"taskId": id})).ok()
}

#[track_caller]
fn await_text(agent: &mut Agent, id: &str, text: &str) -> Value {
    eventually_some("the text arrives", || {
        let status = status(agent, id);
        assert_ne!(status["state"], "error", "{status:#}");
        (status["text"] == text).then_some(status)
    })
}

/// Asserts that a status or a refusal has this code, and a message with these words.
#[track_caller]
fn assert_error(error: &Value, code: &str, words: &str) {
    assert_eq!(error["code"], code, "{error:#}");
    assert!(error["message"].as_str().unwrap().contains(words), "{error:#}");
}

#[track_caller]
fn assert_failed(status: &Value, code: &str, words: &str) {
    assert_eq!(status["state"], "error", "{status:#}");
    assert_error(&status["error"], code, words);
}
