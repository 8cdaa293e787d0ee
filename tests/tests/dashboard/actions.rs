//! The keys that act on jobs.

use roomd_tests::cloudroom::{Fault, Route};
use roomd_tests::eventually;
use serde_json::json;

use crate::{ENTER, ESCAPE, Scene};

#[test]
fn a_job_is_started_stopped_answered_checked_out_and_archived() {
    Scene::at_each_size(|scene, size| {
        let cloudroom = &scene.0.cloud.cloudroom;
        let mut screen = scene.watch(size);
        screen.press(&format!("nFix it{ENTER}"));
        screen.expect_line(&["›", "running"]);
        screen.expect_no("Starting…");
        let thread = &cloudroom.threads()[0];
        assert_eq!(thread.instructions()[0].text, "Fix it");

        screen.press("xy");
        screen.expect("not archived");
        screen.press(ENTER);
        screen.press("s");
        screen.expect("? [y/N]");
        screen.press("n");
        screen.expect_no("[y/N]");
        assert!(cloudroom.stops().is_empty());
        screen.press("sy");
        screen.expect_line(&["›", "interrupted"]);

        screen.press(&format!("rGo \x1b[200~on\rq x\x1b[201~{ENTER}"));
        screen.expect_line(&["›", "running"]);
        assert_eq!(thread.instructions()[1].text, "Go on\nq x");
        thread.checkout().write("fix.txt", "Fixed\n");
        thread.complete("Done");
        screen.expect_line(&["›", "completed"]);

        screen.press("cy");
        screen.expect("╭ Done ");
        let worktree = scene.0.repo.clone.with_file_name(format!("shop.{}", thread.id));
        assert!(worktree.join("fix.txt").exists());
        screen.press(&format!("{ENTER}xy"));
        screen.expect("No jobs");
        assert!(!thread.json()["archivedAt"].is_null());
    });
}

#[test]
fn a_reply_that_fails_or_is_put_aside_keeps_its_text() {
    let scene = Scene::new();
    let thread = scene.spawn("Fix");
    let mut screen = scene.watch((80, 24));
    scene.0.cloud.cloudroom.inject(Route::Send, Fault::FailBefore(400, "invalid_request"));
    screen.press(&format!("rA long thought{ENTER}"));
    screen.expect(" Failed ");
    screen.press(&format!("{ENTER}r"));
    screen.expect("Reply: A long thought");
    screen.press(ESCAPE);
    screen.expect_no("Reply:");
    screen.press(&format!("r!{ENTER}"));
    eventually("the reply is queued", || thread.waiting() == ["A long thought!"]);
}

#[test]
fn a_waiting_job_or_a_whole_group_is_stopped() {
    let scene = Scene::new();
    scene.batch(json!({"max_parallel": 1, "jobs": [
        {"name": "one", "prompt": "One"},
        {"name": "two", "prompt": "Two"},
        {"name": "three", "prompt": "Three"},
    ]}));
    let mut screen = scene.watch((80, 24));
    screen.expect_line(&["running", "one"]);
    screen.press("Gsy");
    screen.expect_line(&["cancelled", "three"]);
    screen.expect_line(&["queued", "two"]);
    screen.press("gsy");
    screen.expect_line(&["cancelled", "two"]);
    screen.expect_line(&["interrupted", "one"]);
    assert_eq!(scene.0.cloud.cloudroom.threads().len(), 1);
}

#[test]
fn a_new_job_is_selected_and_takes_local_edits_only_when_asked() {
    let scene = Scene::new();
    scene.spawn("Older");
    scene.0.cloud.world.write("work/shop/README.md", "Edited\n");
    let mut screen = scene.watch((80, 24));
    screen.press(&format!("nPlain{ENTER}"));
    screen.expect("Started without your local changes. N sends them.");
    screen.expect_line(&["›", "Plain"]);

    screen.press(&format!("NWith edits{ENTER}"));
    screen.expect_line(&["›", "With edits"]);
    let told = |index: usize| format!("{:?}", scene.0.cloud.cloudroom.threads()[index].events());
    assert!(!told(1).contains("unbundle") && told(2).contains("unbundle"));
}

#[test]
fn a_failed_job_is_retried_and_one_that_never_started_says_so() {
    let scene = Scene::new();
    scene.batch(json!({"jobs": [
        {"name": "write", "prompt": "Write"},
        {"name": "review", "prompt": "Review", "after": ["write"]},
    ]}));
    let mut screen = scene.watch((80, 24));
    screen.expect_line(&["running", "write"]);
    screen.press("R");
    screen.expect("Only a failed");
    scene.0.cloud.cloudroom.threads()[0].fail("Out of memory");
    screen.expect_line(&["cancelled", "review"]);
    screen.press("G");
    screen.expect("R retry");
    screen.press("c");
    screen.expect("This job never started");
    // The list of keys gives way to the next action.
    screen.press("g?Ry");
    screen.expect_line(&["running", "write"]);
    screen.expect_line(&["queued", "review"]);
}

#[test]
fn stopping_one_job_never_interrupts_another_in_its_thread() {
    let scene = Scene::new();
    scene.batch(json!({"jobs": [
        {"name": "write", "prompt": "Write"},
        {"name": "fix", "prompt": "Fix", "tell": "write"},
        {"name": "tidy", "prompt": "Tidy", "tell": "write"},
    ]}));
    let mut screen = scene.watch((80, 24));
    screen.expect_line(&["running", "write"]);
    let thread = &scene.0.cloud.cloudroom.threads()[0];
    thread.complete("Done");
    eventually("one follow-up waits behind the other", || thread.waiting().len() == 1);
    let waiting = thread.waiting()[0].to_lowercase();
    screen.until("a running and a queued job", |text| {
        let has = |state: &str| text.lines().any(|line| line.contains(state));
        has("│ running") && has("│ completed") && has("│ queued")
    });
    screen.press("gjs");
    screen.expect("This job has ended.");
    screen.press(if waiting == "fix" { "jsy" } else { "Gsy" });
    screen.expect_line(&["cancelled", &waiting]);
    assert!(scene.0.cloud.cloudroom.stops().is_empty());
}

#[test]
fn a_stop_says_that_queued_messages_are_kept() {
    let scene = Scene::new();
    let thread = scene.spawn("Fix");
    scene.roomd(&["tell", &thread.id, "And then this"]).ok();
    let mut screen = scene.watch((80, 24));
    assert!(!screen.expect("│   Request").contains("Wait again"));
    screen.press("sy");
    screen.expect_line(&["Kept", "1 message"]);
}
