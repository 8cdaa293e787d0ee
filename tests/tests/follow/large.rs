//! A turn that is larger than the cache, a huge answer, and a long queue.

use std::time::Instant;

use roomd_tests::Cloud;
use roomd_tests::cloudroom::{CloudThread, Route};
use serde_json::json;

use crate::support::{Follows, held_thread, rows, running_job, text};

/// Of 100 events each.
const PAGES: usize = 12;

/// Each read also looks for news after the last page.
const OTHER_REQUESTS: usize = 10;

fn with_small_cache() -> Cloud {
    let cloud = Cloud::new();
    cloud.world.write(".config/roomd/env", "ROOMD_CACHE_MIB=4\n");
    cloud
}

/// Ends the running turn after 6 MB of output.
fn finish_huge_turn(thread: &CloudThread) {
    let output = "x".repeat(10_000);
    (0..PAGES * 50).for_each(|_| thread.call_tool("cat", json!({}), &output));
    thread.complete("All printed.");
}

fn cached_bytes(cloud: &Cloud) -> i64 {
    let cache = rusqlite::Connection::open(cloud.world.paths().cache()).unwrap();
    let used = "SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    cache.query_row(used, [], |row| row.get(0)).unwrap()
}

#[test]
fn a_turn_larger_than_the_cache_completes_and_each_page_is_read_once() {
    for is_read_forwards in [true, false] {
        let cloud = with_small_cache();
        let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
        thread.send("Count the aardvarks");
        if is_read_forwards {
            agent.sees(&thread.id, "running");
            cloud.world.terminate_daemon();
        }
        finish_huge_turn(&thread);

        cloud.cloudroom.forget_requests();
        assert_eq!(agent.wait(&thread.id)["answer"]["text"], "All printed.");
        let requests = cloud.cloudroom.count(Route::Events);
        assert!((PAGES..=PAGES + OTHER_REQUESTS).contains(&requests), "{requests}");
        let found = agent.call("thread_list", json!({ "query": "aardvarks" })).ok();
        assert_eq!(found["threads"][0]["state"], "completed");
        assert!(cached_bytes(&cloud) <= 4 << 20);

        cloud.world.terminate_daemon();
        cloud.cloudroom.forget_requests();
        assert_eq!(agent.look(&thread.id)["state"], "completed");
        let requests = cloud.cloudroom.count(Route::Events);
        assert!(requests < PAGES / 2, "the next daemon made {requests}");
    }
}

#[test]
fn dropped_events_come_from_cloudroom_and_the_others_outlast_an_outage() {
    let cloud = with_small_cache();
    let mut agent = cloud.agent();
    let (other, other_job) = running_job(&cloud, &mut agent);
    let (thread, job) = running_job(&cloud, &mut agent);
    finish_huge_turn(&thread);
    other.complete("Small.");
    assert_eq!(agent.wait(&job)["answer"]["text"], "All printed.");
    assert_eq!(agent.wait(&other_job)["answer"]["text"], "Small.");
    assert_eq!(agent.all_events(&thread), rows(&thread.events()));

    cloud.world.terminate_daemon();
    cloud.cloudroom.down();
    let page = agent.get(&thread, 0);
    assert_eq!(page["stale"], true);
    assert!(page["events"][0]["seq"].as_u64() > Some(100), "{}", page["events"][0]);
}

#[test]
fn a_bad_cache_limit_is_refused_by_name() {
    let cloud = Cloud::new();
    cloud.world.write(".config/roomd/env", "ROOMD_CACHE_MIB=1\n");
    assert!(cloud.world.roomd(&["ls"]).failed().contains("ROOMD_CACHE_MIB"));
}

#[test]
fn huge_events_come_whole_and_a_few_at_a_time() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let (thread, job) = running_job(&cloud, &mut agent);
    let answer = format!("<{}>", "x".repeat(2_200_000));
    thread.say(&answer);
    thread.complete(&answer);
    assert_eq!(cloud.world.roomd(&["wait", &job]).ok().trim_end(), answer);

    let first_page = agent.get(&thread, 0);
    assert_eq!(first_page["possibly_more_events"], true);
    assert!(first_page["next_after_seq"].as_u64() < Some(thread.last_seq()));
    assert_eq!(agent.all_events(&thread), rows(&thread.events()));

    let log = agent.call("thread_log", json!({ "id": thread.id, "tail": 2 })).ok();
    let shown = text(&log["entries"][0]["text"]);
    let (start, rest) = shown.split_once("\n[… ").unwrap();
    let (cut, end) = (rest.split(' ').next().unwrap(), rest.split_once("…]\n").unwrap().1);
    assert_eq!(start.len() + cut.parse::<usize>().unwrap() + end.len(), answer.len());
}

#[test]
fn a_long_queue_is_not_read_again_for_each_tell() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let thread = held_thread(&cloud);
    (0..1000).for_each(|_| drop(thread.send("From the app")));
    agent.sees(&thread.id, "queued");

    cloud.cloudroom.forget_requests();
    let began = Instant::now();
    let jobs = Vec::from_iter((0..60).map(|number| agent.tell(&thread, &format!("Job {number}"))));
    let requests = cloud.cloudroom.count(Route::ListQueue) as u128;
    // With this queue a read may begin every 250 ms, and each takes up to three looks.
    let allowed = 3 * (began.elapsed().as_millis() / 250 + 2);
    assert!(requests <= allowed, "{requests} requests, of {allowed}");
    assert_eq!(agent.look(&jobs[59])["state"], "queued");
}
