use roomd_tests::cloudroom::{Fault, Route};
use roomd_tests::{Cloud, new_request_id};

use crate::{assert_in_order, error, json, running, text, titled};

#[test]
fn the_journal_shows_each_proved_ending() {
    let cloud = Cloud::new();
    let (thread, first) = running(&cloud, "Try it");
    thread.fail("Out of memory");
    cloud.world.roomd(&["wait", &first]).failed();
    let second = text(&json(&cloud.world, &["tell", &thread.id, "Again"])["request_id"]);

    let shown = cloud.world.roomd(&["requests"]).ok();
    assert_in_order(
        &shown,
        &[&second[..8], "thread_tell", "not proved", &first[..8], "thread_spawn", "failed"],
    );
    let card = cloud.world.roomd(&["requests", &first[..8]]).ok();
    assert_in_order(&card, &[&first, &thread.id, "done", "failed", "Out of memory", "│ Try it"]);
}

#[test]
fn what_stays_unknown_is_shown_with_its_reason_on_every_page() {
    let cloud = Cloud::new();
    let (thread, lost) = (titled(&cloud, "Notes"), new_request_id());
    cloud.cloudroom.inject_always(Route::Send, Fault::DropReply);
    cloud.cloudroom.inject_always(Route::Delivery, Fault::DropRequest);
    cloud.cloudroom.inject_always(Route::Events, Fault::DropRequest);
    let doubt = error(&cloud.world, &["tell", &thread.id, "Hello?", "--request-id", &lost]);
    assert_eq!(doubt["outcome_unknown"], true);
    cloud.cloudroom.clear_faults();
    cloud.world.roomd(&["spawn", "Later"]).ok();

    let shown = cloud.world.roomd(&["requests", "-n", "1"]).ok();
    assert_in_order(
        &shown,
        &["thread_spawn", "may not have taken effect", &lost[..8], &text(&doubt["code"])],
    );

    cloud.world.roomd(&["tell", &thread.id, "Hello?", "--request-id", &lost]).ok();
    assert_eq!(json(&cloud.world, &["requests"])["unknown"], serde_json::json!([]));
    assert_eq!(cloud.cloudroom.times_ran("Hello?"), 1);
}

#[test]
fn the_journal_is_paged_and_filtered() {
    let cloud = Cloud::new();
    let spawned = ["A", "B"].map(|prompt| json(&cloud.world, &["spawn", prompt]));
    let newest = json(&cloud.world, &["requests", "-n", "1"]);
    let oldest = json(
        &cloud.world,
        &["requests", "-n", "1", "--cursor", &newest["next_cursor"].to_string()],
    );
    assert_eq!(oldest["requests"][0]["request_id"], spawned[0]["request_id"]);
    assert!(oldest["next_cursor"].is_null());

    let of_one = json(&cloud.world, &["requests", "--thread", &text(&spawned[0]["thread_id"])]);
    assert_eq!(of_one["requests"].as_array().unwrap().len(), 1);
    assert_eq!(cloud.world.roomd(&["requests", "--stage", "failed"]).ok(), "No requests found.\n");
}
