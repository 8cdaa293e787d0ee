//! A journal that is too large to be checked or scanned while a caller waits.

use std::fs;
use std::os::unix::fs::FileExt;

use crate::*;

const ROWS: i64 = 5000;
const TEXT_BYTES: i64 = 2000;

/// A world whose daemon has gone, and whose journal holds many requests with their prompts. Every
/// 700th has an unknown outcome.
fn with_large_journal() -> (Cloud, CloudThread) {
    let cloud = Cloud::new();
    let thread = idle_thread(&cloud);
    let told = cloud.agent().call(TELL, tell(&thread, "Before")).ok();
    await_ending(&cloud.world, &told);
    cloud.world.terminate_daemon();
    let fill = format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < {ROWS})
         INSERT INTO requests
             (seq, id, server, tool, fingerprint, client, directory, place, stage, created_at, updated_at)
         SELECT n, printf('%08d-0000-4000-8000-000000000000', n), 'elsewhere', 'other', n, 'test', '/',
             1, iif(n % 700 = 0, 'unknown', 'done'), 0, 0 FROM numbers;
         INSERT INTO texts SELECT seq, 'arguments', unixepoch() * 1000, hex(zeroblob({TEXT_BYTES} / 2))
         FROM requests WHERE seq > 1"
    );
    journal(&cloud.world).execute_batch(&fill).unwrap();
    (cloud, thread)
}

#[test]
fn damage_that_no_write_touches_is_found_and_the_file_is_left_as_it_is() {
    let (cloud, thread) = with_large_journal();
    let path = cloud.world.paths().journal();
    let file = fs::File::options().write(true).open(&path).unwrap();
    let middle_page = file.metadata().unwrap().len() / 2 / 4096;
    file.write_all_at(&[0xa5; 4096], middle_page * 4096).unwrap();
    let before = fs::read(&path).unwrap();

    let mut agent = cloud.agent();
    let error = eventually_some("writes are refused", || {
        let result = agent.call(TELL, tell(&thread, "More"));
        if result.is_error() { Some(result.error()) } else { None }
    });
    assert!(error["message"].as_str().unwrap().contains("is corrupt"), "{error:#}");
    drop(agent);
    cloud.world.terminate_daemon();
    assert!(fs::read(&path).unwrap() == before, "the journal was changed");
}

#[test]
fn expired_text_gives_its_space_back() {
    let (cloud, thread) = with_large_journal();
    let size = || fs::metadata(cloud.world.paths().journal()).unwrap().len();
    let before = size();
    age_journal(&cloud.world, 31 * 24 * 60);

    let mut agent = cloud.agent();
    eventually("the file shrinks", || size() < before / 4);
    agent.call(TELL, tell(&thread, "More")).ok();
    let count = "SELECT count(*) FROM requests";
    assert_eq!(journal(&cloud.world).query_row(count, [], |row| row.get(0)), Ok(ROWS + 1));
}

#[test]
fn space_that_an_earlier_daemon_freed_is_given_back() {
    let (cloud, _) = with_large_journal();
    let size = || fs::metadata(cloud.world.paths().journal()).unwrap().len();
    let before = size();
    journal(&cloud.world).execute("DELETE FROM texts", []).unwrap();

    let _agent = cloud.agent();
    eventually("the file shrinks", || size() < before / 4);
}

#[test]
fn interrupted_requests_are_closed_throughout_the_journal() {
    let (cloud, _) = with_large_journal();
    let db = journal(&cloud.world);
    db.execute("UPDATE requests SET stage = 'preparing' WHERE seq % 1001 = 0", []).unwrap();

    let _agent = cloud.agent();
    let count = "SELECT count(*) FROM requests WHERE stage = 'failed'";
    eventually("they have failed", || db.query_row(count, [], |row| row.get(0)) == Ok(ROWS / 1001));
}

#[test]
fn a_list_by_stage_finds_entries_throughout_the_journal() {
    let (cloud, _) = with_large_journal();
    let listed = cloud.world.roomd(&["requests", "--stage", "unknown", "--json"]).ok();
    let listed: Value = serde_json::from_str(&listed).unwrap();
    let numbers: Vec<i64> = (listed["requests"].as_array().unwrap().iter())
        .map(|entry| entry["request_id"].as_str().unwrap()[..8].parse().unwrap())
        .collect();
    assert_eq!(numbers, [4900, 4200, 3500, 2800, 2100, 1400, 700]);
}
