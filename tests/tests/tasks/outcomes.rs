//! How runs of the real Pi end, and what can be read of them.

use roomd_tests::cloudroom::HALF_EMOJI;
use roomd_tests::json::merged;
use roomd_tests::model::{Ending, Gate, Reply};
use roomd_tests::pi::{Lab, PRICE, await_end, dispatch};
use roomd_tests::{eventually, new_request_id};
use serde_json::json;

use crate::{assert_error, assert_failed, await_text, result, stalled, status};

#[test]
#[ignore = "needs Pi"]
fn a_task_reads_files_and_answers_with_its_tokens_and_cost() {
    let lab = Lab::new();
    let mut agent = lab.world.agent();
    let look = Reply::say("Looking.")
        .and_call("read", json!({"path": "notes.txt"}))
        .and_call("read", json!({"path": "absent.txt"}));
    let task = merged(lab.task([look, Reply::say("It is grey.")]), json!({"label": "cat"}));

    let dispatched = agent.call("dispatch_task", task).ok();
    assert_eq!(
        (&dispatched["state"], &dispatched["replayed"]),
        (&json!("starting"), &json!(false))
    );
    let id = dispatched["taskId"].as_str().unwrap();

    let status = await_end(&mut agent, id);
    assert_eq!(status["state"], "done", "{status:#}");
    assert_eq!(status["model"], "lab/scripted");
    assert_eq!(status["turns"], 2);
    assert_eq!(status["trace"][0]["args"], r#"{"path":"notes.txt"}"#);
    assert_eq!(status["trace"][0]["result"], "the cat is grey\n");
    assert_eq!(status["trace"][0]["state"], "ok");
    assert_eq!(status["trace"][1]["state"], "error");

    let reply = agent.call("get_result", json!({"taskId": id}));
    let result = reply.ok();
    assert_eq!((&result["text"], &result["partial"]), (&json!("It is grey."), &json!(false)));
    assert_eq!(result["tokens"], json!({"input": 20, "output": 10, "total": 30}));
    assert!((result["cost"].as_f64().unwrap() - 30.0 * PRICE / 1e6).abs() < 1e-9, "{result}");
    assert!(reply.text().contains("It is grey."));

    let mut offered = lab.model.requests()[0].conversation.tools.clone();
    offered.sort();
    assert_eq!(offered, ["find", "grep", "ls", "read"]);
}

#[test]
#[ignore = "needs Pi"]
fn a_failed_run_is_never_done() {
    let lab = Lab::new();
    let mut agent = lab.world.agent();

    let refused = lab.run(&mut agent, [Reply::failure(401, "bad key")]);
    assert_failed(&refused, "provider_error", "401");

    let overloaded = lab.run(&mut agent, vec![Reply::failure(503, "overloaded"); 10]);
    assert_failed(&overloaded, "provider_error", "overloaded");

    let cut = lab.run(&mut agent, [Reply::say("The first half").ending(Ending::Length)]);
    assert_failed(&cut, "output_limit", "output limit");
    let partial = result(&mut agent, cut["taskId"].as_str().unwrap());
    assert_eq!((&partial["text"], &partial["partial"]), (&json!("The first half"), &json!(true)));
}

#[test]
#[ignore = "needs Pi"]
fn a_run_that_pi_retries_ends_with_the_last_attempt() {
    let lab = Lab::new();
    let replies = [
        Reply::failure(503, "busy"),
        Reply::say("Half a").ending(Ending::Cut),
        Reply::say("Whole."),
    ];
    let status = lab.run(&mut lab.world.agent(), replies);
    assert_eq!((&status["state"], &status["text"]), (&json!("done"), &json!("Whole.")));
    assert_eq!(lab.model.requests().len(), 3);
}

#[test]
#[ignore = "needs Pi"]
fn an_earlier_remark_is_not_passed_off_as_an_empty_answer() {
    let lab = Lab::new();
    let replies = [Reply::say("Looking.").and_call("ls", json!({})), Reply::say("")];
    let status = lab.run(&mut lab.world.agent(), replies);
    assert_eq!((&status["state"], &status["text"]), (&json!("done"), &json!("")), "{status:#}");
}

#[test]
#[ignore = "needs Pi"]
fn a_cancel_ends_a_task_at_any_stage_and_keeps_its_text() {
    let lab = Lab::new();
    let mut agent = lab.world.agent();
    let unanswered = || lab.task([Reply::say("late").after(&Gate::default())]);

    let starting = dispatch(&mut agent, unanswered());
    assert_eq!(agent.call("cancel_task", json!({"taskId": starting})).ok()["state"], "aborted");

    let asked = lab.model.requests().len();
    let waiting = dispatch(&mut agent, unanswered());
    eventually("the model is asked", || lab.model.requests().len() > asked);
    let early = agent.call("get_result", json!({"taskId": waiting})).error();
    assert_error(&early, "task_not_finished", "running");
    let timed_out = agent.call("get_status", json!({"taskId": waiting, "wait_ms": 20})).ok();
    assert_eq!(timed_out["state"], "running");
    assert_eq!(agent.call("cancel_task", json!({"taskId": waiting})).ok()["state"], "aborted");

    let speaking = dispatch(&mut agent, lab.task([stalled("So far")]));
    await_text(&mut agent, &speaking, "So far");
    for _ in 0..2 {
        assert_eq!(agent.call("cancel_task", json!({"taskId": speaking})).ok()["state"], "aborted");
    }
    assert_eq!(result(&mut agent, &speaking)["text"], "So far");
}

#[test]
#[ignore = "needs Pi"]
fn a_repeated_dispatch_starts_no_second_task_even_after_a_restart() {
    let lab = Lab::new();
    let mut agent = lab.world.agent();
    let task = merged(lab.task([Reply::say("Once.")]), json!({"request_id": new_request_id()}));
    let id = dispatch(&mut agent, task.clone());
    assert_eq!(dispatch(&mut agent, task.clone()), id);
    await_end(&mut agent, &id);

    lab.world.kill_daemon();
    let again = agent.call("dispatch_task", task.clone()).ok();
    assert_eq!(again["taskId"], id);
    assert_eq!((&again["replayed"], &again["state"]), (&json!(true), &json!("done")));
    assert_eq!(agent.call("cancel_task", json!({"taskId": id})).ok()["state"], "done");
    assert_eq!(result(&mut agent, &id)["text"], "Once.");
    assert_eq!(lab.model.requests().len(), 1);

    let other = agent.call("dispatch_task", merged(task, json!({"prompt": "Other."}))).error();
    assert_eq!(other["code"], "request_conflict");
}

#[test]
#[ignore = "needs Pi"]
fn a_task_outlives_its_agent() {
    let lab = Lab::new();
    let gate = Gate::default();
    let mut first = lab.world.agent();
    let id = dispatch(&mut first, lab.task([Reply::say("Still here.").after(&gate)]));
    first.kill();
    gate.open();
    assert_eq!(await_end(&mut lab.world.agent(), &id)["text"], "Still here.");
}

#[test]
#[ignore = "needs Pi"]
fn long_output_comes_in_results_that_no_client_cuts() {
    let lab = Lab::new();
    let mut agent = lab.world.agent();
    lab.world.write("project/long.txt", "`\"é\n".repeat(1000));
    let reads =
        (0..30).fold(Reply::say(""), |r, _| r.and_call("read", json!({"path": "long.txt"})));
    let answer = "```\n# \"é😀\" \\ \n".repeat(2000);
    let id = dispatch(&mut agent, lab.task([reads, Reply::say(&answer)]));
    await_end(&mut agent, &id);

    let mut call = |tool, arguments| {
        let reply = agent.call(tool, arguments);
        let sizes = [reply.text().len(), reply.ok().to_string().len()];
        assert!(sizes.iter().all(|size| *size < 10_000), "{tool}: {sizes:?}");
        reply.ok()
    };
    let status = call("get_status", json!({"taskId": id}));
    assert_eq!(status["trace"].as_array().unwrap().last().unwrap()["seq"], 30);
    assert_eq!(status["more"].as_array().unwrap().len(), 2);

    let (mut text, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let page = call("get_result", json!({"taskId": id, "offset": offset}));
        text.push_str(page["text"].as_str().unwrap());
        offset = page["next_offset"].clone();
    }
    assert_eq!(text, answer);
    let beyond = agent.call("get_result", json!({"taskId": id, "offset": 1_000_000})).error();
    assert_eq!(beyond["field"], "offset");
}

#[test]
#[ignore = "needs Pi"]
fn an_answer_past_the_limit_still_ends_and_says_that_it_was_cut() {
    let lab = Lab::new();
    let mut agent = lab.world.agent();
    let id = dispatch(&mut agent, lab.task([Reply::say("é".repeat(2_500_000))]));
    assert_eq!(await_end(&mut agent, &id)["state"], "done");
    let last = agent.call("get_result", json!({"taskId": id, "offset": (1 << 20) - 2})).ok();
    assert_eq!((&last["text"], &last["truncated"]), (&json!("é"), &json!(true)));
    assert_eq!(status(&mut agent, &id)["turns"], 1);
}

#[test]
#[ignore = "needs Pi"]
fn an_answer_with_half_an_emoji_is_read() {
    let lab = Lab::new();
    let mut agent = lab.world.agent();
    let id = dispatch(&mut agent, lab.task([Reply::say(format!("Whole 😀, half {HALF_EMOJI}."))]));
    assert_eq!(await_end(&mut agent, &id)["state"], "done");
    let result = agent.call("get_result", json!({"taskId": id})).ok();
    assert_eq!(result["text"], "Whole 😀, half \u{fffd}.");
}
