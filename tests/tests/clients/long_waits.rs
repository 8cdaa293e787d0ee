//! Each real agent, run headless, waits with one call for a job that outlasts its timeout.
//!
//! The job takes 65 s. That is more than roomd's default limit, and more than the default timeout
//! of Pi and OpenCode. The other agents' defaults are 5 minutes or more, so they are scaled down:
//! every entry has a timeout of 5 s before `roomd setup` upgrades it. `LONG_JOB_SECONDS` sets
//! another length.

use std::time::Duration;
use std::{env, thread};

use roomd_tests::cloudroom::Turns;
use roomd_tests::{Cloud, Run, eventually, new_request_id};
use serde_json::json;

use crate::agents::{self, CodingAgent};

const PROMPT: &str = "Have the cloud run the slow suite.";
const ANSWER: &str = "All 900 tests pass";

fn waits_with_one_call(agent: &CodingAgent) {
    let cloud @ Cloud { world, cloudroom, .. } = &Cloud::new();
    cloudroom.set_turns(Turns::Hold);
    let model = agents::set_up(cloud, agent);
    // In seconds and in milliseconds alike.
    agent.edit_settings(world, |text| text.replace(": 3660", ": 5").replace("= 3660", "= 5"));
    assert!(world.roomd(&["doctor"]).stdout.contains("timeout is 5 s"));
    world.roomd(&["setup", agent.name]).ok();

    let id = new_request_id();
    let calls = agent.hand_off(&id, "Run it", json!({"ids": [id], "background": true}));
    model.respond(PROMPT, agents::in_order(calls, "It passed."));
    let seconds = env::var("LONG_JOB_SECONDS").map_or(65, |text| text.parse().unwrap());
    let most_results = || {
        let results = model.requests().into_iter().map(|request| request.conversation.tool_results);
        results.max_by_key(Vec::len).unwrap_or_default()
    };

    thread::scope(|scope| {
        scope.spawn(|| {
            eventually("the wait begins", || most_results().len() >= agent.calls_before_wait());
            thread::sleep(Duration::from_secs(seconds));
            cloudroom.threads()[0].complete(ANSWER);
        });
        Run::of(&mut agent.command(world, PROMPT)).ok();
    });

    let results = most_results();
    let [waited] = &results[agent.calls_before_wait()..] else { panic!("{results:#?}") };
    assert!(waited.contains(ANSWER), "{waited}");
    let promises_nothing = ["will_wake: false", r#""will_wake":false"#];
    assert!(promises_nothing.iter().any(|words| waited.contains(words)), "{waited}");
}

#[test]
#[ignore = "needs Pi"]
fn pi_waits_with_one_call() {
    waits_with_one_call(&agents::PI);
}

#[test]
#[ignore = "needs Codex"]
fn codex_waits_with_one_call() {
    waits_with_one_call(&agents::CODEX);
}

#[test]
#[ignore = "needs Claude Code"]
fn manual_claude_code_waits_with_one_call() {
    waits_with_one_call(&agents::CLAUDE);
}

#[test]
#[ignore = "needs Gemini CLI"]
fn manual_gemini_cli_waits_with_one_call() {
    waits_with_one_call(&agents::GEMINI);
}

#[test]
#[ignore = "needs OpenCode"]
fn manual_opencode_waits_with_one_call() {
    waits_with_one_call(&agents::OPENCODE);
}
