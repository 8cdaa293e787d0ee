//! `roomd run`.

use roomd_tests::cloudroom::{CloudThread, Turns, Variant};
use roomd_tests::{Cloud, Transport, eventually, new_request_id};

use crate::{Background, assert_in_order, error, json, nth_thread, text, with_input};

/// The jobs are listed in another order than they can start in.
const CHAIN: &str = r#"
label = "chain"
jobs = [
    { name = "second", prompt = "Check it", after = ["first"] },
    { name = "first", prompt = "Write it" },
]"#;

fn with_chain(cloud: Cloud) -> Cloud {
    cloud.world.write("plan.toml", CHAIN);
    cloud
}

#[test]
fn a_plan_goes_on_after_the_command_has_exited() {
    let cloud = with_chain(Cloud::new());
    cloud.cloudroom.set_turns(Turns::Hold);
    let shown = cloud.world.roomd(&["run", "plan.toml"]).ok();
    assert_in_order(&shown, &["grp_chain-", "second", "first", "roomd wait grp_chain-"]);

    nth_thread(&cloud, 0).complete("Written.");
    let second = &nth_thread(&cloud, 1).instructions()[0];
    assert_in_order(&second.text, &["Check it", "first", "Written."]);
}

#[test]
fn a_dry_run_shows_the_order_and_starts_nothing() {
    let cloud = with_chain(Cloud::new());
    let shown = cloud.world.roomd(&["run", "plan.toml", "--dry-run"]).ok();
    assert_in_order(&shown, &["first", "second", "first"]);
    assert_eq!(json(&cloud.world, &["requests"])["requests"], serde_json::json!([]));
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}

#[test]
fn only_a_repeat_with_the_same_id_is_the_same_batch() {
    let cloud = Cloud::new();
    let start = |id: &str| {
        let group = with_input(&cloud.world, &["run", "-", "-q", "--request-id", id], CHAIN).ok();
        cloud.world.roomd(&["wait", group.trim()]).ok();
        group
    };
    let id = new_request_id();
    let group = start(&id);
    assert_eq!(start(&id), group);
    assert_eq!(cloud.cloudroom.instructions().len(), 2);
    assert_ne!(start(&new_request_id()), group);
    assert_eq!(cloud.cloudroom.instructions().len(), 4);
}

#[test]
fn the_exit_status_of_a_wait_says_how_the_group_ended() {
    let fail: fn(&CloudThread) = |thread| thread.fail("The build broke");
    let ask: fn(&CloudThread) = |thread| drop(thread.ask("approval"));
    for (act, status, counts) in
        [(fail, 3, "1 failed, 1 cancelled"), (ask, 4, "1 needs_input, 1 paused")]
    {
        let cloud = with_chain(Cloud::new());
        cloud.cloudroom.set_turns(Turns::Hold);
        let command = Background::start(&cloud.world, &["run", "plan.toml", "--wait"]);
        act(&nth_thread(&cloud, 0));
        assert_eq!(command.program.exit_status().code(), Some(status), "{}", command.printed());
        assert!(command.printed().contains(counts), "{}", command.printed());
    }

    let cloud = with_chain(Cloud::new());
    cloud.cloudroom.set_turns(Turns::Hold);
    let run = cloud.world.roomd(&["run", "plan.toml", "--wait", "--timeout", "0"]);
    assert_eq!(run.status.code(), Some(124), "{run:#?}");
}

#[test]
fn a_wait_shows_progress_and_outlives_the_daemon() {
    let cloud = with_chain(Cloud::new());
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut terminal = cloud.world.roomd_on_terminal(&["run", "plan.toml", "--wait"]);
    terminal.expect("Ctrl-C leaves the work running");
    let first = nth_thread(&cloud, 0);
    cloud.world.kill_daemon();
    first.complete("Written.");
    terminal.expect("completed");
    nth_thread(&cloud, 1).complete("Checked.");
    assert_in_order(&terminal.ok(), &["2 completed", "Checked.", "Written."]);
    assert_eq!(cloud.cloudroom.instructions().len(), 2);
}

#[test]
fn the_progress_of_a_large_group_has_counts_and_the_jobs_that_run() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    let jobs: String = (0..30).map(|number| format!("[[jobs]]\nname = 'job-{number}'\n")).collect();
    cloud.world.write("plan.toml", format!("prompt = 'Go'\nmax_parallel = 1\n{jobs}"));
    let mut terminal = cloud.world.roomd_on_terminal(&["run", "plan.toml", "--wait"]);
    terminal.expect(": 29 ");
    let frame = terminal.expect("Ctrl-C");
    assert!(frame.contains("job-0") && !frame.contains("job-1"), "{frame}");
}

#[test]
fn a_plan_that_needs_consent_asks_once_on_the_terminal() {
    let cloud = with_chain(Cloud::new());
    cloud.world.set("ROOMD_CONFIRM_SPAWN", "*");
    assert_eq!(error(&cloud.world, &["run", "plan.toml"])["code"], "needs_confirmation");
    assert_eq!(cloud.cloudroom.count_writes(), 0);

    let mut terminal = cloud.world.roomd_on_terminal(&["run", "plan.toml"]);
    let question = terminal.answer("y");
    assert!(question.contains("first") && question.contains("second"), "{question}");
    terminal.ok();
    eventually("both jobs run", || cloud.cloudroom.instructions().len() == 2);
}

#[test]
fn a_plan_needs_the_http_transport_and_says_so() {
    let cloud = with_chain(Cloud::with(Transport::Cli, Variant::Newer));
    for arguments in [&["run", "plan.toml"][..], &["run", "plan.toml", "--dry-run"]] {
        let refusal = error(&cloud.world, arguments);
        assert_eq!(text(&refusal["code"]), "unsupported_by_transport", "{refusal:#}");
    }
}
