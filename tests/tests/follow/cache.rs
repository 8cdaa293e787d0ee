//! When the cache is served, and when it must not be.

use std::time::Instant;

use roomd_tests::cloudroom::{
    Execution, Fault, PERSONAL, Route, SEEDED_EVENTS_PER_TURN, Turns, answer_to, seeded_answer,
};
use roomd_tests::{Agent, Cloud, DEADLINE, eventually, eventually_some};
use serde_json::{Value, json};

use crate::support::{Follows, held_thread, rows};

/// Repeats a read until it costs Cloudroom nothing.
fn cached(cloud: &Cloud, agent: &mut Agent, read: impl Fn(&mut Agent) -> Value) -> Value {
    eventually_some("a read is served from the cache", || {
        cloud.cloudroom.forget_requests();
        let result = read(agent);
        if cloud.cloudroom.count_all() == 0 { Some(result) } else { None }
    })
}

#[test]
fn a_caller_sees_its_own_write_even_if_no_notice_comes() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    cached(&cloud, &mut agent, |agent| agent.get(&thread, 0));
    cloud.cloudroom.freeze_sockets();
    agent.tell(&thread, "mine");
    assert_eq!(agent.get(&thread, 0)["latest_available_output"]["text"], answer_to("mine"));
}

#[test]
fn a_silent_or_dropped_socket_ends_the_trust_in_the_cache() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    for (prompt, is_frozen) in [("frozen", true), ("dropped", false)] {
        cloud.cloudroom.clear_faults();
        cached(&cloud, &mut agent, |agent| agent.get(&thread, 0));
        cloud.cloudroom.inject_always(Route::Socket, Fault::DropRequest);
        if is_frozen {
            cloud.cloudroom.freeze_sockets()
        } else {
            cloud.cloudroom.drop_sockets()
        }
        thread.send(prompt);
        eventually("the change is seen", || {
            agent.get(&thread, 0)["latest_available_output"]["text"] == answer_to(prompt)
        });
        thread.send("at once");
        assert_eq!(agent.get(&thread, 0)["latest_available_output"]["text"], answer_to("at once"));
    }
}

#[test]
fn a_changed_remote_voids_cached_reads_lists_and_open_waits() {
    let cloud = Cloud::new();
    let project = cloud.cloudroom.add_project("acme/w");
    let (thread, mut agent) =
        (cloud.cloudroom.add_thread(&project), cloud.agent_allowing("acme/w"));
    thread.set_turns(Turns::Hold);
    let id = agent.tell(&thread, "work");
    let waiting = agent.start("thread_wait", json!({ "ids": [id] }));
    cached(&cloud, &mut agent, |agent| agent.get(&thread, 0));
    let get = json!({ "thread_id": thread.id });
    assert_eq!(
        cloud.agent().call("thread_get", get.clone()).error()["code"],
        "repository_not_allowed"
    );

    cloud.cloudroom.set_remote(&project, Some("https://github.com/acme/other.git"));
    eventually("the read is refused", || agent.call("thread_get", get.clone()).is_error());
    assert_eq!(agent.call("thread_list", json!({})).ok()["threads"], json!([]));
    thread.complete("not for this agent");
    let result = &agent.finish(waiting).ok()["results"][0];
    assert_eq!(
        (&result["error_code"], &result["answer"]),
        (&json!("repository_not_allowed"), &Value::Null)
    );
}

#[test]
fn a_move_to_a_project_that_cannot_be_read_hides_the_thread_from_an_open_wait() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    thread.set_turns(Turns::Hold);
    let id = agent.tell(&thread, "work");
    let waiting = agent.start("thread_wait", json!({ "ids": [id], "wait_ms": 2000 }));
    agent.progress(waiting);

    let moved = Fault::Rewrite(|thread| thread["projectId"] = json!("proj_elsewhere"));
    cloud.cloudroom.inject_always(Route::GetThread, moved);
    cloud.cloudroom.inject_always(Route::GetProject, Fault::FailBefore(500, "internal"));
    thread.complete("not for this agent");
    let result = &agent.finish(waiting).ok()["results"][0];
    assert_eq!((&result["stale"], &result["answer"]), (&json!(true), &Value::Null));
    assert_eq!(agent.look(&id)["answer"], Value::Null, "nor does the journal give it");
}

#[test]
fn a_cursor_overtaken_by_a_rewind_is_told_once() {
    for is_seen_live in [true, false] {
        Cloud::each(|cloud| {
            let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
            let before = thread.last_seq();
            let edited = thread.send("to be edited");
            let cursor = agent.get(&thread, 0)["next_after_seq"].as_u64().unwrap();
            if !is_seen_live {
                cloud.world.roomd(&["shutdown"]).ok();
            }
            thread.rewind(&edited, "the edit").unwrap();
            thread.send("so that the old cursor names a row again");

            let mut other = cloud.agent();
            eventually("the rewind is read", || {
                other.get(&thread, before)["next_after_seq"] == thread.last_seq()
            });
            assert_eq!(other.get(&thread, before)["history_rewritten"], false);
            let page = agent.get(&thread, cursor);
            assert_eq!(page["history_rewritten"], true);
            assert_eq!(
                rows(page["events"].as_array().unwrap()),
                rows(&thread.events())[..]
                    .iter()
                    .filter(|(seq, _)| seq.as_u64() > Some(before))
                    .cloned()
                    .collect::<Vec<_>>()
            );
            assert_eq!(agent.get(&thread, cursor)["history_rewritten"], false);
        });
    }
}

#[test]
fn pruned_deltas_are_not_taken_for_a_rewind() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    let id = agent.tell(&thread, "stream");
    (0..5).for_each(|_| thread.stream("word "));
    eventually("the deltas are read", || {
        agent.get(&thread, 0)["next_after_seq"] == thread.last_seq()
    });
    let cursor = thread.last_seq();
    thread.complete("the whole text");

    assert_eq!(agent.wait(&id)["answer"]["text"], "the whole text");
    let page = agent.get(&thread, cursor);
    assert_eq!(
        (&page["history_rewritten"], &page["next_after_seq"]),
        (&json!(false), &json!(thread.last_seq()))
    );
}

#[test]
fn with_cloudroom_down_reads_are_marked_stale_and_keep_the_allowlist() {
    Cloud::each(|cloud| {
        let thread = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project("acme/w"));
        let mut agent = cloud.agent_allowing("acme/w");
        let live = agent.get(&thread, 0);
        assert_eq!(live["stale"], false);
        cloud.world.roomd(&["shutdown"]).ok();
        cloud.cloudroom.down();

        let stale = agent.get(&thread, 0);
        assert!(stale["stale"] == true && stale["as_of"].as_i64() >= live["as_of"].as_i64());
        assert_eq!(
            (&stale["events"], &stale["latest_available_output"]),
            (&live["events"], &live["latest_available_output"])
        );
        let listed = agent.call("thread_list", json!({ "query": "around" })).ok();
        assert_eq!(
            (&listed["stale"], &listed["threads"][0]["thread_id"]),
            (&json!(true), &json!(thread.id))
        );

        let mut other = cloud.agent();
        assert_eq!(
            other.call("thread_get", json!({ "thread_id": thread.id })).error()["code"],
            "repository_not_allowed"
        );
        assert_eq!(other.call("thread_list", json!({})).ok()["threads"], json!([]));
        assert_eq!(
            other.call("thread_get", json!({ "thread_id": "thr_unseen" })).error()["code"],
            "cloudroom_unreachable"
        );
    });
}

#[test]
fn a_deleted_thread_is_forgotten() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    cached(&cloud, &mut agent, |agent| agent.get(&thread, 0));
    thread.delete();
    let get = json!({ "thread_id": thread.id });
    eventually("it is gone", || agent.call("thread_get", get.clone()).is_error());
    eventually("it is no longer watched", || cloud.cloudroom.watcher_count(&thread.id) == 0);

    cloud.cloudroom.down();
    assert_eq!(agent.call("thread_get", get).error()["code"], "cloudroom_unreachable");
    let cache = rusqlite::Connection::open(cloud.world.paths().cache()).unwrap();
    let left = "SELECT (SELECT count(*) FROM threads) + (SELECT count(*) FROM events) + (SELECT count(*) FROM search)";
    assert_eq!(cache.query_row(left, [], |row| row.get::<_, i64>(0)).unwrap(), 0);
}

#[test]
fn a_first_read_of_a_long_thread_does_not_wait_for_its_history() {
    let cloud = Cloud::new();
    let turns = 3000 / SEEDED_EVENTS_PER_TURN;
    let thread = cloud.cloudroom.thread(&cloud.cloudroom.seed_threads(PERSONAL, 1, turns)[0]);
    // Whatever asks for a sixth page waits until the end of this block.
    (0..5).for_each(|_| cloud.cloudroom.inject(Route::Events, Fault::Pass));
    let gate = cloud.cloudroom.hold_request(Route::Events);
    let mut agent = cloud.agent();
    assert_eq!(agent.look(&thread.id)["answer"]["text"], seeded_answer(&thread.id, turns - 1));
    gate.wait_for_request();
    assert_eq!(agent.get(&thread, 0)["events"][0]["seq"], 1);
    gate.release();

    cached(&cloud, &mut agent, |agent| agent.get(&thread, 0));
    assert_eq!(agent.all_events(&thread), rows(&thread.events()));
}

#[test]
fn unknown_events_notices_and_cursors_pass_through() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let cursor = cached(&cloud, &mut agent, |agent| agent.get(&thread, 0))["next_after_seq"]
        .as_u64()
        .unwrap();
    cloud.cloudroom.broadcast(&json!({ "type": "plugin-signal", "id": 7, "changes": "none" }));
    cloud
        .cloudroom
        .broadcast(&json!({ "type": "changed", "entity": "weather", "changes": ["rain"] }));
    thread.emit("future/kind", json!({ "x": [1] }));

    let page = eventually_some("the event is read", || {
        Some(agent.get(&thread, cursor)).filter(|page| page["events"] != json!([]))
    });
    assert_eq!(
        (&page["events"][0]["type"], &page["events"][0]["data"]),
        (&json!("future/kind"), &json!({ "x": [1] }))
    );
    assert_eq!(cloud.cloudroom.count(Route::Socket), 0, "the socket was opened again");
    assert_eq!(agent.get(&thread, 1 << 52)["next_after_seq"], 1u64 << 52);
}

#[test]
fn events_too_large_for_one_page_are_still_read() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (held_thread(cloud), cloud.agent());
        thread.send("print");
        agent.get(&thread, 0);
        (0..3).for_each(|_| thread.call_tool("cat", json!({}), &"x".repeat(5 << 20)));
        thread.complete("printed");
        assert_eq!(agent.sees(&thread.id, "completed")["answer"]["text"], "printed");
    });
}

#[test]
fn rewound_events_are_not_served_from_a_cache_that_could_not_drop_them() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let (before, edited) = (thread.last_seq(), thread.send("to be edited"));
    cached(&cloud, &mut agent, |agent| agent.get(&thread, 0));
    let cache = rusqlite::Connection::open(cloud.world.paths().cache()).unwrap();
    let refuse =
        "CREATE TRIGGER full BEFORE UPDATE ON threads BEGIN SELECT raise(FAIL, 'full'); END";
    cache.execute_batch(refuse).unwrap();
    thread.rewind(&edited, "the edit").unwrap();

    eventually("the edit is read", || {
        agent.look(&thread.id)["answer"]["text"] == answer_to("the edit")
    });
    let read = json!({ "thread_id": thread.id, "after_seq": before, "event_limit": 1 });
    let page = cloud.agent().call("thread_get", read).ok();
    let events = thread.events();
    let first = events.iter().find(|event| event["seq"].as_u64() > Some(before)).unwrap();
    assert_eq!(page["events"][0]["id"], first["id"]);
}

#[test]
fn one_agents_broken_room_cli_fails_no_other_agents_read() {
    let cloud = Cloud::new();
    cloud.cloudroom.inject_always(Route::Socket, Fault::DropRequest);
    let (thread, mut by_http) = (held_thread(&cloud), cloud.agent());
    let broken = cloud.world.launch().env("CLOUDROOM_CLI_PATH", "/usr/bin/false");
    let mut by_cli = broken.env("ROOMD_TRANSPORT", "cli").start();
    by_http.get(&thread, 0);

    // Both queue behind a first read, the broken one ahead.
    let gate = cloud.cloudroom.hold_reply(Route::GetThread);
    let start = |agent: &mut Agent| {
        let call = agent.start("thread_get", json!({ "thread_id": thread.id }));
        agent.tools();
        call
    };
    start(&mut by_http);
    gate.wait_for_request();
    let (failing, sound) = (start(&mut by_cli), start(&mut by_http));
    gate.release();
    let stale = by_cli.finish(failing).ok();
    assert!(stale["stale_reason"].as_str().unwrap().contains("room-cli"), "{stale}");
    assert_eq!(by_http.finish(sound).ok()["stale"], false);
}

#[test]
#[ignore = "takes over two minutes"]
fn a_thread_that_nobody_asks_about_is_let_go_without_ever_being_polled() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    cached(&cloud, &mut agent, |agent| agent.get(&thread, 0));
    let (began, is_closed) = (Instant::now(), || cloud.cloudroom.socket_count() == 0);
    assert!(!is_closed());
    // That takes longer than the harness waits at a time.
    eventually("half of the time is over", || is_closed() || began.elapsed() > DEADLINE * 9 / 10);
    eventually("the socket is closed", is_closed);
    assert_eq!(cloud.cloudroom.count_all(), 0);
}

#[test]
fn a_request_that_cloudroom_never_saved_is_not_looked_up_for_ever() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    thread.switch_to(Execution { provider: "codex".into(), ..thread.execution() });
    let compact = agent.tell(&thread, "/compact");
    thread.finish();
    assert_eq!(agent.wait(&compact)["state"], "unknown");
    assert!(cloud.cloudroom.count(Route::Delivery) > 0);

    cloud.cloudroom.forget_requests();
    thread.send("More");
    thread.complete("Done.");
    eventually("the next turn is read", || {
        agent.call("thread_get", json!({ "thread_id": thread.id, "event_limit": 100 })).ok()["next_after_seq"]
            == thread.last_seq()
    });
    assert_eq!(agent.wait(&compact)["state"], "unknown");
    assert_eq!(cloud.cloudroom.count(Route::Delivery), 0);
}
