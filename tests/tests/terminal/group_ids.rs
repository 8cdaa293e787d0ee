//! Groups and the names of their jobs, wherever a command takes an id.

use roomd_tests::playground::Playground;
use roomd_tests::{Cloud, Run, eventually, programs};
use serde_json::json;

use crate::{assert_in_order, error, json, nth_thread, run_plan, text};

#[test]
fn a_plan_without_a_label_is_named_after_its_file_and_ls_names_its_group() {
    let cloud = Cloud::new();
    let group = run_plan(&cloud, json!([{"name": "e", "prompt": "Go"}]));
    assert!(group.starts_with("grp_nightly-"), "{group}");
    assert_eq!(nth_thread(&cloud, 0).json()["title"], "nightly: e");
    eventually("ls has the group", || cloud.world.roomd(&["ls"]).ok().contains(&group));
}

#[test]
fn a_name_stands_for_the_job_of_the_one_open_group_or_else_of_the_newest() {
    let cloud = Cloud::new();
    let start = |index| {
        let group = run_plan(&cloud, json!([{"name": "cart", "prompt": "Go"}]));
        (group, nth_thread(&cloud, index))
    };
    let (older, newer) = (start(0), start(1));
    let refusal = error(&cloud.world, &["stop", "cart"]);
    assert_eq!(refusal["candidates"].as_array().unwrap().len(), 2, "{refusal}");
    assert!(cloud.cloudroom.stops().is_empty());

    for ((_, ended), (_, meant)) in [(&newer, &older), (&older, &newer)] {
        ended.complete("Done");
        eventually("the group has closed", || {
            cloud.world.roomd(&["logs", "cart", "--json"]).stdout.contains(&meant.id)
        });
    }
}

#[test]
fn a_command_for_one_job_says_that_it_was_given_a_group() {
    let cloud = Cloud::new();
    let group = run_plan(&cloud, json!([{"name": "cart", "prompt": "Go"}]));
    let thread = nth_thread(&cloud, 0);
    thread.complete("Done");
    cloud.world.roomd(&["wait", &group]).ok();
    let commands: [&[&str]; 3] =
        [&["tell", "grp_nightly", "Hi"], &["logs", &group], &["diff", "--patch", &group]];
    for arguments in commands {
        let said = cloud.world.roomd(arguments).failed();
        assert_in_order(&said, &[&group, "is a group", "cart", &thread.id]);
    }
    assert_eq!(text(&json(&cloud.world, &["tell", "cart", "Hi"])["thread_id"]), thread.id);
}

#[test]
fn a_job_that_has_not_started_says_so_and_can_be_stopped_by_its_name() {
    let cloud = Cloud::new();
    let jobs = json!([
        {"name": "write", "prompt": "Write"},
        {"name": "review", "prompt": "Review", "after": ["write"]},
    ]);
    let group = run_plan(&cloud, jobs);
    let write = nth_thread(&cloud, 0);
    let said = cloud.world.roomd(&["logs", "review"]).failed();
    assert_in_order(&said, &["review of", "has not been sent", &format!("roomd show {group}")]);
    assert_eq!(json(&cloud.world, &["stop", "review"])["cancelled"], json!(["review"]));
    assert!(write.running_turn().is_some());
}

#[test]
fn diff_checkout_and_clean_take_a_group_or_a_name() {
    let playground = Playground::start();
    let cloud = &playground.cloud;
    let roomd = |arguments: &[&str]| Run::of(playground.command(programs::roomd()).args(arguments));
    let jobs = json!([{"name": "one", "prompt": "one"}, {"name": "two", "prompt": "two"}]);
    let group = run_plan(cloud, jobs);
    for thread in [0, 1].map(|index| nth_thread(cloud, index)) {
        let name = thread.instructions()[0].text.clone();
        thread.checkout().write(&format!("{name}.txt"), format!("By {name}\n"));
        thread.complete("Done");
    }
    roomd(&["wait", &group]).ok();

    assert_in_order(&roomd(&["diff", &group]).ok(), &["one\n", "+By one", "two\n", "+By two"]);
    let diffs = roomd(&["diff", &group, "--json"]).json();
    assert!(text(&diffs["results"][1]["patch"]).contains("+By two"), "{diffs}");

    let checkout = roomd(&["checkout", "two", "--json"]).json();
    assert!(std::path::Path::new(&text(&checkout["path"])).join("two.txt").exists());
    for id in ["two", &group, &text(&checkout["thread_id"])[4..9]] {
        let listed = roomd(&["clean", id, "--dry-run", "--json"]).json();
        assert_eq!(listed["checkouts"][0]["thread_id"], checkout["thread_id"], "{id}");
    }
    assert!(roomd(&["clean", "one"]).failed().contains("no checkout of one"));
}
