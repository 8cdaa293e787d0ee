//! `watch` into a pipe. On a terminal it is the dashboard, which has its own tests.

use roomd_tests::{Cloud, new_request_id};
use serde_json::json;

use crate::{Background, running};

#[test]
fn a_pipe_gets_a_line_for_each_change_and_an_outage_does_not_end_it() {
    let cloud = Cloud::new();
    cloud.cloudroom.down();
    let watching = Background::start(&cloud.world, &["watch", "--json", "--interval", "50"]);
    watching.expect("cloudroom_unreachable");
    cloud.cloudroom.up();
    let (thread, _) = running(&cloud, "Go");
    watching.expect(&thread.id);

    let printed = watching.printed();
    let lines: Vec<&str> = printed.lines().collect();
    assert!(lines.windows(2).all(|pair| pair[0] != pair[1]), "{printed}");
    assert!(!printed.contains('\u{1b}'), "{printed}");
}

#[test]
fn piped_text_follows_threads_and_consents() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "Go");
    let watching = Background::start(&cloud.world, &["watch", "--interval", "50"]);
    watching.expect("1 under way, 0 waiting for you");
    thread.complete("Done");
    watching.expect("completed");

    let mut agent = cloud.world.launch().name("devin").env("ROOMD_CONFIRM_SPAWN", "*").start();
    let id = new_request_id();
    agent.call("thread_spawn", json!({"request_id": id, "prompt": "May I?"})).error();
    watching.expect(&format!("roomd approve {}  thread_spawn  devin", &id[..8]));
}
