use roomd_tests::cloudroom::{CloudThread, PERSONAL, Turns, Variant};
pub use roomd_tests::json::text;
use roomd_tests::{Agent, Cloud, Reply, Transport, eventually_some, new_request_id};
use serde_json::{Value, json};

/// The calls that these tests make over and over.
pub trait Follows {
    /// Gives the request id and the thread id.
    fn spawn(&mut self, prompt: &str) -> (String, String);
    /// Gives the request id.
    fn tell(&mut self, thread: &CloudThread, prompt: &str) -> String;
    fn look(&mut self, id: &str) -> Value;
    fn wait(&mut self, id: &str) -> Value;
    fn get(&mut self, thread: &CloudThread, after_seq: u64) -> Value;
    /// Looks until the state is this one.
    fn sees(&mut self, id: &str, state: &str) -> Value;
    /// Every event that `thread_get` gives, as `(seq, id)`.
    fn all_events(&mut self, thread: &CloudThread) -> Vec<(Value, Value)>;
}

impl Follows for Agent {
    fn spawn(&mut self, prompt: &str) -> (String, String) {
        let id = new_request_id();
        let spawned = self.call("thread_spawn", json!({ "request_id": id, "prompt": prompt })).ok();
        (id, text(&spawned["thread_id"]))
    }

    fn tell(&mut self, thread: &CloudThread, prompt: &str) -> String {
        text(
            &self.call("thread_tell", json!({ "thread_id": thread.id, "prompt": prompt })).ok()["request_id"],
        )
    }

    fn look(&mut self, id: &str) -> Value {
        self.call("thread_wait", json!({ "ids": [id], "wait_ms": 0 })).ok()["results"][0].take()
    }

    fn wait(&mut self, id: &str) -> Value {
        let mut waited = self.call("thread_wait", json!({ "ids": [id] })).ok();
        assert_eq!(waited["timed_out"], false, "{waited}");
        waited["results"][0].take()
    }

    fn get(&mut self, thread: &CloudThread, after_seq: u64) -> Value {
        self.call(
            "thread_get",
            json!({ "thread_id": thread.id, "after_seq": after_seq, "event_limit": 100 }),
        )
        .ok()
    }

    fn sees(&mut self, id: &str, state: &str) -> Value {
        let mut last = Value::Null;
        eventually_some(&format!("{id} is {state}"), || {
            let seen = self.look(id);
            if seen != last {
                println!("{seen}");
                last = seen.clone();
            }
            assert_eq!(seen["completion_verified"], seen["state"] == "completed");
            (seen["state"] == state).then_some(seen)
        })
    }

    fn all_events(&mut self, thread: &CloudThread) -> Vec<(Value, Value)> {
        let (mut events, mut cursor) = (Vec::new(), 0);
        loop {
            let page = self.get(thread, cursor);
            if page["history_rewritten"] == true {
                events.clear();
                cursor = 0;
                continue;
            }
            events.extend(rows(page["events"].as_array().unwrap()));
            cursor = page["next_after_seq"].as_u64().unwrap();
            if page["possibly_more_events"] == false {
                return events;
            }
        }
    }
}

pub fn rows(events: &[Value]) -> Vec<(Value, Value)> {
    events.iter().map(|event| (event["seq"].clone(), event["id"].clone())).collect()
}

/// An idle thread with one old answer, whose next turns run until the test ends them.
pub fn held_thread(cloud: &Cloud) -> CloudThread {
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    thread.set_turns(Turns::Hold);
    thread
}

/// Runs a test on both transports at the same time, for tests that mostly wait.
pub fn on_both_transports(test: impl Fn(&Cloud) + Sync) {
    std::thread::scope(|scope| {
        for transport in [Transport::Http, Transport::Cli] {
            let test = &test;
            let named = std::thread::Builder::new().name(format!("{transport:?} transport"));
            let run = move || test(&Cloud::with(transport, Variant::Newer));
            named.spawn_scoped(scope, run).unwrap();
        }
    });
}

/// A job whose turn roomd has seen running, and which lasts until the test ends it.
pub fn running_job(cloud: &Cloud, agent: &mut Agent) -> (CloudThread, String) {
    let thread = held_thread(cloud);
    let id = agent.tell(&thread, "work");
    agent.sees(&id, "running");
    (thread, id)
}

/// The thread's row in the result of `thread_list` or `roomd ls`.
#[track_caller]
pub fn listed_row<'a>(listed: &'a Value, thread: &CloudThread) -> &'a Value {
    let rows = listed["threads"].as_array().unwrap();
    let row = rows.iter().find(|row| row["thread_id"] == thread.id);
    row.unwrap_or_else(|| panic!("{} is not in {listed:#}", thread.id))
}

/// The size of a result in the larger of its two forms.
pub fn bytes_of(reply: &Reply) -> usize {
    reply.ok().to_string().len().max(reply.text().len())
}

/// Both forms of a result are under the size at which clients cut it.
#[track_caller]
pub fn assert_small(reply: &Reply) {
    let bytes = bytes_of(reply);
    assert!(bytes < 10_000, "{bytes} bytes: {}", reply.text());
}
