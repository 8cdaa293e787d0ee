//! Local tasks, from a terminal whose own settings leave the toolset off.

use roomd_tests::model::{Ending, Reply};
use roomd_tests::pi::{Lab, await_end, dispatch};
use roomd_tests::screen::Screen;

use crate::{assert_in_order, json, roomd};

#[test]
#[ignore = "needs the pinned Pi"]
fn a_task_is_listed_shown_read_and_awaited_by_the_start_of_its_id() {
    let lab = Lab::new();
    let mut agent = lab.world.agent();
    let id = dispatch(&mut agent, lab.task([Reply::say("The cat is grey.")]));
    await_end(&mut agent, &id);
    lab.world.unset("ROOMD_TOOLSETS");

    assert_in_order(&lab.world.roomd(&["ls"]).ok(), &[&id, "completed", "local task"]);
    assert_eq!(json(&lab.world, &["show", &id[5..11]])["task_id"], id);
    assert!(lab.world.roomd(&["logs", &id[..11]]).ok().contains("│ The cat is grey."));
    assert_eq!(lab.world.roomd(&["wait", &id]).ok(), "The cat is grey.\n");
}

#[test]
#[ignore = "needs the pinned Pi"]
fn a_running_task_is_watched_followed_and_stopped() {
    let lab = Lab::new();
    let mut agent = lab.world.agent();
    let id = dispatch(&mut agent, lab.task([Reply::say("Thinking aloud").ending(Ending::Stalled)]));
    lab.world.unset("ROOMD_TOOLSETS");

    let mut watch = lab.world.roomd_on_terminal(&["watch", "--interval", "50"]);
    watch.expect(&format!("{id}  running"));
    let mut logs = lab.world.roomd_on_terminal(&["logs", "-f", &id]);
    logs.expect("Thinking aloud");

    let mut dashboard = Screen::start(&lab.world, &roomd(&lab.world, &["watch"]), 100, 30);
    dashboard.expect_line(&["›", "running"]);
    dashboard.press("2");
    dashboard.expect("│ Thinking aloud");

    lab.world.roomd(&["stop", &id[5..11]]).ok();
    dashboard.expect_line(&["›", "cancelled"]);
    watch.expect(&format!("{id}  cancelled"));
    assert_in_order(&logs.ok(), &["aborted", "Thinking aloud"]);
}
