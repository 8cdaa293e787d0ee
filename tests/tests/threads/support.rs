//! Short ways to call the tools and to check what comes back.

pub use roomd_tests::cloudroom::*;
pub use roomd_tests::{Agent, Cloud, Reply, Transport, eventually, new_request_id};
pub use serde_json::{Value, json};

pub const REPO: &str = "acme/widgets";

/// The tools, each with its usual arguments filled in and `more` laid over them.
pub trait Tools {
    fn spawn(&mut self, more: Value) -> Reply;
    fn tell(&mut self, thread: &CloudThread, more: Value) -> Reply;
    fn get(&mut self, thread: &CloudThread, more: Value) -> Reply;
    fn stop(&mut self, thread: &CloudThread, more: Value) -> Reply;
}

impl Tools for Agent {
    #[track_caller]
    fn spawn(&mut self, more: Value) -> Reply {
        self.call("thread_spawn", spawn_arguments(more))
    }

    #[track_caller]
    fn tell(&mut self, thread: &CloudThread, more: Value) -> Reply {
        self.call("thread_tell", tell_arguments(thread, more))
    }

    #[track_caller]
    fn get(&mut self, thread: &CloudThread, more: Value) -> Reply {
        self.call("thread_get", overlay(json!({"thread_id": thread.id}), more))
    }

    #[track_caller]
    fn stop(&mut self, thread: &CloudThread, more: Value) -> Reply {
        self.call("thread_stop", overlay(json!({"thread_id": thread.id}), more))
    }
}

/// A spawn of `Begin` under a fresh id.
pub fn spawn_arguments(more: Value) -> Value {
    overlay(json!({"prompt": "Begin", "request_id": new_request_id()}), more)
}

/// A tell of `Go on`, with no id.
pub fn tell_arguments(thread: &CloudThread, more: Value) -> Value {
    overlay(json!({"thread_id": thread.id, "prompt": "Go on"}), more)
}

pub fn overlay(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub fn idle_thread(cloud: &Cloud) -> CloudThread {
    cloud.cloudroom.add_thread(PERSONAL)
}

/// An idle thread whose agent is none of roomd's defaults.
pub fn codex_thread(cloud: &Cloud) -> CloudThread {
    let execution = Execution::new("codex", "gpt-6.1-sol", "low");
    cloud.cloudroom.add_thread_with(NewThread { execution, ..Default::default() })
}

/// Sets a thread to work on a turn that lasts until the test ends it, as will its later ones.
pub fn busy(thread: CloudThread) -> CloudThread {
    thread.set_turns(Turns::Hold);
    thread.send("Keep working");
    thread
}

/// The thread that a successful spawn names.
#[track_caller]
pub fn spawned(cloud: &Cloud, result: &Value) -> CloudThread {
    cloud.cloudroom.thread(result["thread_id"].as_str().expect("a thread id"))
}

/// Checks that `actual` has each of the fields of `expected`, at any depth. A null has to be there.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    assert!(has(actual, &expected), "expected {expected:#}\nwithin {actual:#}");
}

fn has(actual: &Value, expected: &Value) -> bool {
    match expected.as_object() {
        Some(fields) => fields
            .iter()
            .all(|(name, value)| actual.get(name).is_some_and(|found| has(found, value))),
        None => actual == expected,
    }
}

/// Checks for an error with this code after which nothing has changed, and returns it.
#[track_caller]
pub fn refused(reply: Reply, code: &str) -> Value {
    let error = reply.error();
    assert_has(&error, json!({"code": code, "outcome_unknown": false}));
    error
}

/// Checks for an error after which the write may have taken effect, and returns it.
#[track_caller]
pub fn in_doubt(reply: Reply) -> Value {
    let error = reply.error();
    assert_has(&error, json!({"outcome_unknown": true}));
    assert!(error["guidance"].is_string() && error["request_id"].is_string(), "{error:#}");
    error
}

/// The code under which a refusal by Cloudroom arrives.
pub fn rejection(cloud: &Cloud) -> &'static str {
    if cloud.is_http() { "cloudroom_rejected" } else { "cli_failed" }
}

#[track_caller]
pub fn assert_mentions(error: &Value, words: &str) {
    assert!(error["message"].as_str().unwrap().contains(words), "no {words:?} in {error:#}");
}

/// Checks for a write that Cloudroom refused, and returns the error. `room-cli` prints no error
/// code and retries by itself, so its failure never proves that nothing happened.
#[track_caller]
pub fn rejected_write(cloud: &Cloud, reply: Reply) -> Value {
    let error = reply.error();
    assert_has(&error, json!({"code": rejection(cloud), "outcome_unknown": !cloud.is_http()}));
    error
}
