//! What grows with use: a journal of 100,000 requests, and a list of 20,000 threads.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use roomd_tests::cloudroom::PERSONAL;
use roomd_tests::{Cloud, programs};
use serde_json::json;

use crate::inputs::Inputs;
use crate::measure::{millis, row, sample, table, time};

const REQUESTS: u32 = 100_000;

const MIGRATIONS: [&str; 2] = [
    include_str!("../../../migrations/journal/001_requests.sql"),
    include_str!("../../../migrations/journal/002_groups.sql"),
];

const TIME_TO_SHRINK: Duration = Duration::from_secs(60);

pub fn run() {
    table(&["Measure", "Figure", "Target"]);
    recent_journal();
    expired_journal();
    list_all(5000);
    list_all(20_000);
}

fn recent_journal() {
    let cloud = Cloud::new();
    make_journal(&cloud.world.paths().journal(), 2, 0);
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let tell = json!({ "thread_id": thread.id, "prompt": "work" });
    let first = time(|| agent.call("thread_tell", tell).ok());
    row("A journal of 100,000 requests: the first write", rounded(first), "50");

    let mut random = Inputs::new().0;
    let lookup = sample(500, || {
        let start = format!("{:08x}", random.u32(1..=REQUESTS).wrapping_mul(2_654_435_761));
        let path = format!("/v1/requests?prefix={start}");
        time(|| assert_eq!(cloud.world.get(&path).json()["requests"][0]["stage"], "done"))
    });
    row("… an id by its start", lookup, "1");
}

fn expired_journal() {
    let cloud = Cloud::new();
    let path = cloud.world.paths().journal();
    make_journal(&path, 1, 31);
    let size = || fs::metadata(&path).unwrap().len() >> 20;
    let before = size();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let mut tell = || {
        time(|| agent.call("thread_tell", json!({ "thread_id": thread.id, "prompt": "work" })).ok())
    };
    row("The same from release 0.1.0, all past 30 days: the first write", rounded(tell()), "50");

    let (began, mut slowest) = (Instant::now(), Duration::ZERO);
    while size() >= before && began.elapsed() < TIME_TO_SHRINK {
        std::thread::sleep(Duration::from_millis(50));
        slowest = slowest.max(tell());
    }
    row("… the file before and after, MiB", format!("{before}, {}", size()), "smaller");
    row("… until it has shrunk", rounded(began.elapsed()), "");
    row("… the slowest write meanwhile, which waits for the rewrite", rounded(slowest), "");
}

/// Its requests cover 29 days, and the newest is `age_in_days` old. Each has 1 kB that is kept for
/// good and 1 kB of prompt. Every fourth is a stop, which never gets an ending.
fn make_journal(path: &Path, format: usize, age_in_days: u32) {
    let db = rusqlite::Connection::open(path).unwrap();
    let fill = format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {REQUESTS})
         INSERT INTO requests (seq, id, server, tool, fingerprint, client, directory, target, place, stage,
             note, result, answered, ending, created_at, updated_at)
         SELECT n, printf('%08x-0000-4000-8000-000000000000', n * 2654435761 % 4294967296),
             'http://localhost:1', iif(n % 4, 'thread_tell', 'thread_stop'), printf('%064d', n), 'test',
             '/project/' || (n % 20), 'thr_' || (n / 10), n, 'done', json_quote(hex(zeroblob(200))),
             json_quote(hex(zeroblob(300))), 1, iif(n % 4, json_object('state', 'completed'), NULL), at, at
         FROM (SELECT n, (unixepoch() - {age_in_days} * 86400 - ({REQUESTS} - n) * 25) * 1000 AS at FROM numbers);
         INSERT INTO texts SELECT seq, 'arguments', created_at, hex(zeroblob(500)) FROM requests;"
    );
    let (first, later) = (MIGRATIONS[0], MIGRATIONS[1..format].concat());
    db.execute_batch(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536; {first} {fill} {later}
         PRAGMA user_version = {format}; PRAGMA journal_mode = WAL"
    ))
    .unwrap();
    drop(db);
    File::open(path).unwrap().sync_all().unwrap();
}

fn list_all(threads: usize) {
    let cloud = Cloud::new();
    cloud.cloudroom.stop_logging_requests();
    cloud.cloudroom.seed_threads(PERSONAL, threads, 1);
    for daemon in ["no daemon and no cache", "a daemon that has listed them"] {
        let mut roomd = cloud.world.command(programs::roomd());
        let (reader, writer) = io::pipe().unwrap();
        let began = Instant::now();
        let running = cloud.world.spawn(roomd.args(["ls", "--all"]).stdout(Stdio::from(writer)));
        drop(roomd);
        let mut rows = BufReader::new(reader)
            .lines()
            .filter(|line| line.as_ref().unwrap().starts_with("thr_"));
        assert!(rows.next().is_some());
        let first = began.elapsed();
        assert_eq!(1 + rows.count(), threads);
        let each = millis(began.elapsed()) / threads as f64;
        assert!(running.exit_status().success());
        row(
            &format!("`roomd ls --all`, {threads} threads, {daemon}: the first rows"),
            rounded(first),
            "2000",
        );
        row("… the whole list, for each thread", format!("{each:.3}"), "flat");
    }
}

fn rounded(span: Duration) -> f64 {
    millis(span).round()
}
