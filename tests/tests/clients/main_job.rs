//! Each real agent, set up by `roomd setup`, hands off a job and reads its verified answer.

use roomd_tests::cloudroom::answer_to;
use roomd_tests::{Cloud, Run, eventually, new_request_id};
use serde_json::json;

use crate::agents::{self, CodingAgent};

const PROMPT: &str = "Have the cloud count our tests.";
const JOB: &str = "Count the tests";

fn hands_off_a_job(agent: &CodingAgent) {
    let cloud @ Cloud { world, cloudroom, .. } = &Cloud::new();
    let model = agents::set_up(cloud, agent);
    // Setup has started one, to read the catalog.
    world.roomd(&["shutdown"]).ok();
    assert_eq!(world.daemon_pid(), None);

    let id = new_request_id();
    let [spawn, wait] = ["thread_spawn", "thread_wait"].map(|name| agent.tool(name));
    let calls = agent.hand_off(&id, JOB, json!({"ids": [id]}));
    model.respond(PROMPT, agents::in_order(calls, "All counted."));

    let said = Run::of(&mut agent.command(world, PROMPT)).ok();

    assert!(said.contains("All counted."), "{said}");
    let requests = model.requests();
    let last =
        requests.iter().max_by_key(|request| request.conversation.tool_results.len()).unwrap();
    let seen = &last.conversation;
    assert!(seen.tools.contains(&spawn) && seen.tools.contains(&wait), "{:?}", seen.tools);
    assert!(last.body.contains("cloudroom-handoff"), "the skill was not offered");
    let [.., spawned, waited] = &seen.tool_results[..] else { panic!("{:#?}", seen.tool_results) };
    assert!(spawned.contains(&cloudroom.threads()[0].id), "{spawned}");
    assert!(waited.contains("completed") && waited.contains(&answer_to(JOB)), "{waited}");
    assert_eq!(cloudroom.times_ran(JOB), 1);

    // The daemon that this agent's shim started is still there once the shim has gone.
    let pid = world.daemon_pid().expect("the daemon outlives the agent");
    eventually("the shim has gone", || world.get("/v1/status").json()["clients"] == 0);
    assert_eq!(world.daemon_pid(), Some(pid));
}

#[test]
#[ignore = "needs Pi"]
fn pi_hands_off_a_job() {
    hands_off_a_job(&agents::PI);
}

#[test]
#[ignore = "needs Codex"]
fn codex_hands_off_a_job() {
    hands_off_a_job(&agents::CODEX);
}

#[test]
#[ignore = "needs Claude Code"]
fn manual_claude_code_hands_off_a_job() {
    hands_off_a_job(&agents::CLAUDE);
}

#[test]
#[ignore = "needs Gemini CLI"]
fn manual_gemini_cli_hands_off_a_job() {
    hands_off_a_job(&agents::GEMINI);
}

#[test]
#[ignore = "needs OpenCode"]
fn manual_opencode_hands_off_a_job() {
    hands_off_a_job(&agents::OPENCODE);
}
