//! `issue_file`, when one of its halves fails or the call is repeated.

use roomd_tests::cloudroom::{Fault, Route, Turns};
use roomd_tests::github::{Write, WriteFault};
use roomd_tests::{Cloud, Reply, eventually, new_request_id};
use serde_json::{Value, json};

use crate::{cloud_and_github, file, issue, with};

const REFUSAL: Fault = Fault::FailBefore(400, "invalid_request");

/// `[filed, started]`
#[track_caller]
fn halves(reply: &Reply) -> Value {
    let said = if reply.is_error() { reply.error() } else { reply.ok() };
    json!([said.get("filed").expect("filed"), said.get("started").expect("started")])
}

#[test]
#[ignore = "needs gh"]
fn a_repeat_is_a_replay_even_after_a_restart() {
    let (cloud, github) = cloud_and_github();
    let mut agent = cloud.world.launch().forms().start();
    let arguments = with(issue(), "request_id", new_request_id());
    let first = file(&mut agent, arguments.clone(), true).1.ok();
    cloud.world.kill_daemon();

    let again = agent.call("issue_file", arguments.clone()).ok();
    assert_eq!((&again["replayed"], &again["url"]), (&json!(true), &first["url"]));
    assert_eq!(again["thread"]["thread_id"], first["thread"]["thread_id"]);
    let changed = agent.call("issue_file", with(arguments, "title", "Another"));
    assert_eq!(changed.error()["code"], "request_conflict");
    assert_eq!((github.issues().len(), cloud.cloudroom.threads().len()), (1, 1));
}

#[test]
#[ignore = "needs gh"]
fn a_refusal_files_nothing_and_uses_up_the_yes() {
    let (cloud, github) = cloud_and_github();
    let mut agent = cloud.world.launch().forms().start();
    github.inject(Write::Create, WriteFault::Refuse(410));
    let (_, reply) = file(&mut agent, issue(), true);
    assert_eq!(halves(&reply), json!([false, false]));
    assert_eq!(reply.error()["outcome_unknown"], false);
    assert_eq!(cloud.cloudroom.count_writes(), 0);

    assert_eq!(halves(&file(&mut agent, issue(), false).1), json!([true, false]));
    assert_eq!(github.issues().len(), 1);
}

#[test]
#[ignore = "needs gh"]
fn an_issue_whose_answer_was_lost_is_found_by_its_key_and_then_started() {
    let (cloud, github) = cloud_and_github();
    let mut agent = cloud.world.launch().forms().start();
    file(&mut agent, issue(), false).1.ok();
    github.inject(Write::Create, WriteFault::LoseAnswer);
    let (_, reply) = file(&mut agent, issue(), true);
    assert_eq!(halves(&reply), json!([null, false]));

    let again = agent.call("issue_file", issue());
    assert_eq!((halves(&again), &again.ok()["number"]), (json!([true, true]), &json!(2)));
    assert_eq!((github.issues().len(), cloud.cloudroom.threads().len()), (2, 1));
}

#[test]
#[ignore = "needs gh"]
fn an_issue_that_cannot_be_found_is_not_filed_again() {
    let (cloud, github) = cloud_and_github();
    let mut agent = cloud.world.launch().forms().start();
    github.inject(Write::Create, WriteFault::Refuse(502));
    file(&mut agent, issue(), true).1.error();
    let again = agent.call("issue_file", issue());
    assert_eq!(again.error()["code"], "outcome_unknown");
    assert_eq!(halves(&again), json!([null, false]));
    assert_eq!((github.issues().len(), cloud.cloudroom.count_writes()), (0, 0));

    file(&mut agent, with(issue(), "request_id", new_request_id()), false).1.ok();
}

#[test]
#[ignore = "needs gh"]
fn a_crash_while_filing_leaves_one_issue_and_one_thread() {
    let (cloud, github) = cloud_and_github();
    let mut agent = cloud.world.launch().forms().start();
    github.inject(Write::Create, WriteFault::Hang);
    let call = agent.start("issue_file", issue());
    let form = agent.form(call);
    agent.accept(&form, json!({"file": true, "start": true}));
    eventually("the issue is filed", || github.issues().len() == 1);
    cloud.world.kill_daemon();

    assert_eq!(halves(&agent.finish(call)), json!([true, true]));
    assert_eq!((github.issues().len(), cloud.cloudroom.threads().len()), (1, 1));
}

#[test]
#[ignore = "needs gh"]
fn a_crash_while_starting_leaves_one_issue_and_one_thread() {
    let (cloud, github) = cloud_and_github();
    let mut agent = cloud.world.launch().forms().start();
    let gate = cloud.cloudroom.hold_reply(Route::Spawn);
    let call = agent.start("issue_file", issue());
    let form = agent.form(call);
    agent.accept(&form, json!({"file": true, "start": true}));
    gate.wait_for_request();
    cloud.world.kill_daemon();

    assert_eq!(halves(&agent.finish(call)), json!([true, true]));
    assert_eq!((github.issues().len(), cloud.cloudroom.threads().len()), (1, 1));
}

#[test]
#[ignore = "needs gh"]
fn a_half_done_call_says_which_half_and_a_retry_without_an_id_finishes_it() {
    for (fault, started) in [(REFUSAL, json!(false)), (Fault::DropReply, json!(null))] {
        let (cloud, github) = cloud_and_github();
        let mut agent = cloud.world.launch().forms().start();
        cloud.cloudroom.inject_always(Route::Spawn, fault);
        let (_, reply) = file(&mut agent, issue(), true);
        assert_eq!(halves(&reply), json!([true, started]));
        assert_eq!(reply.error()["url"], "https://github.com/acme/widgets/issues/1");

        cloud.cloudroom.clear_faults();
        let again = agent.call("issue_file", issue());
        assert_eq!(halves(&again), json!([true, true]));
        assert_eq!(again.ok()["request_id"], reply.error()["request_id"]);
        assert_eq!((github.issues().len(), cloud.cloudroom.threads().len()), (1, 1));
    }
}

#[test]
#[ignore = "needs gh"]
fn a_repeat_under_other_settings_starts_only_what_was_agreed() {
    let (cloud, _github) = cloud_and_github();
    let arguments = with(issue(), "request_id", new_request_id());
    cloud.cloudroom.inject(Route::Spawn, REFUSAL);
    let (_, reply) = file(&mut cloud.world.launch().forms().start(), arguments.clone(), true);
    assert_eq!(halves(&reply), json!([true, false]));
    let repeat = |name, value: &str| {
        cloud.world.launch().env(name, value).start().call("issue_file", arguments.clone())
    };

    let reply = repeat("CLOUDROOM_DEFAULT_BASE_BRANCH", "never-shown");
    assert_eq!(halves(&reply), json!([true, true]));
    assert_eq!(reply.ok()["thread"]["requested_execution"]["base_branch"], Value::Null);

    let other = Cloud::new().cloudroom;
    assert_eq!(repeat("CLOUDROOM_SERVER_URL", &other.url()).error()["code"], "request_conflict");
    assert_eq!((cloud.cloudroom.threads().len(), other.count_all()), (1, 0));
}

#[test]
#[ignore = "needs gh"]
fn a_label_that_failed_is_added_by_the_repeat_whatever_the_settings_are_by_then() {
    for (fault, started) in
        [(WriteFault::Refuse(403), json!(false)), (WriteFault::LoseAnswer, json!(null))]
    {
        let (cloud, github) = cloud_and_github();
        let mut agent = cloud.world.launch().forms().env("ROOMD_START_LABEL", "ready").start();
        github.inject(Write::Label, fault);
        let arguments = with(issue(), "request_id", new_request_id());
        assert_eq!(halves(&file(&mut agent, arguments.clone(), true).1), json!([true, started]));

        assert_eq!(halves(&cloud.agent().call("issue_file", arguments)), json!([true, true]));
        assert_eq!(github.issues()[0].labels, ["ready"]);
        assert_eq!((github.issues().len(), cloud.cloudroom.count_writes()), (1, 0));
    }
}

#[test]
#[ignore = "needs gh"]
fn a_label_that_the_factory_has_taken_off_is_not_added_again() {
    let (cloud, github) = cloud_and_github();
    let mut agent = cloud.world.launch().forms().env("ROOMD_START_LABEL", "ready").start();
    github.inject(Write::Label, WriteFault::LoseAnswer);
    file(&mut agent, issue(), true).1.error();
    github.remove_labels(1);
    assert_eq!(halves(&agent.call("issue_file", issue())), json!([true, true]));
    assert!(github.issues()[0].labels.is_empty());
}

#[test]
#[ignore = "needs gh"]
fn a_start_that_is_repeated_after_the_yes_has_expired_asks_again() {
    let (cloud, github) = cloud_and_github();
    let mut agent = cloud.world.launch().forms().start();
    cloud.cloudroom.inject(Route::Spawn, REFUSAL);
    let arguments = with(issue(), "request_id", new_request_id());
    file(&mut agent, arguments.clone(), true).1.error();
    let journal = rusqlite::Connection::open(cloud.world.paths().journal()).unwrap();
    let age = "UPDATE requests SET result = json_set(result, '$.start.until', 0) WHERE tool = 'issue_file'";
    assert_eq!(journal.execute(age, []).unwrap(), 1);

    let call = agent.start("issue_file", arguments);
    let form = agent.form(call);
    assert!(cloud.cloudroom.threads().is_empty());
    agent.accept(&form, json!({"confirm": true}));
    assert_eq!(halves(&agent.finish(call)), json!([true, true]));
    assert_eq!((github.issues().len(), cloud.cloudroom.threads().len()), (1, 1));
}

#[test]
#[ignore = "needs gh"]
fn a_start_counts_towards_the_cap_on_running_threads() {
    let (cloud, _github) = cloud_and_github();
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut agent = cloud.world.launch().forms().env("ROOMD_MAX_RUNNING", "1").start();
    assert_eq!(halves(&file(&mut agent, issue(), true).1), json!([true, true]));
    assert_eq!(halves(&file(&mut agent, issue(), true).1), json!([true, false]));
    assert_eq!(cloud.cloudroom.threads().len(), 1);
}
