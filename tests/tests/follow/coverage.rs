//! A list that did not look everywhere says so, and says how to get the rest.

use std::collections::HashSet;

use roomd_tests::Cloud;
use roomd_tests::cloudroom::{Fault, PERSONAL, Route, Turns};
use serde_json::{Value, json};

use crate::support::{held_thread, text};

fn ids(listed: &Value) -> HashSet<String> {
    listed["threads"].as_array().unwrap().iter().map(|row| text(&row["thread_id"])).collect()
}

/// Adds idle threads, of which every tenth has failed. Gives those.
fn add_threads(cloud: &Cloud, count: usize) -> HashSet<String> {
    let mut failed = HashSet::new();
    for number in 0..count {
        let thread = held_thread(cloud);
        if number % 10 == 0 {
            thread.send("Try the needle");
            thread.fail("It broke");
            failed.insert(thread.id);
        }
    }
    failed
}

#[test]
fn ls_all_reads_every_thread_before_it_filters() {
    // More than the 200 newest, which are all that a plain list reads.
    check_ls_all(220);
}

#[test]
#[ignore = "takes ten seconds"]
fn ls_all_reads_600_threads_before_it_filters() {
    check_ls_all(600);
}

fn check_ls_all(count: usize) {
    let cloud = Cloud::new();
    let failed = add_threads(&cloud, count);
    let listed = cloud.world.roomd(&["ls", "--state", "failed", "--all", "--json"]).json();
    assert_eq!((ids(&listed), failed.len()), (failed, count / 10));
    assert_eq!(listed.get("unread_threads"), None);

    cloud.world.lose_cache();
    let listed = cloud.world.roomd(&["ls", "--state", "completed", "--all", "--json"]).json();
    assert_eq!(ids(&listed).len(), count - count / 10);
}

#[test]
fn a_filter_counts_the_threads_that_it_did_not_read() {
    let cloud = Cloud::new();
    let failed = add_threads(&cloud, 230);
    // Those that the agent may not see are none of its concern.
    cloud.cloudroom.seed_threads(&cloud.cloudroom.add_project("acme/private"), 300, 1);
    let mut agent = cloud.agent();
    for filter in [json!({ "state": "failed" }), json!({ "query": "needle" })] {
        let reply = agent.call("thread_list", filter);
        let unread = reply.ok()["unread_threads"].as_u64().unwrap();
        // At most the 200 newest are read, and those of the other project count among them.
        assert!((30..=230).contains(&unread), "{unread}");
        assert!(reply.text().contains("not been read") && reply.text().contains("read_all"));
    }
    let shown = cloud.world.roomd(&["ls", "needle"]).ok();
    assert!(shown.contains("not been read") && shown.contains("--all"), "{shown}");
    let served = cloud.world.get("/v1/threads?state=failed").json();
    assert!(served["unread_threads"].as_u64() >= Some(30), "{served}");
    assert!(text(&served["note"]).contains("roomd ls --all"));

    let everywhere = json!({ "query": "needle", "limit": 100, "read_all": true });
    let listed = roomd_tests::eventually_some("every thread is read", || {
        let listed = agent.call("thread_list", everywhere.clone()).ok();
        listed.get("unread_threads").is_none().then_some(listed)
    });
    assert_eq!(ids(&listed), failed);
}

#[test]
fn a_filter_says_that_it_stepped_over_a_thread() {
    Cloud::each(|cloud| {
        let failed = add_threads(cloud, 1);
        cloud.cloudroom.inject_always(Route::Events, Fault::FailBefore(503, "unavailable"));
        let listed = cloud.world.roomd(&["ls", "needle", "--all", "--json"]).json();
        assert_eq!(listed["skipped_threads"], 1, "{listed}");

        cloud.cloudroom.clear_faults();
        let listed = cloud.world.roomd(&["ls", "needle", "--all", "--json"]).json();
        assert_eq!((ids(&listed), listed.get("skipped_threads")), (failed, None));
    });
}

#[test]
fn a_thread_that_turns_out_to_belong_on_an_earlier_page_is_still_listed() {
    let cloud = Cloud::new();
    let paused = cloud.cloudroom.add_thread(PERSONAL);
    paused.set_turns(Turns::Hold);
    paused.send("Work");
    paused.send("Held back");
    paused.stop();
    (0..30).for_each(|_| drop(cloud.cloudroom.add_thread(PERSONAL)));

    let (mut agent, mut seen, mut cursor) = (cloud.agent(), Vec::new(), Value::Null);
    loop {
        let mut page = agent.call("thread_list", json!({ "limit": 2, "cursor": cursor })).ok();
        seen.extend(ids(&page));
        cursor = page["next_cursor"].take();
        if cursor.is_null() {
            break;
        }
    }
    assert!(seen.contains(&paused.id));
    assert_eq!(seen.len(), 31);
}

#[test]
fn a_huge_title_makes_no_result_huge() {
    fn inflate(thread: &mut Value) {
        thread["title"] = "`긴|".repeat(50_000).into();
        thread["titleFallback"] = "x".repeat(200_000).into();
    }
    Cloud::each(|cloud| {
        cloud.cloudroom.inject_always(Route::Spawn, Fault::Rewrite(inflate));
        cloud.cloudroom.inject_always(Route::GetThread, Fault::Rewrite(inflate));
        let inflate_all =
            |list: &mut Value| list.as_array_mut().unwrap().iter_mut().for_each(inflate);
        cloud.cloudroom.inject_always(Route::ListThreads, Fault::Rewrite(inflate_all));
        let (thread, mut agent) = (held_thread(cloud), cloud.agent());
        let spawn = json!({ "prompt": "Begin", "request_id": roomd_tests::new_request_id() });
        for (tool, call) in [
            ("thread_list", json!({})),
            ("thread_spawn", spawn.clone()),
            ("thread_spawn", spawn),
            ("thread_tell", json!({ "thread_id": thread.id, "prompt": "Go on" })),
            ("thread_list", json!({})),
        ] {
            let reply = agent.call(tool, call);
            assert!(reply.text().len().max(reply.ok().to_string().len()) < 10_000, "{tool}");
        }
        assert!(cloud.world.get("/v1/threads").body.len() < 10_000);
    });
}
