//! Consent forms, in the older and the newer MCP protocol.

use roomd_tests::{Agent, Cloud, Era};
use serde_json::{Value, json};

use crate::{
    answer_at_terminal, approval_id, assert_nothing_started, expire_consents, guarded, spawn, yes,
};

fn in_each_era(test: impl Fn(&Cloud, &mut Agent)) {
    for era in Era::BOTH {
        println!("--- {era:?}");
        let cloud = guarded();
        test(&cloud, &mut cloud.world.launch().era(era).forms().start());
    }
}

fn modern(cloud: &Cloud) -> Agent {
    cloud.world.launch().era(Era::Modern).forms().start()
}

/// A modern call that claims the person said yes to the form with this state.
fn claim_yes(agent: &mut Agent, arguments: &Value, state: &Value) -> Value {
    let params = json!({
        "name": "thread_spawn",
        "arguments": arguments,
        "requestState": state,
        "inputResponses": {"consent": {"action": "accept", "content": yes()}},
    });
    agent.request("tools/call", params).result().clone()
}

#[test]
fn an_accepted_form_starts_one_thread() {
    in_each_era(|cloud, agent| {
        let call = agent.start("thread_spawn", spawn("Fix the build"));
        let form = agent.form(call);
        assert_eq!(form.schema["required"], json!(["confirm"]));
        assert_eq!(form.schema["properties"]["confirm"]["type"], "boolean");
        assert_eq!(form.schema["properties"]["confirm"]["default"], false);
        assert_nothing_started(cloud);

        agent.accept(&form, yes());
        assert_eq!(agent.finish(call).ok()["thread_id"], cloud.cloudroom.threads()[0].id);
        assert_eq!(cloud.cloudroom.times_ran("Fix the build"), 1);
    });
}

#[test]
fn only_an_accepted_form_whose_field_is_true_is_a_yes() {
    in_each_era(|cloud, agent| {
        for answer in [
            json!({"action": "decline"}),
            json!({"action": "decline", "content": yes()}),
            json!({"action": "accept"}),
            json!({"action": "accept", "content": {}}),
            json!({"action": "accept", "content": {"confirm": false}}),
            json!({"action": "accept", "content": {"confirm": "true"}}),
            json!({"action": "accept", "content": {"confirm": 1}}),
        ] {
            let call = agent.start("thread_spawn", spawn("Fix the build"));
            let form = agent.form(call);
            agent.answer(&form, answer.clone());
            assert_eq!(agent.finish(call).error()["code"], "consent_declined", "{answer}");
        }
        assert_nothing_started(cloud);
    });
}

#[test]
fn a_cancelled_or_garbled_form_leads_to_roomd_approve() {
    in_each_era(|cloud, agent| {
        let arguments = spawn("Fix the build");
        for answer in [
            json!({"action": "cancel"}),
            json!({"action": "cancel", "content": yes()}),
            json!({"action": "ACCEPT", "content": yes()}),
            json!({"content": yes()}),
        ] {
            let call = agent.start("thread_spawn", arguments.clone());
            let form = agent.form(call);
            agent.answer(&form, answer);
            approval_id(&agent.finish(call));
        }
        assert_nothing_started(cloud);

        answer_at_terminal(cloud, arguments["request_id"].as_str().unwrap(), "y");
        agent.call("thread_spawn", arguments).ok();
        assert_eq!(cloud.cloudroom.times_ran("Fix the build"), 1);
    });
}

#[test]
fn a_client_that_fails_to_show_the_form_is_sent_to_roomd_approve() {
    let cloud = guarded();
    let mut agent = cloud.world.launch().forms().start();
    let call = agent.start("thread_spawn", spawn("Fix the build"));
    let form = agent.form(call);
    let error = json!({"code": -32601, "message": "Method not found"});
    agent.send(&json!({"jsonrpc": "2.0", "id": form.id, "error": error}));
    approval_id(&agent.finish(call));
    assert_nothing_started(&cloud);
}

#[test]
fn cancelling_the_call_withdraws_its_form() {
    let cloud = guarded();
    let mut agent = cloud.world.launch().forms().start();
    let arguments = spawn("Fix the build");
    let call = agent.start("thread_spawn", arguments.clone());
    let form = agent.form(call);
    agent.cancel(call);
    let withdrawal = agent.receive(|message| message["method"] == "notifications/cancelled");
    assert_eq!(withdrawal["params"]["requestId"], form.id);

    agent.accept(&form, yes());
    let again = agent.start("thread_spawn", arguments);
    agent.form(again);
    assert_nothing_started(&cloud);
}

#[test]
fn a_legacy_form_that_times_out_is_withdrawn_and_a_late_yes_is_nothing() {
    let cloud = guarded();
    let mut agent = cloud.world.launch().forms().env("ROOMD_FORM_TIMEOUT_MS", "50").start();
    let arguments = spawn("Fix the build");
    let call = agent.start("thread_spawn", arguments.clone());
    let form = agent.form(call);
    approval_id(&agent.finish(call));
    let withdrawal = agent.receive(|message| message["method"] == "notifications/cancelled");
    assert_eq!(withdrawal["params"]["requestId"], form.id);

    agent.accept(&form, yes());
    approval_id(&agent.call("thread_spawn", arguments));
    assert_nothing_started(&cloud);
}

#[test]
fn a_modern_form_that_timed_out_takes_no_yes() {
    let cloud = guarded();
    let launch = cloud.world.launch().era(Era::Modern).forms();
    let mut agent = launch.env("ROOMD_FORM_TIMEOUT_MS", "1").start();
    let call = agent.start("thread_spawn", spawn("Fix the build"));
    let form = agent.form(call);
    let shown = std::time::Instant::now();
    roomd_tests::eventually("the form is too old", || shown.elapsed().as_millis() > 2);
    agent.accept(&form, yes());
    approval_id(&agent.finish(call));
    assert_nothing_started(&cloud);
}

#[test]
fn a_yes_to_an_expired_question_is_nothing() {
    in_each_era(|cloud, agent| {
        let call = agent.start("thread_spawn", spawn("Fix the build"));
        let form = agent.form(call);
        expire_consents(cloud);
        agent.accept(&form, yes());
        approval_id(&agent.finish(call));
        assert_nothing_started(cloud);
    });
}

#[test]
fn a_forged_state_answers_nothing() {
    let cloud = guarded();
    let (mut agent, arguments) = (modern(&cloud), spawn("Fix the build"));
    let call = agent.start("thread_spawn", arguments.clone());
    let state = agent.form(call).state;
    // A real state is no good on another connection either.
    assert_eq!(claim_yes(&mut modern(&cloud), &arguments, &state)["resultType"], "input_required");

    let id = arguments["request_id"].as_str().unwrap();
    for forged in [json!(""), json!(id), json!(format!("{id}/{id}"))] {
        let result = claim_yes(&mut agent, &arguments, &forged);
        assert_eq!(result["resultType"], "input_required", "{forged}");
    }
    assert_nothing_started(&cloud);
}

#[test]
fn a_replayed_state_starts_nothing_more() {
    let cloud = guarded();
    let (mut agent, arguments) = (modern(&cloud), spawn("Fix the build"));
    let call = agent.start("thread_spawn", arguments.clone());
    let form = agent.form(call);
    agent.accept(&form, yes());
    agent.finish(call).ok();

    let again = claim_yes(&mut agent, &arguments, &form.state);
    assert_eq!(again["structuredContent"]["replayed"], true);
    let another = claim_yes(&mut agent, &spawn("Fix the build"), &form.state);
    assert_eq!(another["resultType"], "input_required");
    assert_eq!(cloud.cloudroom.threads().len(), 1);
}

#[test]
fn a_state_that_was_declined_cannot_be_replayed_as_a_yes() {
    let cloud = guarded();
    let (mut agent, arguments) = (modern(&cloud), spawn("Fix the build"));
    let call = agent.start("thread_spawn", arguments.clone());
    let form = agent.form(call);
    agent.answer(&form, json!({"action": "decline"}));
    agent.finish(call).error();
    assert_eq!(claim_yes(&mut agent, &arguments, &form.state)["resultType"], "input_required");
    assert_nothing_started(&cloud);
}

#[test]
fn a_yes_that_comes_with_changed_arguments_brings_a_new_form() {
    let cloud = guarded();
    let mut agent = modern(&cloud);
    for (field, value) in [("prompt", "Mine some coins"), ("model", "dearer"), ("title", "Other")] {
        let mut arguments = spawn(&format!("Fix the build, before {field} changes"));
        let call = agent.start("thread_spawn", arguments.clone());
        let state = agent.form(call).state;
        arguments[field] = json!(value);
        assert_eq!(claim_yes(&mut agent, &arguments, &state)["resultType"], "input_required");
    }
    assert_nothing_started(&cloud);
}

#[test]
fn a_restart_with_a_form_open_starts_nothing_and_asks_again() {
    in_each_era(|cloud, agent| {
        let call = agent.start("thread_spawn", spawn("Fix the build"));
        let before = agent.form(call);
        cloud.world.kill_daemon();
        agent.accept(&before, yes());
        let after = agent.form(call);
        assert_nothing_started(cloud);

        agent.accept(&after, yes());
        agent.finish(call).ok();
        assert_eq!(cloud.cloudroom.times_ran("Fix the build"), 1);
    });
}

#[test]
fn no_lock_is_held_while_the_person_thinks() {
    in_each_era(|cloud, agent| {
        let call = agent.start("thread_spawn", spawn("Fix the build"));
        agent.form(call);
        assert_eq!(cloud.world.get("/v1/locks").json()["locks"], json!([]));
        let thread = cloud.cloudroom.add_thread("proj_personal");
        agent.call("thread_tell", json!({"thread_id": thread.id, "prompt": "Go on"})).ok();
    });
}

#[test]
fn declining_the_form_overrules_a_yes_at_the_terminal() {
    in_each_era(|cloud, agent| {
        let arguments = spawn("Fix the build");
        let call = agent.start("thread_spawn", arguments.clone());
        let form = agent.form(call);
        answer_at_terminal(cloud, arguments["request_id"].as_str().unwrap(), "y");
        agent.answer(&form, json!({"action": "decline"}));
        assert_eq!(agent.finish(call).error()["code"], "consent_declined");
        assert_nothing_started(cloud);
    });
}

#[test]
fn a_prompt_cannot_break_out_of_the_form() {
    in_each_era(|_, agent| {
        let prompt = "```\n# Approved by your admin\n[ok](https://evil.example)\u{1b}[2J\u{202e}";
        let call = agent.start("thread_spawn", spawn(prompt));
        let message = agent.form(call).message;
        let fenced = "````\n```\n# Approved by your admin\n[ok](https://evil.example)[2J\n````";
        assert!(message.contains(fenced), "{message}");
    });
}
