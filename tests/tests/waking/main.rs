//! Waiting without polling: long waits, MCP tasks and wake-ups. The `clients` tests run real agents.

mod codex;
mod extension;
mod limits;
mod tasks;

use roomd_tests::cloudroom::{CloudThread, PERSONAL, Turns};
use roomd_tests::{Agent, Cloud, eventually};
use serde_json::{Value, json};

/// A job that runs until the test ends its thread's turn.
struct Job {
    id: String,
    thread: CloudThread,
}

impl Job {
    fn start(cloud: &Cloud, agent: &mut Agent) -> Self {
        let thread = cloud.cloudroom.add_thread(PERSONAL);
        thread.set_turns(Turns::Hold);
        let told = agent.call("thread_tell", json!({"thread_id": thread.id, "prompt": "work"}));
        let job = Self { id: told.ok()["request_id"].as_str().unwrap().to_owned(), thread };
        eventually("the job runs", || job.look(agent)["state"] == "running");
        job
    }

    fn look(&self, agent: &mut Agent) -> Value {
        agent.call("thread_wait", json!({"ids": [self.id], "wait_ms": 0})).ok()["results"][0].take()
    }

    fn in_background(&self) -> Value {
        json!({"ids": [self.id], "background": true})
    }
}
