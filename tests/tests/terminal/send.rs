//! `spawn`, `tell` and `stop`.

use roomd_tests::{Cloud, Run, new_request_id};

use crate::{error, json, roomd, running, text, titled, with_input};

#[test]
fn spawn_passes_every_option_on() {
    let cloud = Cloud::new();
    let project = cloud.cloudroom.add_project("acme/shop");
    let options = "--title Checkout --repo acme/shop --base-branch dev --provider codex --model gpt-x --reasoning-level low";
    let arguments: Vec<&str> = ["spawn", "Fix it"].into_iter().chain(options.split(' ')).collect();
    let thread = cloud.cloudroom.thread(&text(&json(&cloud.world, &arguments)["thread_id"]));

    let execution = thread.execution();
    assert_eq!(
        [&*execution.provider, &*execution.model, &*execution.reasoning],
        ["codex", "gpt-x", "low"]
    );
    assert_eq!(thread.base_branch().as_deref(), Some("dev"));
    assert_eq!([&thread.json()["title"], &thread.json()["projectId"]], ["Checkout", &project]);
    assert_eq!(cloud.cloudroom.times_ran("Fix it"), 1);
}

#[test]
fn a_prompt_from_standard_input_arrives_unchanged() {
    Cloud::each(|cloud| {
        let thread = titled(cloud, "Notes");
        let (first, second) = ("--first\n\t한국어 $(x)\n", "second\n");
        with_input(&cloud.world, &["spawn"], first).ok();
        with_input(&cloud.world, &["tell", &thread.id, "-"], second).ok();
        assert_eq!([first, second].map(|prompt| cloud.cloudroom.times_ran(prompt)), [1, 1]);
    });
}

#[test]
fn a_bad_prompt_is_refused_and_nothing_is_sent() {
    let cloud = Cloud::new();
    let too_long = "é".repeat(30_000).into_bytes();
    for (input, rule) in [(vec![], "blank"), (vec![0xff, b'x'], "UTF-8 text"), (too_long, "48,000")]
    {
        let said = with_input(&cloud.world, &["spawn"], input).failed();
        assert!(said.contains("prompt: must") && said.contains(rule), "{said}");
    }
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}

#[test]
fn a_command_repeated_under_its_request_id_is_delivered_once() {
    let cloud = Cloud::new();
    let (thread, id) = (titled(&cloud, "Notes"), new_request_id());
    let tell = || json(&cloud.world, &["tell", &thread.id, "Once", "--request-id", &id]);
    assert_eq!([&tell()["replayed"], &tell()["replayed"]], [false, true]);
    assert_eq!(cloud.cloudroom.times_ran("Once"), 1);

    cloud.world.roomd(&["tell", &thread.id, "Twice"]).ok();
    cloud.world.roomd(&["tell", &thread.id, "Twice"]).ok();
    assert_eq!(cloud.cloudroom.times_ran("Twice"), 2);
}

#[test]
fn with_wait_or_quiet_the_output_is_only_what_a_script_wants() {
    let cloud = Cloud::new();
    let thread = cloud.world.roomd(&["spawn", "-q", "One"]).ok();
    assert_eq!(thread, format!("{}\n", cloud.cloudroom.threads()[0].id));
    let request = cloud.world.roomd(&["tell", "-q", thread.trim(), "Two"]).ok();
    assert_eq!(
        cloud.world.roomd(&["tell", "--wait", thread.trim(), "Three"]).ok(),
        "Done: Three\n"
    );
    assert_eq!(cloud.world.roomd(&["wait", request.trim()]).ok(), "Done: Two\n");
}

#[test]
fn a_steer_joins_the_running_turn() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "Go");
    cloud.world.roomd(&["tell", &thread.id, "Left", "--mode", "steer"]).ok();
    assert_eq!(thread.instructions()[1].turn_id, thread.running_turn());
}

#[test]
fn stop_withdraws_one_request_or_stops_and_clears_the_queue() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "Go");
    let told = ["A", "B"].map(|prompt| json(&cloud.world, &["tell", &thread.id, prompt]));

    let request = text(&told[0]["request_id"]);
    cloud.world.roomd(&["stop", &thread.id, "--cancel-request", &request[..8]]).ok();
    assert_eq!((thread.waiting(), thread.running_turn().is_some()), (vec!["B".to_owned()], true));

    cloud.world.roomd(&["stop", &thread.id, "--clear-queue"]).ok();
    assert_eq!((thread.waiting(), thread.running_turn()), (vec![], None));
}

#[test]
fn a_spawn_that_needs_consent_asks_only_on_a_terminal() {
    let cloud = Cloud::new();
    cloud.world.set("ROOMD_CONFIRM_SPAWN", "*");
    assert_eq!(error(&cloud.world, &["spawn", "Piped"])["code"], "needs_confirmation");

    let mut terminal = cloud.world.roomd_on_terminal(&["spawn", "Typed"]);
    assert!(terminal.answer("y").contains("Typed"));
    assert!(terminal.ok().contains("Started thr_"));
    assert_eq!(["Piped", "Typed"].map(|prompt| cloud.cloudroom.times_ran(prompt)), [0, 1]);
}

#[test]
fn a_prompt_with_unread_input_is_refused_and_the_input_is_left_unread() {
    let cloud = Cloud::new();
    let thread = titled(&cloud, "Notes");
    cloud.world.write("diff", "+line\n");
    let tell = format!("roomd tell {} Review", thread.id);
    for command in ["roomd spawn Review", &tell] {
        for script in [
            format!("{{ {command}; echo $?; cat; }} <diff"),
            format!("cat diff | {{ {command}; echo $?; cat; }}"),
            format!("(sleep 0.3; cat diff) | {{ {command}; echo $?; cat; }}"),
        ] {
            let run = Run::of(cloud.world.command("sh").args(["-c", &script]));
            assert_eq!(run.stdout, "1\n+line\n", "{script}");
            assert!(run.stderr.contains("`-`") && run.stderr.contains("</dev/null"), "{run:?}");
        }
    }
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}

#[test]
fn a_trailing_dash_appends_the_input_to_the_prompt() {
    let cloud = Cloud::new();
    let thread = titled(&cloud, "Notes");
    with_input(&cloud.world, &["spawn", "Review", "-"], "+one\n").ok();
    with_input(&cloud.world, &["tell", &thread.id, "Review", "-"], "+two\n").ok();
    with_input(&cloud.world, &["spawn", "Alone", "-"], "").ok();
    let prompts = ["Review\n\n+one\n", "Review\n\n+two\n", "Alone"];
    assert_eq!(prompts.map(|prompt| cloud.cloudroom.times_ran(prompt)), [1, 1, 1]);
}

#[test]
fn empty_input_or_an_idle_pipe_does_not_hold_a_prompt_back() {
    let cloud = Cloud::new();
    with_input(&cloud.world, &["spawn", "Empty"], "").ok();
    let (idle, _writer) = std::io::pipe().unwrap();
    let run = Run::of(roomd(&cloud.world, &["spawn", "Idle"]).stdin(idle));
    assert!(run.status.success() && run.stderr.contains("was not read"), "{run:?}");
    assert_eq!(["Empty", "Idle"].map(|prompt| cloud.cloudroom.times_ran(prompt)), [1, 1]);
}
