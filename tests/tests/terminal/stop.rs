//! `stop` with several ids, or a group.

use roomd_tests::cloudroom::Turns;
use roomd_tests::{Cloud, eventually};
use serde_json::json;

use crate::{assert_in_order, error, running, text};

#[test]
fn several_threads_are_shown_and_stopped_after_a_yes() {
    let cloud = Cloud::new();
    let ((first, _), (second, request)) = (running(&cloud, "First"), running(&cloud, "Second"));
    let stop = ["stop", &first.id, &request];
    assert!(cloud.world.roomd(&stop).failed().contains("Add --yes"));
    assert_eq!(error(&cloud.world, &["stop", "--yes", &first.id, "nothing"])["code"], "unknown_id");
    assert!(cloud.cloudroom.stops().is_empty());

    let mut terminal = cloud.world.roomd_on_terminal(&stop);
    assert_in_order(&terminal.answer("y"), &[&first.id, "running", &second.id, "running"]);
    terminal.ok();
    assert_eq!(cloud.cloudroom.stops().len(), 2);
}

#[test]
fn a_thread_that_cannot_be_stopped_does_not_keep_the_others_running() {
    let cloud = Cloud::new();
    let ((gone, _), (busy, _)) = (running(&cloud, "Gone"), running(&cloud, "Busy"));
    gone.archive();
    assert!(cloud.world.roomd(&["stop", "-y", &gone.id, &busy.id]).failed().contains("archived"));
    assert_eq!(busy.running_turn(), None);
}

#[test]
fn a_group_is_stopped_whole() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    let jobs = json!([
        {"name": "write", "prompt": "Write"},
        {"name": "review", "prompt": "Review", "after": ["write"]},
    ]);
    let group = text(&cloud.agent().call("thread_batch", json!({"jobs": jobs})).ok()["group"]);
    eventually("the first job starts", || cloud.cloudroom.threads().len() == 1);

    let mut terminal = cloud.world.roomd_on_terminal(&["stop", &group]);
    assert_in_order(&terminal.answer("y"), &["write", "review"]);
    terminal.ok();
    let waited = cloud.world.roomd(&["wait", &group]);
    assert_eq!(waited.status.code(), Some(3), "{waited:#?}");
    assert_eq!((cloud.cloudroom.stops().len(), cloud.cloudroom.threads().len()), (1, 1));
}
