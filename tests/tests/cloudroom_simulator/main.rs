//! The Cloudroom simulator's awkward parts, seen from outside. Other suites rely on them.

mod cli;
mod events;
mod git;
mod messages;
mod network;
mod providers;
mod work;

use std::fs;

use minreq::Method;
use roomd_tests::cloudroom::{CloudThread, Cloudroom, Execution, NewThread, Turns, Variant};
use serde_json::{Value, json};

/// A simulator and a caller that has proved itself to it.
struct Api {
    cloudroom: Cloudroom,
    token: String,
}

impl Api {
    fn new(variant: Variant) -> Self {
        let mut api = Api { cloudroom: Cloudroom::start(variant), token: "none".to_owned() };
        if variant == Variant::Newer {
            api.prove();
        }
        api
    }

    fn prove(&mut self) {
        let (_, challenge) = self.post("/caller-proofs", json!({}));
        let id = challenge["id"].as_str().unwrap();
        fs::write(self.cloudroom.proof_directory().join(id), id).unwrap();
        let claim = json!({"claim": challenge["claim"]});
        let (_, proof) = self.post(&format!("/caller-proofs/{id}"), claim);
        self.token = proof["token"].as_str().unwrap().to_owned();
    }

    fn get(&self, path: &str) -> (i32, Value) {
        self.call(Method::Get, path, None).expect("an answer")
    }

    fn post(&self, path: &str, body: Value) -> (i32, Value) {
        self.call(Method::Post, path, Some(body)).expect("an answer")
    }

    /// `None` if the connection was refused or closed unanswered.
    fn call(&self, method: Method, path: &str, body: Option<Value>) -> Option<(i32, Value)> {
        let request =
            minreq::Request::new(method, format!("{}/api/v1{path}", self.cloudroom.url()))
                .with_header("x-cloudroom-caller", &self.token)
                .with_header("content-type", "application/json")
                .with_body(body.map(|body| body.to_string()).unwrap_or_default());
        let response = request.send().ok().filter(|response| !response.headers.is_empty())?;
        Some((
            response.status_code,
            serde_json::from_slice(response.as_bytes()).unwrap_or_default(),
        ))
    }

    fn send(&self, thread_id: &str, mode: &str, key: &str, text: &str) -> (i32, Value) {
        self.post(&format!("/threads/{thread_id}/send"), message(mode, key, text))
    }
}

fn message(mode: &str, key: &str, text: &str) -> Value {
    json!({"mode": mode, "requestId": key, "input": [{"type": "text", "text": text}]})
}

/// A refusal as `409 request_conflict`.
fn refusal((status, body): (i32, Value)) -> String {
    format!("{status} {}", body["code"].as_str().unwrap_or_default())
}

/// A thread with one finished turn, and a turn for the message "Work" that the test has to end.
fn held_thread(api: &Api, provider: &str) -> CloudThread {
    let execution = Execution::new(provider, "demo", "high");
    let thread = api.cloudroom.add_thread_with(NewThread { execution, ..NewThread::default() });
    thread.set_turns(Turns::Hold);
    thread.send("Work");
    thread
}

fn row_types(thread: &CloudThread, after_seq: u64) -> Vec<String> {
    let rows = thread.events().into_iter().filter(|row| row["seq"].as_u64() > Some(after_seq));
    rows.map(|row| row["type"].as_str().unwrap().to_owned()).collect()
}
