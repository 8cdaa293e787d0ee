//! `thread_wait` on a request that needs the person's consent.

use roomd_tests::cloudroom::answer_to;
use roomd_tests::{Agent, Call};
use serde_json::{Value, json};

use crate::{answer_at_terminal, approval_id, assert_nothing_started, guarded, spawn};

fn start_wait(agent: &mut Agent, id: &str) -> Call {
    agent.start("thread_wait", json!({"ids": [id]}))
}

/// The only row of a wait that must not have timed out.
#[track_caller]
fn finish_wait(agent: &mut Agent, call: Call) -> Value {
    let mut waited = agent.finish(call).ok();
    assert_eq!(waited["timed_out"], false, "{waited}");
    waited["results"][0].take()
}

#[track_caller]
fn wait(agent: &mut Agent, id: &str) -> Value {
    let call = start_wait(agent, id);
    finish_wait(agent, call)
}

#[test]
fn each_connection_is_told_once_that_the_person_is_needed_and_then_waits() {
    let cloud = guarded();
    let id = approval_id(&cloud.agent().call("thread_spawn", spawn("Fix the build")));
    for mut agent in [cloud.agent(), cloud.agent()] {
        let row = wait(&mut agent, &id);
        assert_eq!(row["state"], "needs_input", "{row}");
        assert!(row["error"].to_string().contains(&format!("roomd approve {id}")), "{row}");

        let again = agent.call("thread_wait", json!({"ids": [id], "wait_ms": 300})).ok();
        assert_eq!(again["timed_out"], true, "{again}");
        assert_eq!(again["results"][0]["state"], "needs_input", "{again}");
    }
}

#[test]
fn a_declined_request_is_cancelled() {
    let cloud = guarded();
    let (mut agent, arguments) = (cloud.agent(), spawn("Fix the build"));
    let id = approval_id(&agent.call("thread_spawn", arguments.clone()));
    wait(&mut agent, &id);
    let waiting = start_wait(&mut agent, &id);
    answer_at_terminal(&cloud, &id, "n");

    let row = finish_wait(&mut agent, waiting);
    assert_eq!(row["state"], "cancelled", "{row}");
    assert!(row["error"].to_string().contains("declined"), "{row}");
    assert_eq!(wait(&mut cloud.agent(), &id)["state"], "cancelled");

    assert_eq!(agent.call("thread_spawn", arguments).error()["code"], "consent_declined");
    assert_eq!(wait(&mut agent, &id)["state"], "cancelled");
    assert_nothing_started(&cloud);
}

#[test]
fn an_approved_request_is_paused_until_its_call_is_repeated() {
    let cloud = guarded();
    let (mut agent, arguments) = (cloud.agent(), spawn("Fix the build"));
    let id = approval_id(&agent.call("thread_spawn", arguments.clone()));
    wait(&mut agent, &id);
    let waiting = start_wait(&mut agent, &id);
    answer_at_terminal(&cloud, &id, "y");

    let row = finish_wait(&mut agent, waiting);
    assert_eq!(row["state"], "paused", "{row}");
    assert!(row["error"].to_string().to_lowercase().contains("repeat"), "{row}");
    assert_eq!(wait(&mut cloud.agent(), &id)["state"], "paused");
    assert_nothing_started(&cloud);

    agent.call("thread_spawn", arguments).ok();
    assert_eq!(wait(&mut agent, &id)["answer"]["text"], answer_to("Fix the build"));
}
