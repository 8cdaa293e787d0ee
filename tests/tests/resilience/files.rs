//! The stores' files: on a full disk, after a shutdown, and when someone deletes or replaces them.

use std::fs;
use std::path::Path;

use roomd_tests::Transport;
use roomd_tests::cloudroom::{PERSONAL, Route, Variant};
use roomd_tests::process::Spawned;

use crate::*;

const TEXT: &str = "Add a test";

#[test]
fn reads_go_on_when_no_file_can_grow() {
    for transport in [Transport::Http, Transport::Cli] {
        let cloud = &Cloud::with(transport, Variant::Newer);
        // The simulated `room-cli` is under the daemon's limit too.
        cloud.world.unset("SIM_CLI_LOG");
        let before = idle_thread(cloud);
        let told = cloud.agent().call(TELL, tell(&before, TEXT)).ok();
        cloud.world.roomd(&["wait", &before.id]).ok();
        cloud.world.terminate_daemon();
        let running = busy_thread(cloud);
        running.set_title("Still at it");
        let _daemon = serve_with_file_limit(&cloud.world, 1);

        let shown = cloud.world.roomd(&["ls"]).ok();
        assert!(shown.contains(&before.id) && shown.contains(&running.id), "{shown}");
        assert!(cloud.world.roomd(&["statusline"]).ok().contains("Still at it: running"));
        assert!(cloud.world.roomd(&["show", &running.id[4..11]]).ok().contains("Still at it"));
        let request = told["request_id"].as_str().unwrap();
        assert!(cloud.world.roomd(&["requests", &request[..8]]).ok().contains(TEXT));

        running.complete("The needle is found");
        let mut agent = cloud.agent();
        assert!(agent.call(WAIT, json!({ "ids": [running.id] })).text().contains("needle"));
        assert!(cloud.world.roomd(&["ls", "needle"]).ok().contains(&running.id));
        let refusal = failure(&mut agent, TELL, &tell(&before, "More"));
        assert_eq!(refusal, ("storage_unavailable".into(), false));
    }
}

#[test]
fn list_is_whole_when_the_disk_fills_while_it_is_cached() {
    let cloud = Cloud::new();
    let all = cloud.cloudroom.seed_threads(PERSONAL, 120, 1);
    let _daemon = serve_with_file_limit(&cloud.world, 1024);

    let listed = cloud.world.roomd(&["ls", "--state", "completed", "--all", "--json"]).json();
    assert_eq!(listed["threads"].as_array().unwrap().len(), all.len());
}

#[test]
fn search_finds_a_followed_thread_after_a_cache_write_has_failed() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (idle_thread(cloud), cloud.agent());
        thread.send("Find the needle");
        agent.call(WAIT, json!({ "ids": [thread.id] })).ok();
        let refuse =
            "CREATE TRIGGER full BEFORE INSERT ON threads BEGIN SELECT raise(FAIL, 'full'); END";
        Connection::open(cloud.world.paths().cache()).unwrap().execute_batch(refuse).unwrap();
        let other = idle_thread(cloud);

        assert!(agent.call("thread_list", json!({})).text().contains(&other.id));
        let found = agent.call("thread_list", json!({ "query": "needle" })).ok();
        assert_eq!(found["threads"][0]["thread_id"], *thread.id, "{found:#}");
    });
}

#[test]
fn clean_shutdown_leaves_the_whole_journal_in_one_file() {
    let cloud = Cloud::new();
    for round in 1..=4 {
        let (thread, mut agent) = (busy_thread(&cloud), cloud.agent());
        let told = agent.call(TELL, tell(&thread, TEXT)).ok();
        // Their reads of the journal go on while the daemon ends.
        for _ in 0..20 {
            agent.start(WAIT, json!({ "ids": [told["request_id"]], "wait_ms": 0 }));
        }
        agent.kill();
        match round % 2 {
            0 => cloud.world.terminate_daemon(),
            _ => {
                let daemon = cloud.world.daemon().unwrap();
                cloud.world.roomd(&["shutdown"]).ok();
                daemon.await_exit();
            }
        }

        assert!(!cloud.world.state().join("journal.db-wal").exists(), "round {round}");
        assert_eq!(requests_in_copy(&cloud.world, &cloud.world.paths().journal()), round);
    }
}

#[test]
fn clean_shutdown_folds_in_the_log_while_another_program_has_the_journal_open() {
    let cloud = Cloud::new();
    cloud.agent().call(TELL, tell(&idle_thread(&cloud), TEXT)).ok();
    let other = journal(&cloud.world);
    other.execute_batch("SELECT count(*) FROM requests").unwrap();
    cloud.world.terminate_daemon();
    assert_eq!(requests_in_copy(&cloud.world, &cloud.world.paths().journal()), 1);
}

#[test]
fn nothing_is_sent_once_the_journal_is_deleted_or_replaced() {
    for is_replaced in [false, true] {
        let cloud = Cloud::new();
        let (thread, path) = (idle_thread(&cloud), cloud.world.paths().journal());
        let backup = cloud.world.home().join("backup.db");
        cloud.agent().call(TELL, tell(&thread, "First")).ok();
        cloud.world.terminate_daemon();
        fs::copy(&path, &backup).unwrap();
        let mut agent = cloud.agent();
        agent.call(TELL, tell(&thread, "Second")).ok();

        if is_replaced { fs::rename(&backup, &path) } else { fs::remove_file(&path) }.unwrap();
        let call = tell(&thread, TEXT);
        let error = agent.call(TELL, call.clone()).error();
        assert_eq!(error["code"], "storage_unavailable");
        assert!(error["message"].as_str().unwrap().contains("deleted or replaced"), "{error:#}");
        assert_eq!(cloud.cloudroom.count(Route::Send), 2);
        agent.call(GET, json!({ "thread_id": thread.id })).ok();

        assert!(error["guidance"].as_str().unwrap().contains("`roomd shutdown`"));
        cloud.world.roomd(&["shutdown"]).ok();
        agent.call(TELL, call).ok();
        let listed = cloud.world.get("/v1/requests").json();
        assert_eq!(listed["requests"].as_array().unwrap().len(), 1 + usize::from(is_replaced));
    }
}

#[test]
fn nothing_is_lost_with_a_deleted_write_ahead_log() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    let calls = [tell(&thread, "Before"), tell(&thread, "After")];
    agent.call(TELL, calls[0].clone()).ok();
    fs::remove_file(cloud.world.state().join("journal.db-wal")).unwrap();
    agent.call(TELL, calls[1].clone()).ok();
    cloud.world.kill_daemon();

    for call in calls {
        assert_eq!(agent.call(TELL, call).ok()["replayed"], true);
    }
}

/// With the signal ignored, a write past the limit fails as one to a full disk does.
fn serve_with_file_limit(world: &World, blocks: u32) -> Spawned {
    let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec roomd serve 2>/dev/null");
    let daemon = world.spawn(world.command("sh").args(["-c", &script]));
    eventually("the daemon serves", || world.daemon_pid().is_some());
    daemon
}

/// How many requests a backup of this one file holds.
fn requests_in_copy(world: &World, journal: &Path) -> i64 {
    let copy = world.home().join(format!("{}.db", new_request_id()));
    fs::copy(journal, &copy).unwrap();
    let count = "SELECT count(*) FROM requests";
    Connection::open(copy).unwrap().query_row(count, [], |row| row.get(0)).unwrap()
}
