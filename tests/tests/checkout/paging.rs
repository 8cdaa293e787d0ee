//! Going through a long diff, page by page.

use roomd_tests::Agent;
use roomd_tests::cloudroom::Route;
use serde_json::{Value, json};

use crate::{Scene, assert_code};

const FILES: usize = 60;

/// Also gives the first page.
fn long_diff() -> (Scene, Agent, Value) {
    let scene = Scene::with_sandbox(&[]);
    for number in 0..FILES {
        let text = format!("line of {number}\n").repeat(90);
        scene.thread.checkout().write(&format!("file{number:02}"), text);
    }
    scene.thread.checkout().commit("Work");
    let mut agent = scene.cloud.agent();
    let first = agent.call("thread_diff", scene.arguments()).ok();
    (scene, agent, first)
}

fn after(page: &Value) -> Value {
    json!({"thread_id": page["thread_id"], "offset": page["next_offset"]})
}

fn whole_text(agent: &mut Agent, mut page: Value) -> String {
    let mut text = page["patch"].as_str().unwrap().to_owned();
    while !page["next_offset"].is_null() {
        page = agent.call("thread_diff", after(&page)).ok();
        text += page["patch"].as_str().unwrap();
    }
    text
}

fn by_git(scene: &Scene) -> String {
    scene.thread.checkout().git(&["diff", "origin/main", "HEAD"]) + "\n"
}

#[test]
fn each_patch_is_fetched_once_and_only_when_it_is_needed() {
    let (scene, mut agent, first) = long_diff();
    assert_eq!(scene.cloud.cloudroom.count(Route::DiffPatch), 1);
    assert_eq!(agent.call("thread_diff", after(&first)).ok().get("changed_since_first_page"), None);
    assert_eq!(whole_text(&mut agent, first), by_git(&scene));
    assert_eq!(scene.cloud.cloudroom.count(Route::DiffPatch), FILES / 20);
}

#[test]
fn a_change_between_pages_is_said_and_shifts_no_text() {
    let (scene, mut agent, first) = long_diff();
    scene.thread.checkout().write("file00", "much shorter\n");
    let second = agent.call("thread_diff", after(&first));
    assert_eq!(second.ok()["changed_since_first_page"], true);
    assert!(second.text().contains("has changed since its first page"));
    assert_eq!(whole_text(&mut agent, first), by_git(&scene));
}

#[test]
fn after_a_restart_it_goes_on_only_if_the_earlier_pages_are_still_true() {
    let (scene, mut agent, first) = long_diff();
    scene.cloud.world.kill_daemon();
    assert_eq!(whole_text(&mut agent, first.clone()), by_git(&scene));

    scene.cloud.world.kill_daemon();
    scene.thread.checkout().write("file00", "much shorter\n");
    let error = assert_code(&agent.call("thread_diff", after(&first)), "invalid_input");
    assert!(error["message"].as_str().unwrap().contains("may have changed"));
}
