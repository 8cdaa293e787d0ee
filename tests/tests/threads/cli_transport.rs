//! What is particular to going through `room-cli`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use roomd_tests::process::Process;

use crate::support::*;

fn cli_cloud() -> Cloud {
    Cloud::with(Transport::Cli, Variant::Newer)
}

/// The arguments of each run of a command such as `thread tell`, without the command.
fn runs_of(cloud: &Cloud, command: &str) -> Vec<Vec<String>> {
    let runs = cloud.cli_runs().into_iter().map(|run| run.args);
    runs.filter(|args| args[..2].join(" ") == command).map(|args| args[2..].to_vec()).collect()
}

/// Makes `room-cli` a script that does `instead` for one command, and is the usual one otherwise.
fn replace_command(cloud: &Cloud, command: &str, instead: &str) {
    let cli = roomd_tests::programs::room_cli().display();
    let script =
        format!("#!/bin/sh\n[ \"$1 $2\" = '{command}' ] || exec '{cli}' \"$@\"\n{instead}\n");
    let path = cloud.world.write(&format!("cli-{}", new_request_id()), script);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
    cloud.world.set("CLOUDROOM_CLI_PATH", path);
}

#[test]
fn texts_travel_where_they_cannot_be_taken_for_options() {
    let cloud = cli_cloud();
    let mut agent = cloud.agent();
    let thread = spawned(&cloud, &agent.spawn(json!({"prompt": "--help", "title": "-t"})).ok());
    agent.tell(&thread, json!({"prompt": "--json", "model": "gpt-7"})).ok();

    let spawn = runs_of(&cloud, "thread spawn").remove(0);
    for argument in ["--prompt=--help", "--title=-t", "--json"] {
        assert!(spawn.iter().any(|one| one == argument), "no {argument} in {spawn:?}");
    }
    let tell = runs_of(&cloud, "thread tell").remove(0);
    assert_eq!(tell[tell.len() - 2..], ["--", "--json"]);
    assert!(tell.contains(&"--request-id".into()) && !tell.contains(&"--model".into()), "{tell:?}");
}

#[test]
fn it_runs_at_home_in_the_agents_environment_without_the_callers_context() {
    let cloud = cli_cloud();
    let _starts_the_daemon = cloud.world.launch().env("ONLY_IN_THE_FIRST", "1").start();
    let stripped = ["ROOM_THREAD_ID", "ROOM_PROJECT_ID", "BB_AUTOMATION_RUN_ID", "HERDR_ENV"];
    for name in stripped.into_iter().chain(["ROOM_SERVER_URL", "KEPT"]) {
        cloud.world.set(name, "thr_caller");
    }
    let elsewhere = cloud.world.write("project/file", "");
    cloud.world.launch().directory(elsewhere.parent().unwrap()).start().spawn(json!({})).ok();

    let run = cloud.cli_runs().pop().unwrap();
    assert_eq!(run.cwd, cloud.world.home());
    assert_eq!(run.env["ROOM_SERVER_URL"], cloud.cloudroom.url());
    assert_eq!(run.env["KEPT"], "thr_caller");
    for name in stripped.into_iter().chain(["ONLY_IN_THE_FIRST"]) {
        assert!(!run.env.contains_key(name), "{name} was passed on");
    }
}

#[test]
fn a_cli_that_refuses_request_ids_is_asked_again_without_one() {
    Cloud::each_variant(Transport::Cli, |cloud| {
        cloud.use_cli(Variant::Older);
        let (thread, mut agent) = (idle_thread(cloud), cloud.agent());
        for _ in 0..3 {
            agent.tell(&thread, json!({})).ok();
        }
        assert_eq!(cloud.cloudroom.times_ran("Go on"), 3);
        assert_eq!(runs_of(cloud, "thread tell").len(), 4, "the refusal is remembered");
    });
}

#[test]
fn the_newer_cli_works_with_an_older_server() {
    let cloud = Cloud::with(Transport::Cli, Variant::Older);
    cloud.use_cli(Variant::Newer);
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    let id = agent.tell(&thread, json!({})).ok()["request_id"].as_str().unwrap().replace('-', "");
    assert_eq!(thread.instructions().pop().unwrap().message_id, id);
}

#[test]
fn a_failure_gives_the_exit_code_or_signal_and_the_start_of_stderr() {
    let cloud = cli_cloud();
    let thread = idle_thread(&cloud);
    replace_command(&cloud, "thread show", "printf '%09000d' 0 >&2; exit 7");
    let error = refused(cloud.agent().get(&thread, json!({})), "cli_failed");
    assert_has(&error, json!({"exit_code": 7, "signal": null, "stderr_truncated": true}));
    assert_eq!(error["message"], "0".repeat(8_000));

    replace_command(&cloud, "thread stop", "kill -TERM $$");
    let error = in_doubt(cloud.agent().stop(&thread, json!({})));
    assert_has(&error, json!({"code": "cli_failed", "exit_code": null, "signal": "SIGTERM"}));
}

#[test]
fn unusable_output_is_an_error_and_in_doubt_only_for_a_write() {
    let cloud = cli_cloud();
    for (output, code) in [
        ("echo not json", "invalid_cli_json"),
        ("echo '[]'", "invalid_cli_response"),
        ("yes", "output_limit"),
        ("yes >&2", "output_limit"),
    ] {
        let thread = idle_thread(&cloud);
        replace_command(&cloud, "thread show", output);
        refused(cloud.agent().get(&thread, json!({})), code);

        replace_command(&cloud, "thread stop", output);
        assert_eq!(in_doubt(cloud.agent().stop(&thread, json!({})))["code"], code);
    }
}

#[test]
fn a_reply_about_another_thread_or_without_ok_is_not_taken_for_success() {
    let cloud = cli_cloud();
    let thread = idle_thread(&cloud);
    for reply in [
        json!({"ok": true, "threadId": "thr_other", "delivery": "sent"}),
        json!({"ok": false, "threadId": thread.id, "delivery": "sent"}),
    ] {
        replace_command(&cloud, "thread tell", &format!("echo '{reply}'"));
        let error = in_doubt(cloud.agent().tell(&thread, json!({"prompt": reply.to_string()})));
        assert_eq!(error["code"], "invalid_cli_response");

        replace_command(&cloud, "thread stop", &format!("echo '{reply}'"));
        assert_eq!(
            in_doubt(cloud.agent().stop(&thread, json!({})))["code"],
            "invalid_cli_response"
        );
    }
}

#[test]
fn a_cli_that_cannot_start_has_sent_nothing() {
    let cloud = cli_cloud();
    let link = cloud.world.home().join("room-cli");
    std::os::unix::fs::symlink(roomd_tests::programs::room_cli(), &link).unwrap();
    let mut agent = cloud.world.launch().env("CLOUDROOM_CLI_PATH", &link).start();
    fs::remove_file(link).unwrap();
    refused(agent.spawn(json!({})), "cli_start_failed");
}

#[test]
fn a_cancelled_read_ends_its_cli() {
    let cloud = cli_cloud();
    let (thread, gate) = (idle_thread(&cloud), cloud.cloudroom.hold_reply(Route::GetThread));
    let mut agent = cloud.agent();
    let call = agent.start("thread_tell", tell_arguments(&thread, json!({})));
    gate.wait_for_request();
    let cli = Process::find(cloud.cli_runs()[0].pid).unwrap();
    agent.cancel(call);
    cli.await_exit();
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}
