//! `ls` and `show`.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader};
use std::time::SystemTime;

use roomd_tests::cloudroom::{PERSONAL, Route, Variant};
use roomd_tests::{Cloud, Transport, eventually, programs};
use serde_json::Value;

use crate::{assert_in_order, json, running, text, titled};

fn ids(listed: &Value) -> Vec<String> {
    listed["threads"].as_array().unwrap().iter().map(|row| text(&row["thread_id"])).collect()
}

#[test]
fn ls_puts_what_needs_the_person_first_and_filters() {
    let cloud = Cloud::new();
    let (asking, _) = running(&cloud, "Deploy");
    asking.ask("approval");
    let (busy, _) = running(&cloud, "Build");
    let done = titled(&cloud, "결제 오류 수정");
    let in_repo = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project("acme/shop"));

    let shown = cloud.world.roomd(&["ls"]).ok();
    assert_in_order(
        &shown,
        &[&asking.id, "needs_input", &busy.id, "running", &done.id, "completed"],
    );
    assert_eq!(ids(&json(&cloud.world, &["ls", "오류"])), [done.id]);
    assert_eq!(ids(&json(&cloud.world, &["ls", "--state", "needs_input"])), [asking.id]);
    assert_eq!(ids(&json(&cloud.world, &["ls", "--repo", "acme/shop"])), [in_repo.id]);
}

#[test]
fn ls_takes_a_time_and_tells_a_state_from_a_word() {
    let cloud = Cloud::new();
    let thread = titled(&cloud, "Fresh");
    for since in ["yesterday", "1h", "2001-02-03"] {
        assert_eq!(ids(&json(&cloud.world, &["ls", "--since", since])), [&*thread.id]);
    }
    assert!(ids(&json(&cloud.world, &["ls", "--since", "2999-01-01"])).is_empty());
    assert!(cloud.world.roomd(&["ls", "--since", "soon"]).failed().contains("today"));
    assert!(cloud.world.roomd(&["ls", "failed"]).stderr.contains("--state failed"));
}

#[test]
fn ls_joins_as_many_pages_as_are_asked_for() {
    let cloud = Cloud::new();
    let all: HashSet<String> = cloud.cloudroom.seed_threads(PERSONAL, 130, 1).into_iter().collect();
    assert!(cloud.world.roomd(&["ls"]).ok().contains("There are more"));
    assert_eq!(ids(&json(&cloud.world, &["ls", "-n", "110"])).len(), 110);

    let listed = ids(&json(&cloud.world, &["ls", "--all"]));
    assert_eq!(listed.len(), all.len());
    assert_eq!(HashSet::from_iter(listed), all);
}

#[test]
fn pages_make_one_table_in_which_a_pipe_loses_no_cell() {
    let cloud = Cloud::new();
    let repo = "acme/a-repository-with-a-long-name";
    let oldest = cloud.cloudroom.seed_threads(&cloud.cloudroom.add_project(repo), 1, 1);
    let seeded_at = SystemTime::now();
    eventually("a millisecond has passed", || seeded_at.elapsed().unwrap().as_millis() > 0);
    cloud.cloudroom.seed_threads(PERSONAL, 110, 1);
    let listed = ids(&json(&cloud.world, &["ls", "--all"]));
    assert!(listed[100..].contains(&oldest[0]));

    let shown = cloud.world.roomd(&["ls", "--all"]).ok();
    let first_words = Vec::from_iter(shown.lines().filter_map(|line| line.split(' ').next()));
    assert_eq!(first_words[0], "ID", "{shown}");
    assert_eq!(first_words[1..], listed);
    assert!(shown.contains(repo), "{shown}");
    let quiet = cloud.world.roomd(&["ls", "--all", "-q"]).ok();
    assert_eq!(Vec::from_iter(quiet.lines()), listed);
    let cut_short = cloud.world.roomd(&["ls", "-n", "105"]).ok();
    assert_eq!(cut_short.lines().filter(|line| line.starts_with("thr_")).count(), 105);
    assert!(cut_short.lines().last().unwrap().starts_with("There are more"), "{cut_short}");
}

#[test]
fn ls_all_prints_each_page_as_it_is_read_and_stops_when_its_reader_leaves() {
    let cloud = Cloud::new();
    let threads = cloud.cloudroom.seed_threads(PERSONAL, 1000, 1);
    let (reader, writer) = io::pipe().unwrap();
    let mut roomd = cloud.world.command(programs::roomd());
    let running = cloud.world.spawn(roomd.args(["ls", "--all"]).stdout(writer));
    drop(roomd);
    let first_row = BufReader::new(reader).lines().nth(1).unwrap().unwrap();
    assert!(first_row.starts_with("thr_"), "{first_row}");
    assert!(running.exit_status().success());
    assert!(cloud.cloudroom.count(Route::Events) < threads.len());
}

#[test]
fn ls_all_reads_the_list_once_even_without_change_notices() {
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    cloud.cloudroom.seed_threads(PERSONAL, 101, 1);
    // Reading their events is far quicker over HTTP.
    cloud.world.set("ROOMD_TRANSPORT", "http");
    json(&cloud.world, &["ls", "--all"]);
    cloud.world.terminate_daemon();
    cloud.world.set("ROOMD_TRANSPORT", "cli");

    let lists_read = |arguments: &[&str], rows: usize| {
        let before = cloud.cloudroom.count(Route::ListThreads);
        assert_eq!(ids(&json(&cloud.world, arguments)).len(), rows);
        cloud.cloudroom.count(Route::ListThreads) - before
    };
    let for_one_page = lists_read(&["ls"], 20);
    assert!(for_one_page > 0);
    assert_eq!(lists_read(&["ls", "--all"], 101), for_one_page);
}

#[test]
fn several_states_make_one_list_in_the_usual_order() {
    let cloud = Cloud::new();
    let (failed, _) = running(&cloud, "Try it");
    failed.fail("Out of memory");
    let (asking, _) = running(&cloud, "Deploy");
    asking.ask("approval");
    titled(&cloud, "Done");

    let both = ["ls", "--state", "failed,needs_input"];
    assert_eq!(ids(&json(&cloud.world, &both)), [asking.id.clone(), failed.id]);
    let first = json(&cloud.world, &[&both[..], &["-n", "1"]].concat());
    assert_eq!(ids(&first), [asking.id]);
    assert!(!text(&first["next_cursor"]).is_empty());
}

#[test]
fn a_card_has_each_messages_own_ending() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "Try it");
    thread.fail("Out of memory");
    let told = json(&cloud.world, &["tell", &thread.id, "Try again"]);
    thread.complete("It works now");

    let shown = cloud.world.roomd(&["show", &thread.id]).ok();
    let parts =
        ["State", "completed", "failed", "Try it", "completed", "Try again", "│ It works now"];
    assert_in_order(&shown, &parts);
    assert_eq!(json(&cloud.world, &["show", &thread.id])["request_id"], told["request_id"]);
}

#[test]
fn with_cloudroom_down_the_cache_is_shown_and_called_that() {
    let cloud = Cloud::new();
    let thread = titled(&cloud, "Kept");
    cloud.world.roomd(&["ls"]).ok();
    cloud.cloudroom.down();
    cloud.world.terminate_daemon();
    for command in [&["ls"][..], &["show", &thread.id[4..9]], &["logs", &thread.id]] {
        let shown = cloud.world.roomd(command).ok();
        assert!(shown.contains("Cloudroom is not answering"), "{shown}");
        assert!(shown.contains("Kept") || shown.contains("Done: Look around"), "{shown}");
    }
}
