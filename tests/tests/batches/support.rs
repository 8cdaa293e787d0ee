//! Short ways to start a batch, and to see where its jobs stand.

pub use roomd_tests::cloudroom::*;
pub use roomd_tests::{Agent, Cloud, Reply, eventually, eventually_some, new_request_id};
use rusqlite::Connection;
pub use serde_json::{Value, json};

pub const BATCH: &str = "thread_batch";
pub const STOP: &str = "thread_stop";

/// A Cloudroom whose turns last until the test ends them.
pub fn holding() -> Cloud {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    cloud
}

/// A job whose prompt is its name.
pub fn job(name: &str, after: &[&str]) -> Value {
    json!({"name": name, "prompt": name, "after": after})
}

/// Jobs that depend on nothing.
pub fn jobs(count: usize) -> Vec<Value> {
    (0..count).map(|number| job(&format!("job{number}"), &[])).collect()
}

#[track_caller]
pub fn start(agent: &mut Agent, jobs: Value) -> Value {
    agent.call(BATCH, json!({"jobs": jobs})).ok()
}

#[track_caller]
pub fn request_of(batch: &Value, name: &str) -> Value {
    let mut jobs = batch["jobs"].as_array().unwrap().iter();
    jobs.find(|job| job["name"] == name).expect("the batch has the job")["request_id"].clone()
}

/// What Cloudroom has accepted whose first line is `prompt`.
pub fn sent(cloud: &Cloud, prompt: &str) -> Vec<Instruction> {
    let mut instructions = cloud.cloudroom.instructions();
    instructions.retain(|it| it.text.lines().next() == Some(prompt));
    instructions
}

/// Waits until the job with this prompt runs, and gives its thread.
#[track_caller]
pub fn running(cloud: &Cloud, prompt: &str) -> CloudThread {
    let find = || sent(cloud, prompt).into_iter().find(|it| it.fate == Fate::Running);
    cloud.cloudroom.thread(&eventually_some(&format!("{prompt} runs"), find).thread_id)
}

#[track_caller]
pub fn look(agent: &mut Agent, batch: &Value, name: &str) -> Value {
    let wait = json!({"ids": [request_of(batch, name)], "wait_ms": 0});
    agent.call("thread_wait", wait).ok()["results"][0].take()
}

/// Waits until a job is in this state, for a reason that has these words.
#[track_caller]
pub fn await_state(agent: &mut Agent, batch: &Value, name: &str, state: &str, reason: &str) {
    eventually(&format!("{name} is {state}: {reason}"), || {
        let job = look(agent, batch, name);
        job["state"] == state && job["error"].as_str().unwrap_or_default().contains(reason)
    });
}

/// Waits until no job of the batch's group is under way, and gives how many are in each state.
#[track_caller]
pub fn counts(agent: &mut Agent, batch: &Value) -> Value {
    let mut waited = agent.call("thread_wait", json!({"ids": [batch["group"]]})).ok();
    assert_eq!(waited["timed_out"], false, "{waited:#}");
    waited["counts"].take()
}

pub fn journal(cloud: &Cloud) -> Connection {
    Connection::open(cloud.world.paths().journal()).unwrap()
}

/// Waits until the `group` events so far have had exactly these states.
#[track_caller]
pub fn await_group_events(cloud: &Cloud, expected: &[&str]) {
    let query = "SELECT event ->> 'state' FROM events
        WHERE is_shown AND event ->> 'event' = 'group' ORDER BY position";
    let states = eventually_some("the group is announced", || {
        let db = journal(cloud);
        let mut query = db.prepare(query).unwrap();
        let states = query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap);
        Some(states.collect::<Vec<String>>()).filter(|states| states.len() >= expected.len())
    });
    assert_eq!(states, expected);
}

/// Ends the agent and then the daemon, so that nothing starts another.
pub fn crash(cloud: &Cloud, agent: Agent) {
    agent.kill();
    cloud.world.kill_daemon();
}

#[track_caller]
pub fn refused(reply: Reply, code: &str) -> Value {
    let error = reply.error();
    assert!(error["code"] == code && error["outcome_unknown"] == false, "{error:#}");
    error
}
