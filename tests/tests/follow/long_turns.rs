//! A turn whose first event is further back than a first read reaches.

use roomd_tests::Cloud;
use roomd_tests::cloudroom::CloudThread;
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
fn a_search_finds_its_prompt_behind_a_later_turn() {
    let cloud = Cloud::new();
    let thread = long_turn(&cloud, "count the aardvarks");
    thread.complete("done");
    thread.send("and now this");
    let found = cloud.agent().call("thread_list", json!({ "query": "aardvarks" })).ok();
    assert_eq!(found["threads"][0]["thread_id"], thread.id);
}
