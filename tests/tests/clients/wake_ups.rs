//! Each real agent, idle in its interactive interface, goes on by itself when its job ends.

use roomd_tests::cloudroom::{CloudThread, Turns};
use roomd_tests::model::{Conversation, Model, Reply};
use roomd_tests::{Cloud, eventually_some, new_request_id};
use serde_json::json;

use crate::agents::{self, CodingAgent};
use crate::interface::Interface;

const IDLE: &str = "Resting until then.";
const FINISHED: &str = "Here is the result.";

/// One conversation, which has handed off a job and ended its turn.
struct Waiter<'a> {
    interface: Interface,
    model: &'a Model,
    prompt: String,
    request_id: String,
    thread: CloudThread,
    answer: String,
}

impl<'a> Waiter<'a> {
    fn start(cloud: &Cloud, model: &'a Model, agent: &CodingAgent, subject: &str) -> Self {
        let (prompt, request_id) = (format!("Have the cloud count {subject}."), new_request_id());
        let answer = format!("There are many {subject}");
        model.respond(&prompt, script(agent, &request_id, &answer));
        let earlier = Vec::from_iter(cloud.cloudroom.threads().into_iter().map(|thread| thread.id));

        let mut interface = Interface::start(&cloud.world, agent, &prompt);

        let is_new = |thread: &CloudThread| !earlier.contains(&thread.id);
        let thread = eventually_some("the job starts", || {
            cloud.cloudroom.threads().into_iter().find(is_new)
        });
        interface.screen.expect(IDLE);
        Self { interface, model, prompt, request_id, thread, answer }
    }

    /// What the model has been sent in this conversation, oldest first.
    fn requests(&self) -> Vec<Conversation> {
        let all = self.model.requests().into_iter().map(|request| request.conversation);
        all.filter(|seen| seen.user_text.contains(&self.prompt) && !seen.tools.is_empty()).collect()
    }

    fn end_job(&mut self) {
        self.thread.complete(&self.answer);
        self.interface.screen.expect(FINISHED);
    }
}

/// Spawns a job and waits in the background. When woken, it fetches the answer if it lacks it.
fn script(
    agent: &CodingAgent,
    request_id: &str,
    answer: &str,
) -> impl FnMut(&Conversation) -> Reply + use<> {
    let calls =
        agent.hand_off(request_id, "Count", json!({"ids": [request_id], "background": true}));
    let fetch = Reply::call(&agent.tool("thread_wait"), json!({"ids": [request_id], "wait_ms": 0}));
    let (wake_up, answer) = (format!("{request_id}: completed"), answer.to_owned());
    move |seen| {
        let has_answer =
            seen.tool_results.iter().chain([&seen.user_text]).any(|it| it.contains(&answer));
        match calls.get(seen.tool_results.len()) {
            _ if seen.tools.is_empty() => Reply::say("A title"),
            Some(call) => call.clone(),
            None if has_answer => Reply::say(FINISHED),
            None if seen.user_text.contains(&wake_up) => fetch.clone(),
            None => Reply::say(IDLE),
        }
    }
}

fn wakes_each_conversation_for_its_own_job(agent: &CodingAgent) {
    let cloud = &Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    let model = &agents::set_up(cloud, agent);
    (agent.skip_questions)(&cloud.world);
    // Or the daemon would be started by an agent, and be ended with it.
    cloud.agent();
    let [mut first, mut second] =
        ["tests", "modules"].map(|it| Waiter::start(cloud, model, agent, it));
    let requests_while_idle = second.requests().len();

    first.end_job();
    assert_eq!(second.requests().len(), requests_while_idle);

    let requests_of_first = first.requests().len();
    cloud.world.kill_daemon();
    second.end_job();
    assert_eq!(first.requests().len(), requests_of_first);

    // Claude Code gets the result of an MCP task, so it needs no second wait.
    let is_task = agent.name == "claude";
    for waiter in [first, second] {
        let last = waiter.requests().pop().unwrap();
        let waits = last.tool_results.len() - agent.calls_before_wait();
        assert_eq!(waits, if is_task { 1 } else { 2 }, "{:#?}", last.tool_results);
        assert_eq!(last.user_text.matches(&waiter.request_id).count(), 1, "{}", last.user_text);
        assert_eq!(last.user_text.contains(&waiter.answer), is_task, "{}", last.user_text);
    }
}

#[test]
#[ignore = "needs Pi"]
fn pi_is_woken() {
    wakes_each_conversation_for_its_own_job(&agents::PI);
}

#[test]
#[ignore = "needs Codex"]
fn codex_is_woken() {
    wakes_each_conversation_for_its_own_job(&agents::CODEX);
}

#[test]
#[ignore = "needs Claude Code"]
fn manual_claude_code_is_woken() {
    wakes_each_conversation_for_its_own_job(&agents::CLAUDE);
}

#[test]
#[ignore = "needs OpenCode"]
fn manual_opencode_is_woken() {
    wakes_each_conversation_for_its_own_job(&agents::OPENCODE);
}
