//! Telling the person: the hook and desktop notifications.

mod crashes;
mod desktop;
mod hook;
mod hook_faults;
mod recipes;

use std::fs;

use roomd_tests::cloudroom::{CloudThread, Turns};
use roomd_tests::hook::{RECORD, heard, set_hook};
use roomd_tests::{Cloud, World, eventually_some, new_request_id};
use serde_json::{Value, json};

struct Job {
    thread: CloudThread,
    request_id: String,
}

fn set_settings(world: &World, lines: &str) {
    world.write(".config/roomd/env", lines);
}

/// A job that goes on until the test ends it. The agent that started it has closed.
fn start_job(cloud: &Cloud, title: &str) -> Job {
    cloud.cloudroom.set_turns(Turns::Hold);
    let request_id = new_request_id();
    // With the same prompt, it could be taken for a retry of the last call of an agent that closed.
    let spawn =
        json!({"prompt": format!("Do {request_id}"), "title": title, "request_id": request_id});
    let spawned = cloud.agent().call("thread_spawn", spawn).ok();
    Job { thread: cloud.cloudroom.thread(spawned["thread_id"].as_str().unwrap()), request_id }
}

/// Gives the id of the request that now waits.
fn ask_for_consent(cloud: &Cloud) -> String {
    let mut agent = cloud.world.launch().name("pi").env("ROOMD_CONFIRM_SPAWN", "*").start();
    let id = new_request_id();
    agent.call("thread_spawn", json!({"prompt": "Go", "request_id": id})).error();
    id
}

fn start_daemon(world: &World) {
    world.roomd(&["requests"]).ok();
}

/// Empty if there is no such file yet.
fn read(world: &World, path: &str) -> String {
    fs::read_to_string(world.home().join(path)).unwrap_or_default()
}

#[track_caller]
fn await_heard(world: &World, count: usize) -> Vec<Value> {
    let what = format!("the hook has heard {count} events");
    eventually_some(&what, || Some(heard(world)).filter(|events| events.len() >= count))
}

fn journal(world: &World) -> rusqlite::Connection {
    rusqlite::Connection::open(world.paths().journal()).unwrap()
}

/// Waits until the hook has dealt with this job's ending, and with every other event so far.
#[track_caller]
fn await_dealt_with(world: &World, job: &Job) {
    let query = "SELECT ending IS NOT NULL AND NOT EXISTS (SELECT 1 FROM events WHERE is_due)
        FROM requests WHERE id = ?";
    roomd_tests::eventually("no event is due", || {
        journal(world).query_row(query, [&job.request_id], |row| row.get(0)).unwrap()
    });
}

/// One row of `roomd doctor`.
#[track_caller]
fn check(world: &World, name: &str) -> Value {
    let report: Value = serde_json::from_str(&world.roomd(&["doctor", "--json"]).stdout).unwrap();
    let found = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    found.unwrap_or_else(|| panic!("no check of {name} in {report:#}")).clone()
}

#[track_caller]
fn assert_check(world: &World, name: &str, health: &str, words: &str) {
    let check = check(world, name);
    assert_eq!(check["health"], health, "{check:#}");
    assert!(check["found"].as_str().unwrap().contains(words), "{check:#}");
}

#[track_caller]
fn await_logged(world: &World, words: &str) -> String {
    eventually_some(&format!("the log has {words:?}"), || {
        fs::read_to_string(world.paths().log()).ok().filter(|log| log.contains(words))
    })
}
