//! A turn whose first event is further back than a first read reaches.

use std::time::Duration;

use roomd_tests::cloudroom::{CloudThread, Fault, Route, Variant};
use roomd_tests::{Cloud, Transport};
use serde_json::json;

use crate::support::{Follows, held_thread};

fn long_turn(cloud: &Cloud, prompt: &str) -> CloudThread {
    let thread = held_thread(cloud);
    thread.send(prompt);
    (0..150).for_each(|_| thread.call_tool("ls", json!({}), "a.rs"));
    thread
}

#[test]
fn a_list_and_a_first_read_give_its_state() {
    for is_listed_first in [true, false] {
        let cloud = Cloud::new();
        let threads = ["asks", "runs", "ends"].map(|prompt| long_turn(&cloud, prompt));
        threads[0].ask("approval");
        threads[2].complete("done");

        let mut agent = cloud.agent();
        for (thread, state) in threads.iter().zip(["needs_input", "running", "completed"]) {
            if !is_listed_first {
                assert_eq!(agent.get(thread, 0)["state"], state);
            }
            let listed = agent.call("thread_list", json!({ "state": state })).ok();
            assert_eq!(listed["threads"][0]["thread_id"], thread.id, "{state}");
        }
    }
}

#[test]
fn waits_that_need_the_same_older_page_all_get_its_ending() {
    let cloud = Cloud::new();
    let thread = held_thread(&cloud);
    let mut agent = cloud.agent();
    let request = agent.tell(&thread, "ends");
    agent.kill();
    cloud.world.lose_cache();
    thread.complete("done");
    thread.send("a later job");
    (0..150).for_each(|_| thread.call_tool("ls", json!({}), "a.rs"));
    thread.complete("done");

    // So that the others ask while the first is still reading.
    cloud.cloudroom.inject_always(Route::Events, Fault::DelayReply(Duration::from_millis(50)));
    let mut agent = cloud.agent();
    let waits = [(); 4].map(|()| agent.start("thread_wait", json!({ "ids": [request] })));
    for wait in waits {
        assert_eq!(agent.finish(wait).ok()["results"][0]["state"], "completed");
    }
}

#[test]
fn a_search_finds_its_prompt_behind_a_later_turn() {
    let cloud = Cloud::new();
    let thread = long_turn(&cloud, "count the aardvarks");
    thread.complete("done");
    thread.send("and now this");
    let found = cloud.agent().call("thread_list", json!({ "query": "aardvarks" })).ok();
    assert_eq!(found["threads"][0]["thread_id"], thread.id);
}

#[test]
fn a_first_read_does_not_fail_for_an_older_page() {
    let cloud = Cloud::new();
    let thread = long_turn(&cloud, "runs");
    cloud.cloudroom.inject_always(
        Route::Events,
        Fault::Rewrite(|page| {
            if page.as_array().is_some_and(|events| events.iter().any(|event| event["seq"] == 1)) {
                *page = json!("nonsense");
            }
        }),
    );
    assert_eq!(cloud.agent().get(&thread, thread.last_seq())["state"], "running");
}

#[test]
fn one_that_a_tell_without_a_key_began_is_found() {
    let cloud = Cloud::with(Transport::Cli, Variant::Older);
    let thread = held_thread(&cloud);
    cloud.agent().tell(&thread, "unmarked");
    (0..150).for_each(|_| thread.call_tool("ls", json!({}), "a.rs"));
    thread.complete("done");
    let mut by_http = cloud.world.launch().env("ROOMD_TRANSPORT", "http").start();
    assert_eq!(by_http.look(&thread.id)["state"], "completed");
}
