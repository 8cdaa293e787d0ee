//! Nothing lost and nothing twice, through crashes, faults and overload. What really happened is
//! always read from the simulator's own record.

mod announcements;
mod chaos;
mod clock;
mod cloudron;
mod crash;
mod daemon;
mod files;
mod fixtures;
mod graphs;
mod large_journal;
mod limits;
mod new_instructions;
mod notes;
mod recovery;
mod retry_without_id;
mod sleep;
mod soak;
mod storage;

use roomd_tests::cloudroom::{CloudThread, Execution, Gate, NewThread, Turns};
use roomd_tests::json::with;
use roomd_tests::process::Process;
use roomd_tests::{Agent, Cloud, World, eventually, eventually_some, new_request_id};
use rusqlite::Connection;
use serde_json::{Value, json};

const SPAWN: &str = "thread_spawn";
const TELL: &str = "thread_tell";
const BATCH: &str = "thread_batch";
const STOP: &str = "thread_stop";
const GET: &str = "thread_get";
const WAIT: &str = "thread_wait";

/// An idle thread whose agent can steer, compact and change its settings.
fn idle_thread(cloud: &Cloud) -> CloudThread {
    let execution = Execution::new("codex", "model-a", "high");
    cloud.cloudroom.add_thread_with(NewThread { execution, ..NewThread::default() })
}

/// A thread in a turn that lasts until the test ends it, as its later turns do.
fn busy_thread(cloud: &Cloud) -> CloudThread {
    let thread = idle_thread(cloud);
    thread.set_turns(Turns::Hold);
    thread.send("Keep busy");
    thread
}

fn spawn(prompt: &str) -> Value {
    json!({ "request_id": new_request_id(), "prompt": prompt })
}

fn tell(thread: &CloudThread, prompt: &str) -> Value {
    with(tell_without_id(thread, prompt), "request_id", new_request_id())
}

fn tell_without_id(thread: &CloudThread, prompt: &str) -> Value {
    json!({ "thread_id": thread.id, "prompt": prompt })
}

fn stop(thread: &CloudThread) -> Value {
    json!({ "thread_id": thread.id, "request_id": new_request_id() })
}

/// Makes a call, and kills both its shim and the daemon once it has reached the gate.
fn crash_during(cloud: &Cloud, gate: &Gate, tool: &str, arguments: &Value) {
    let mut agent = cloud.agent();
    agent.start(tool, arguments.clone());
    gate.wait_for_request();
    agent.kill();
    cloud.world.kill_daemon();
}

/// Waits for every `room-cli`, including those whose daemon is gone.
fn await_cli_runs(cloud: &Cloud) {
    cloud.cli_runs().iter().filter_map(|run| Process::find(run.pid)).for_each(Process::await_exit);
}

/// The code and `outcome_unknown` of a call that has to fail.
#[track_caller]
fn failure(agent: &mut Agent, tool: &str, arguments: &Value) -> (String, bool) {
    let error = agent.call(tool, arguments.clone()).error();
    (error["code"].as_str().unwrap().to_owned(), error["outcome_unknown"].as_bool().unwrap())
}

/// Waits until the journal's entry for a call, or for its result, is as wanted.
#[track_caller]
fn await_entry(world: &World, call: &Value, wanted: impl Fn(&Value) -> bool) -> Value {
    let path = format!("/v1/requests/{}", call["request_id"].as_str().unwrap());
    eventually_some("the journal has the entry", || {
        Some(world.http("GET", &path).ok()?.json()).filter(&wanted)
    })
}

#[track_caller]
fn await_stage(world: &World, call: &Value, stage: &str) -> Value {
    await_entry(world, call, |entry| entry["stage"] == stage)
}

/// Waits until the journal holds how a call's work ended, and gives that state.
#[track_caller]
fn await_ending(world: &World, call: &Value) -> String {
    let query = "SELECT ending ->> 'state' FROM requests WHERE id = ?";
    eventually_some("its ending is journaled", || {
        journal(world).query_row(query, [call["request_id"].as_str()], |row| row.get(0)).ok()
    })
}

fn locks(world: &World) -> Option<Vec<Value>> {
    world.http("GET", "/v1/locks?limit=1000").ok()?.json()["locks"].as_array().cloned()
}

#[track_caller]
fn await_free_locks(world: &World) {
    eventually("no lock is held", || locks(world).is_some_and(|held| held.is_empty()));
}

/// Waits until this many writes queue behind the holder of a thread's lock.
#[track_caller]
fn await_waiting(world: &World, count: usize) {
    let is_it = |lock: &Value| lock["kind"] == "thread" && lock["waiting"] == count;
    eventually("the writes queue", || locks(world).is_some_and(|held| held.iter().any(is_it)));
}

fn journal(world: &World) -> Connection {
    Connection::open(world.paths().journal()).unwrap()
}

/// Moves all that the journal holds into the past, since the daemon's clock cannot be moved on.
fn age_journal(world: &World, minutes: i64) {
    let by = minutes * 60_000;
    let shift = format!(
        "UPDATE requests SET created_at = created_at - {by}, updated_at = updated_at - {by},
             note = json_replace(note, '$.sent_at', (note ->> 'sent_at') - {by});
         UPDATE texts SET written_at = written_at - {by};
         UPDATE consents SET expires_at = expires_at - {by};"
    );
    let db = journal(world);
    db.execute_batch(&shift).unwrap();
    for table in ["events", "group_jobs", "uploads"] {
        // A journal of format 1 has none of these.
        if db.table_exists(None, table).unwrap() {
            db.execute(&format!("UPDATE {table} SET created_at = created_at - ?"), [by]).unwrap();
        }
    }
}
