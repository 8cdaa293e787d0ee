//! `roomd wait --all`.

use roomd_tests::cloudroom::Turns;
use roomd_tests::{Cloud, eventually_some};
use serde_json::json;

use crate::{json, running, titled};

#[test]
fn it_waits_for_what_is_under_way_whoever_started_it() {
    let cloud = Cloud::new();
    let [earlier, first, second] = ["A", "B", "C"].map(|prompt| running(&cloud, prompt));
    earlier.0.fail("An old failure");
    cloud.world.roomd(&["wait", &earlier.1]).failed();
    let from_the_app = titled(&cloud, "From the app");
    from_the_app.set_turns(Turns::Hold);
    from_the_app.send("Go");
    cloud.world.roomd(&["tell", &first.0.id, "And then"]).ok();

    let looked = cloud.world.roomd(&["wait", "--all", "--timeout", "0", "--json"]);
    assert_eq!(looked.status.code(), Some(124), "{looked:#?}");
    let looked: serde_json::Value = serde_json::from_str(&looked.stdout).unwrap();
    let threads = looked["results"].as_array().unwrap().iter().map(|job| &job["thread_id"]);
    let expected = json!([first.0.id, second.0.id, first.0.id, from_the_app.id]);
    assert_eq!(json!(Vec::from_iter(threads)), expected);

    let mut terminal = cloud.world.roomd_on_terminal(&["wait", "--all"]);
    terminal.expect("Waiting. Ctrl-C");
    second.0.fail("Out of memory");
    cloud.world.kill_daemon();
    first.0.complete("One");
    first.0.complete("Two");
    from_the_app.complete("The last answer");
    let (status, shown) = terminal.finish();
    assert_eq!(status.code(), Some(3), "{shown}");
    assert!(shown.contains("The last answer") && !shown.contains("An old failure"), "{shown}");
}

#[test]
fn it_waits_for_the_jobs_of_a_group_that_have_not_started() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    let jobs = json!([
        {"name": "cart", "prompt": "Convert it"},
        {"name": "review", "prompt": "Review it", "after": ["cart"]},
    ]);
    cloud.agent().call("thread_batch", json!({"jobs": jobs})).ok();
    let first = eventually_some("the first job runs", || cloud.cloudroom.threads().pop());

    let mut terminal = cloud.world.roomd_on_terminal(&["wait", "--all", "--json"]);
    terminal.expect("Waiting. Ctrl-C");
    cloud.cloudroom.set_turns(Turns::Instant);
    first.complete("Converted");
    let shown = terminal.ok();
    assert_eq!(shown.matches(r#""completion_verified": true"#).count(), 2, "{shown}");
}

#[test]
fn it_takes_more_jobs_than_an_agents_wait_does() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    for _ in 0..105 {
        titled(&cloud, "Busy").send("Go");
    }
    let looked = cloud.world.roomd(&["wait", "--all", "--timeout", "0", "--json"]);
    let waited: serde_json::Value = serde_json::from_str(&looked.stdout).unwrap();
    assert_eq!(waited["results"].as_array().map(Vec::len), Some(105), "{looked:#?}");
}

#[test]
fn with_nothing_under_way_it_succeeds_unless_that_cannot_be_known() {
    let cloud = Cloud::new();
    titled(&cloud, "Idle");
    assert_eq!(json(&cloud.world, &["wait", "--all"])["results"], json!([]));
    assert_eq!(cloud.world.roomd(&["wait"]).status.code(), Some(2));
    assert_eq!(cloud.world.roomd(&["wait", "--all", "k7m2"]).status.code(), Some(2));

    cloud.world.terminate_daemon();
    cloud.cloudroom.down();
    assert!(cloud.world.roomd(&["wait", "--all"]).failed().contains("cannot tell"));
}
