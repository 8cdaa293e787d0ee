//! `ls` and `show`.

use std::collections::HashSet;

use roomd_tests::Cloud;
use roomd_tests::cloudroom::PERSONAL;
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
