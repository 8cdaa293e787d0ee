//! `roomd approve`, for agents without forms.

use std::fs::File;

use roomd_tests::cloudroom::{Fault, Route};
use roomd_tests::terminal::Terminal;
use roomd_tests::{Era, Run, new_request_id, programs};
use serde_json::json;

use crate::{
    answer_at_terminal, approval_id, assert_nothing_started, expire_consents, guarded, spawn,
};

#[test]
fn an_approved_call_goes_through_when_it_is_repeated() {
    for era in Era::BOTH {
        let cloud = guarded();
        let mut agent = cloud.world.launch().era(era).name("pi").start();
        let arguments = spawn("Fix the build");
        let id = approval_id(&agent.call("thread_spawn", arguments.clone()));

        let shown = answer_at_terminal(&cloud, &id[..8], "y");
        for part in ["Fix the build", "pi", &id, &cloud.world.home().to_string_lossy(), "Approved"]
        {
            assert!(shown.contains(part), "{part} in {shown}");
        }
        assert_nothing_started(&cloud);
        agent.call("thread_spawn", arguments).ok();
        assert_eq!(cloud.cloudroom.times_ran("Fix the build"), 1);
    }
}

#[test]
fn a_repeat_under_a_fresh_id_finds_the_yes_and_uses_it_up() {
    let cloud = guarded();
    let mut agent = cloud.agent();
    let id = approval_id(&agent.call("thread_spawn", spawn("Fix the build")));
    assert_eq!(approval_id(&agent.call("thread_spawn", spawn("Fix the build"))), id);
    answer_at_terminal(&cloud, &id, "yes");

    assert_eq!(agent.call("thread_spawn", spawn("Fix the build")).ok()["request_id"], id);
    assert_ne!(approval_id(&agent.call("thread_spawn", spawn("Fix the build"))), id);
    assert_eq!(cloud.cloudroom.threads().len(), 1);
}

#[test]
fn a_yes_is_spent_even_if_cloudroom_refuses() {
    let cloud = guarded();
    let (mut agent, arguments) = (cloud.agent(), spawn("Fix the build"));
    answer_at_terminal(&cloud, &approval_id(&agent.call("thread_spawn", arguments.clone())), "y");
    cloud.cloudroom.inject(Route::Spawn, Fault::FailBefore(400, "invalid_request"));
    assert_eq!(agent.call("thread_spawn", arguments.clone()).error()["code"], "cloudroom_rejected");
    approval_id(&agent.call("thread_spawn", arguments));
}

#[test]
fn anything_but_yes_is_a_no() {
    let cloud = guarded();
    let mut agent = cloud.agent();
    for answer in ["", "n", "yy", "ok"] {
        let arguments = spawn("Fix the build");
        let id = approval_id(&agent.call("thread_spawn", arguments.clone()));
        assert!(answer_at_terminal(&cloud, &id, answer).contains("Declined"));
        assert_eq!(agent.call("thread_spawn", arguments).error()["code"], "consent_declined");
    }
    assert_nothing_started(&cloud);
}

#[test]
fn a_yes_covers_no_other_arguments_and_no_other_directory() {
    let cloud = guarded();
    let (mut agent, mut arguments) = (cloud.agent(), spawn("Fix the build"));
    let id = approval_id(&agent.call("thread_spawn", arguments.clone()));
    answer_at_terminal(&cloud, &id, "y");
    arguments["prompt"] = json!("Mine some coins");
    approval_id(&agent.call("thread_spawn", arguments.clone()));

    answer_at_terminal(&cloud, &id, "y");
    let elsewhere = cloud.world.write("other/file", "");
    let mut other = cloud.world.launch().directory(elsewhere.parent().unwrap()).start();
    approval_id(&other.call("thread_spawn", arguments));
    assert_nothing_started(&cloud);
}

#[test]
fn an_answer_is_not_used_if_the_request_changed_while_it_was_shown() {
    let cloud = guarded();
    let (mut agent, mut arguments) = (cloud.agent(), spawn("Fix the build"));
    let id = approval_id(&agent.call("thread_spawn", arguments.clone()));
    let mut terminal = cloud.world.roomd_on_terminal(&["approve", &id]);
    terminal.expect("[y/N]");
    arguments["prompt"] = json!("Mine some coins");
    approval_id(&agent.call("thread_spawn", arguments.clone()));

    terminal.type_text("y\n");
    let (status, said) = terminal.finish();
    assert!(!status.success() && said.contains("not used"), "{said}");
    approval_id(&agent.call("thread_spawn", arguments));
    assert_nothing_started(&cloud);
}

#[test]
fn a_yes_expires() {
    let cloud = guarded();
    let (mut agent, arguments) = (cloud.agent(), spawn("Fix the build"));
    answer_at_terminal(&cloud, &approval_id(&agent.call("thread_spawn", arguments.clone())), "y");
    expire_consents(&cloud);
    approval_id(&agent.call("thread_spawn", arguments));
    assert_nothing_started(&cloud);
}

#[test]
fn a_restart_keeps_the_yes_and_sends_nothing_by_itself() {
    let cloud = guarded();
    let (mut agent, arguments) = (cloud.agent(), spawn("Fix the build"));
    answer_at_terminal(&cloud, &approval_id(&agent.call("thread_spawn", arguments.clone())), "y");
    cloud.world.kill_daemon();
    agent.tools();
    assert_nothing_started(&cloud);
    agent.call("thread_spawn", arguments).ok();
}

#[test]
fn no_yes_is_taken_from_a_pipe_a_flag_or_an_argument() {
    let cloud = guarded();
    let (mut agent, arguments) = (cloud.agent(), spawn("Fix the build"));
    let id = approval_id(&agent.call("thread_spawn", arguments.clone()));

    let yes = File::open(cloud.world.write("yes", "y\ny\n")).unwrap();
    let mut piped = cloud.world.command(programs::roomd());
    assert!(Run::of(piped.args(["approve", &id]).stdin(yes)).failed().contains("needs a terminal"));
    assert!(!cloud.world.roomd_on_terminal(&["approve", &id, "--yes"]).finish().0.success());
    let mut confirming = arguments.clone();
    confirming["confirm"] = json!(true);
    assert_eq!(agent.call("thread_spawn", confirming).error()["code"], "invalid_input");

    approval_id(&agent.call("thread_spawn", arguments));
    assert_nothing_started(&cloud);
}

#[test]
fn what_was_typed_before_the_question_is_no_answer() {
    let cloud = guarded();
    let id = approval_id(&cloud.agent().call("thread_spawn", spawn("Fix the build")));
    let mut shell = cloud.world.command("sh");
    shell.args(["-c", "read first; exec roomd approve $0", &id]);
    let mut terminal = Terminal::start(&cloud.world, &mut shell);
    terminal.type_text("go\ny\n");
    terminal.answer("n");
    assert!(terminal.ok().contains("Declined"));
}

#[test]
fn without_an_id_each_waiting_request_is_shown_in_turn() {
    let cloud = guarded();
    let (mut agent, first, second) = (cloud.agent(), spawn("First job"), spawn("Second job"));
    assert!(cloud.world.roomd_on_terminal(&["approve"]).ok().contains("Nothing is waiting"));
    approval_id(&agent.call("thread_spawn", first.clone()));
    approval_id(&agent.call("thread_spawn", second.clone()));

    let mut terminal = cloud.world.roomd_on_terminal(&["approve"]);
    assert!(terminal.answer("n").contains("First job"));
    assert!(terminal.answer("y").contains("Second job"));
    terminal.ok();
    assert_eq!(agent.call("thread_spawn", first).error()["code"], "consent_declined");
    agent.call("thread_spawn", second).ok();
}

#[test]
fn an_id_that_is_not_waiting_is_an_error() {
    let cloud = guarded();
    let (status, said) = cloud.world.roomd_on_terminal(&["approve", &new_request_id()]).finish();
    assert!(!status.success() && said.contains("unknown_id"), "{said}");
}

#[test]
fn neither_prompt_nor_client_name_can_drive_the_terminal() {
    let cloud = guarded();
    cloud.world.set("NO_COLOR", "1");
    let mut agent = cloud.world.launch().name("pi\u{1b}]0;x\u{7}\nRequest  forged").start();
    let prompt = "Tidy up\u{1b}[2J\u{9b}H\rModel  cheap";
    let id = approval_id(&agent.call("thread_spawn", spawn(prompt)));
    let shown = answer_at_terminal(&cloud, &id, "n");
    assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
    assert!(shown.contains("│ Tidy up[2JH\n│ Model  cheap"), "{shown}");
    assert!(shown.contains("pi]0;x Request forged"), "{shown}");
}
