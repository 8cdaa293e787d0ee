//! `background: true` in Codex, with a stand-in for `codex queue`.

use std::fs;

use roomd_tests::{Agent, Cloud, Era, World, eventually, new_request_id};
use serde_json::{Value, json};

use crate::Job;

const CODEX: &str = r#"#!/bin/sh
if [ "$2" = --help ]; then echo 'Usage: codex queue --thread <THREAD>'; exit; fi
printf '%s\0' "$3 $5" >>"$HOME/queued"
"#;

/// An agent whose `PATH` has nothing but this script as `codex`, if one is given.
fn agent_with(world: &World, script: Option<&str>) -> Agent {
    let folder = world.home().join(new_request_id());
    if let Some(script) = script {
        // A file that this process had open for writing might not be runnable yet.
        let mut install = world.command("install");
        fs::create_dir(&folder).unwrap();
        install.arg(world.write("draft", script)).arg(folder.join("codex"));
        assert!(install.status().unwrap().success());
    }
    world.launch().era(Era::Modern).env("PATH", folder).start()
}

/// Calls `thread_wait` as Codex does, and gives `will_wake`.
fn wait(agent: &mut Agent, job: &Job, conversation: &str, source: &str, trigger: &str) -> Value {
    let turn = json!({"thread_source": source, "turn_trigger": trigger});
    let meta = json!({"threadId": conversation, "x-codex-turn-metadata": turn});
    let call = json!({"name": "thread_wait", "arguments": job.in_background(), "_meta": meta});
    agent.request("tools/call", call).ok()["will_wake"].take()
}

/// Each is a conversation's id, a space and the message.
fn queued(world: &World) -> Vec<String> {
    let all = fs::read_to_string(world.home().join("queued")).unwrap_or_default();
    all.split_terminator('\0').map(str::to_owned).collect()
}

#[test]
fn each_conversation_of_one_server_is_woken_once_and_for_its_own_wait() {
    let cloud = Cloud::new();
    let mut agent = agent_with(&cloud.world, Some(CODEX));
    let waits = [(); 3].map(|()| (new_request_id(), Job::start(&cloud, &mut agent)));
    for (conversation, job) in waits.iter().chain(&waits) {
        assert_eq!(wait(&mut agent, job, conversation, "user", "user"), true);
    }

    for (index, (conversation, job)) in waits.iter().enumerate() {
        job.thread.complete("Done.");
        eventually("it is woken", || queued(&cloud.world).len() > index);
        let message = &queued(&cloud.world)[index];
        assert!(message.starts_with(conversation) && message.contains(&job.id), "{message}");
        cloud.world.kill_daemon();
    }

    waits[0].1.look(&mut agent);
    assert_eq!(queued(&cloud.world).len(), waits.len());
}

#[test]
fn a_queue_command_that_fails_is_tried_again() {
    let cloud = Cloud::new();
    let fail_once = "[ -e tried ] || { echo >tried; exit 1; }\nprintf";
    let mut agent = agent_with(&cloud.world, Some(&CODEX.replace("printf", fail_once)));
    let job = Job::start(&cloud, &mut agent);
    assert_eq!(wait(&mut agent, &job, &new_request_id(), "user", "user"), true);
    job.thread.complete("Done.");
    eventually("it is woken", || queued(&cloud.world).len() == 1);
}

#[test]
fn no_wake_up_is_promised_where_none_could_arrive() {
    let cloud = Cloud::new();
    cloud.world.set("ROOMD_MAX_WAIT_MS", "1000");
    let job = Job::start(&cloud, &mut cloud.agent());
    let (id, older_codex) = (new_request_id(), "#!/bin/sh\necho 'Usage: codex [PROMPT]'\n");

    for (script, conversation, source, trigger) in [
        (Some(CODEX), id.as_str(), "user", "exec"),
        (Some(CODEX), &id, "subagent", "user"),
        (Some(CODEX), "--last", "user", "user"),
        (Some(older_codex), &id, "user", "user"),
        (None, &id, "user", "user"),
    ] {
        let mut agent = agent_with(&cloud.world, script);
        let will_wake = wait(&mut agent, &job, conversation, source, trigger);
        assert_eq!(will_wake, false, "{script:?} {conversation} {source} {trigger}");
    }
}
