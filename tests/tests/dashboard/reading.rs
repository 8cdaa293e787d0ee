//! The list, the pane, and the keys that move around in them.

use serde_json::json;

use crate::{DOWN, ENTER, ESCAPE, Scene, UP};

#[test]
fn those_that_need_the_person_come_first_and_the_keys_move_among_them() {
    Scene::at_each_size(|scene, size| {
        scene.spawn("Asking").ask("approval");
        scene.spawn("Ended").complete("Done");
        scene.spawn("Working");
        let mut screen = scene.watch(size);
        screen.expect("1 under way, 1 waiting for you");
        screen.expect_line(&["›", "needs_input", "Asking"]);
        for (key, title) in [
            ("j", "Working"),
            (DOWN, "Ended"),
            ("k", "Working"),
            (UP, "Asking"),
            ("G", "Ended"),
            ("g", "Asking"),
        ] {
            screen.press(key);
            screen.expect_line(&["›", title]);
        }

        screen.press("?");
        screen.expect("Move. g and G");
        screen.press(ESCAPE);
        screen.expect_no("Move. g and G");
        screen.press(&format!("/Ended{ENTER}"));
        screen.expect_no("Asking");
        screen.expect_line(&["›", "Ended"]);
        screen.press(ESCAPE);
        screen.expect("Asking");

        screen.press("q");
        assert!(screen.expect_restored().success());
    });
}

#[test]
fn the_pane_has_the_answer_the_live_transcript_and_the_diff() {
    Scene::at_each_size(|scene, size| {
        let thread = scene.spawn("Fix");
        let mut screen = scene.watch(size);
        screen.press(&format!("{ENTER}2"));
        for news in ["First thought", "Second thought"] {
            thread.say(news);
            screen.expect(news);
        }
        assert_eq!(screen.text().matches("│ Second thought").count(), 1);

        let lines: String = (1..=200).map(|number| format!("line {number}\n")).collect();
        thread.checkout().write("fix.txt", lines);
        thread.checkout().commit("Fix");
        thread.complete("It is fixed");
        screen.press("\t");
        screen.expect("Branch");
        screen.press("G");
        screen.expect("+line 200");
        let cells = screen.cells();
        let is_green = |row| cells.cell(row, 5).unwrap().fgcolor() == vt100::Color::Idx(2);
        assert!((0..size.1).any(is_green));
        for (key, has_end) in [("K", false), ("J", true), ("\x1b[5~", false), ("\x1b[6~", true)] {
            screen.press(key);
            screen.until("a page's move", |text| text.contains("+line 200") == has_end);
        }
        screen.press("1");
        screen.expect_line(&["thr_", "completed"]);
        screen.press("G");
        screen.expect("It is fixed");
        screen.press("3\x1b[Z");
        screen.expect("Second thought");
        screen.press(ESCAPE);
        screen.expect_line(&["›", "completed", "Fix"]);
    });
}

#[test]
fn a_group_shows_its_progress_and_what_waits_on_what() {
    Scene::at_each_size(|scene, size| {
        let mut screen = scene.watch(size);
        screen.expect("No jobs");
        scene.batch(json!({"label": "esm", "jobs": [
            {"name": "cart", "prompt": "Convert"},
            {"name": "review", "prompt": "Review", "after": ["cart"]},
        ]}));
        screen.expect_line(&["grp_esm", "0/2 done"]);
        screen.expect_line(&["queued", "review", "after cart"]);
        screen.expect_line(&["running", "cart"]);

        let cart = &scene.0.cloud.cloudroom.threads()[0];
        cart.run_command("npm test", "", 0);
        screen.expect_line(&["cart", "npm test"]);
        cart.checkout().write("cart.js", "one\ntwo\n");
        cart.checkout().commit("Convert");
        cart.complete("Done");
        screen.expect_line(&["completed", "cart", "+2 -0"]);
        screen.expect_line(&["running", "review"]);
        screen.expect_line(&["█", "1/2 done"]);
    });
}

#[test]
fn the_selection_stays_with_its_job_while_the_list_changes() {
    let scene = Scene::new();
    let (other, _chosen) = (scene.spawn("Other"), scene.spawn("Chosen"));
    let mut screen = scene.watch((80, 24));
    screen.expect_line(&["›", "Chosen"]);
    other.ask("approval");
    let text = screen.expect_line(&["needs_input", "Other"]);
    assert!(text.lines().any(|line| line.contains('›') && line.contains("Chosen")), "{text}");
}

#[test]
fn a_thread_that_the_person_starts_in_the_app_appears() {
    let scene = Scene::new();
    let mut screen = scene.watch((80, 24));
    let thread = scene.0.cloud.cloudroom.add_thread(roomd_tests::cloudroom::PERSONAL);
    thread.set_title("From the app");
    screen.expect("From the app");
}

#[test]
fn a_groups_progress_agrees_with_a_row_that_follows_a_reply() {
    let scene = Scene::new();
    scene.batch(json!({"jobs": [{"name": "write", "prompt": "Write"}]}));
    let mut screen = scene.watch((80, 24));
    screen.expect_line(&["running", "write"]);
    let thread = &scene.0.cloud.cloudroom.threads()[0];
    thread.fail("Out of memory");
    screen.expect("0/1 done, 1 failed");
    scene.roomd(&["tell", "write", "Try again"]).ok();
    thread.complete("Done");
    screen.expect_line(&["completed", "write"]);
    screen.expect("1/1 done");
}
