//! The event log, and the reads that can be stale.

use roomd_tests::cloudroom::*;
use serde_json::{Value, json};

use crate::{Api, refusal};

fn seqs(api: &Api, thread_id: &str, query: &str) -> Value {
    let (_, rows) = api.get(&format!("/threads/{thread_id}/events?{query}"));
    rows.as_array().unwrap().iter().map(|row| row["seq"].clone()).collect()
}

#[test]
fn seeded_and_live_events_page_as_one_log() {
    let api = Api::new(Variant::Newer);
    let id = api.cloudroom.seed_threads(PERSONAL, 1, 10_000).remove(0);
    assert_eq!(api.get(&format!("/threads/{id}/output")).1["output"], seeded_answer(&id, 9_999));
    api.cloudroom.thread(&id).send("More");
    assert_eq!(seqs(&api, &id, "afterSeq=99999&limit=2"), json!([100_000, 100_001]));
    assert_eq!(seqs(&api, &id, "order=desc&beforeSeq=100002&limit=2"), json!([100_001, 100_000]));
    assert_eq!(seqs(&api, &id, "types=turn/completed&limit=2"), json!([10, 20]));
    for bad in ["limit=101", "afterSeq=-1", "afterSeq=", "types=nonsense"] {
        assert_eq!(refusal(api.get(&format!("/threads/{id}/events?{bad}"))), "400 invalid_request");
    }
}

#[test]
fn a_page_over_eight_mebibytes_is_refused() {
    let api = Api::new(Variant::Newer);
    let thread = api.cloudroom.add_thread(PERSONAL);
    for _ in 0..2 {
        thread.emit("provider/warning", json!({"text": "x".repeat(5 << 20)}));
    }
    let page = api.get(&format!("/threads/{}/events", thread.id));
    assert_eq!(refusal(page), "413 event_data_too_large");
}

#[test]
fn a_finished_turn_keeps_only_its_first_delta() {
    let cloudroom = Cloudroom::start(Variant::Newer);
    let thread = cloudroom.add_thread(PERSONAL);
    thread.set_turns(Turns::Hold);
    thread.send("Write");
    ["a", "b", "c"].iter().for_each(|delta| thread.stream(delta));
    thread.complete("abc");
    let events = thread.events();
    let deltas: Vec<_> = events.iter().filter_map(|row| row["data"]["delta"].as_str()).collect();
    assert_eq!(deltas, ["a"]);
}

#[test]
fn a_rewind_reuses_seq_under_new_ids() {
    let cloudroom = Cloudroom::start(Variant::Newer);
    let thread = cloudroom.add_thread(PERSONAL);
    let message_id = thread.send("First try");
    let old = thread.events().pop().unwrap();
    thread.rewind(&message_id, "Second try").unwrap();
    let new = thread.events().into_iter().find(|row| row["seq"] == old["seq"]).unwrap();
    assert_ne!(new["id"], old["id"]);
    assert!(thread.instructions()[1].rewound);
}

#[test]
fn a_sleeping_sandbox_shows_the_workspace_as_last_read() {
    let api = Api::new(Variant::Newer);
    let thread = api.cloudroom.add_thread(PERSONAL);
    let head = || api.get(&format!("/cloudroom/threads/{}/workspace", thread.id)).1["head"].take();
    thread.set_workspace(Workspace::new("room/a", "1111"));
    assert_eq!(head(), "1111");
    thread.set_workspace(Workspace::new("room/a", "2222"));
    thread.set_sandbox(Sandbox::Asleep);
    assert_eq!(head(), "1111");
}
