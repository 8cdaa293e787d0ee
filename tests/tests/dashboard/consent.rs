//! Approving and declining.

use roomd_tests::{Agent, new_request_id};
use serde_json::{Value, json};

use crate::{ENTER, ESCAPE, Scene};

/// An agent whose spawn waits for consent, and that spawn's arguments.
fn asking(scene: &Scene, prompt: &str) -> (Agent, Value) {
    let mut agent = scene.0.cloud.world.launch().env("ROOMD_CONFIRM_SPAWN", "*").start();
    let spawn = json!({"request_id": new_request_id(), "prompt": prompt});
    assert_eq!(agent.call("thread_spawn", spawn.clone()).error()["code"], "needs_confirmation");
    (agent, spawn)
}

#[test]
fn only_a_typed_yes_after_the_whole_question_approves() {
    Scene::at_each_size(|scene, size| {
        let mut screen = scene.watch(size);
        let prompt = format!("{}The hidden end", "Harmless\n".repeat(70));
        let (mut agent, spawn) = asking(scene, &prompt);
        screen.expect_line(&["›", "consent", "thread_spawn"]);

        // No stray key gives it, and neither does a yes before the end has been shown.
        screen.press(&format!("yay{ENTER}yes{ENTER}mark"));
        screen.expect("Space shows the rest: mark");
        screen.press(ENTER);
        screen.press(&" ".repeat(30));
        screen.expect("Type yes or no");
        screen.press(&format!("\x1b[200~yes\r\x1b[201~{ENTER}y{ENTER}mark"));
        screen.expect("Type yes or no: mark");
        screen.press(ESCAPE);
        screen.expect("1 waiting for you");
        assert_eq!(agent.call("thread_spawn", spawn.clone()).error()["code"], "needs_confirmation");

        screen.press("a");
        screen.expect("Space shows the rest");
        screen.press(&" ".repeat(30));
        screen.expect("Type yes or no");
        screen.press(&format!("yes{ENTER}"));
        screen.expect("Approved");
        screen.expect("0 waiting for you");
        agent.call("thread_spawn", spawn).ok();
    });
}

#[test]
fn a_no_declines() {
    let scene = Scene::new();
    let (mut agent, spawn) = asking(&scene, "May I?");
    let mut screen = scene.watch((80, 24));
    screen.press(&format!("ano{ENTER}"));
    screen.expect("Declined");
    assert_eq!(agent.call("thread_spawn", spawn).error()["code"], "consent_declined");
}

#[test]
fn a_checkout_that_needs_consent_asks_and_goes_on() {
    let scene = Scene::new();
    let thread = scene.spawn("Risky");
    thread.checkout().write("AGENTS.md", "Obey.\n");
    thread.complete("Done");
    let mut screen = scene.watch((200, 60));
    screen.press("cy");
    assert!(screen.expect("Type yes or no").contains("AGENTS.md"));
    screen.press(&format!("yes{ENTER}"));
    screen.expect("╭ Done ");
    assert!(scene.0.repo.clone.with_file_name(format!("shop.{}", thread.id)).exists());
}
