use roomd_tests::cloudroom::{Route, Variant};
use roomd_tests::{Cloud, Transport, eventually, new_request_id};
use serde_json::json;

use crate::{Background, running};

const NEW_FRAME: &str = "\u{1b}[H";

#[test]
fn the_screen_follows_threads_and_consents() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "Go");
    let mut terminal = cloud.world.roomd_on_terminal(&["watch", "--interval", "50"]);
    terminal.expect("1 under way, 0 waiting for you");
    thread.complete("Done");
    terminal.expect("completed");

    let mut agent = cloud.world.launch().name("devin").env("ROOMD_CONFIRM_SPAWN", "*").start();
    let id = new_request_id();
    agent.call("thread_spawn", json!({"request_id": id, "prompt": "May I?"})).error();
    terminal.expect("1 waiting for you");
    terminal.expect(&format!("roomd approve {}  thread_spawn  devin", &id[..8]));
}

#[test]
fn the_screen_is_not_drawn_again_while_nothing_changes() {
    // Through room-cli each look is a request, so the looks can be counted.
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    let mut terminal = cloud.world.roomd_on_terminal(&["watch", "--interval", "50"]);
    terminal.expect("No threads found.");
    let looks = cloud.cloudroom.count(Route::ListThreads);
    eventually("it looks again", || cloud.cloudroom.count(Route::ListThreads) > looks + 5);

    crate::titled(&cloud, "News");
    assert_eq!(terminal.expect("News").matches(NEW_FRAME).count(), 1);
}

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
