//! Work that outlives a turn, and what the record says of its job meanwhile.

use std::time::Duration;

use roomd_tests::cloudroom::*;
use roomd_tests::eventually;
use serde_json::{Value, json};

use crate::network::subscribe;
use crate::{Api, held_thread, row_types};

/// The fate and answer of the message with this text.
fn job(thread: &CloudThread, text: &str) -> (Fate, String) {
    let found = thread.instructions().into_iter().find(|one| one.text == text).unwrap();
    (found.fate, found.answer.unwrap_or_default())
}

fn last_data(thread: &CloudThread, row_type: &str) -> Value {
    thread.events().into_iter().rfind(|row| row["type"] == row_type).unwrap()["data"].take()
}

fn cloud_status(api: &Api, thread: &CloudThread) -> Value {
    api.get(&format!("/cloudroom/threads/{}", thread.id)).1
}

#[test]
fn a_background_task_holds_its_job_until_the_turn_about_it_ends() {
    for (kind, count) in [
        (Background::Command, "activeBackgroundCommandCount"),
        (Background::Agent, "activeBackgroundAgentCount"),
    ] {
        let api = Api::new(Variant::Newer);
        let thread = held_thread(&api, "claude-code");
        let task = thread.start_background(kind, "Run the suite");
        thread.complete("It is running.");
        assert_eq!(job(&thread, "Work"), (Fate::Continuing, "It is running.".into()));
        assert_eq!((thread.status().as_str(), &thread.json()[count]), ("idle", &json!(1)));
        assert_eq!(api.get("/threads").1[0]["activity"][count], 1);

        let seen = thread.last_seq();
        thread.end_background(&task);
        assert_eq!((job(&thread, "Work").0, &thread.json()[count]), (Fate::Continuing, &json!(0)));
        thread.begin_auto_turn();
        assert_eq!(row_types(&thread, seen), ["item/backgroundTask/completed", "turn/started"]);
        assert!(thread.running_turn().unwrap().starts_with("auto_"));
        thread.complete("It passed.");
        assert_eq!(job(&thread, "Work"), (Fate::Completed, "It passed.".into()));
    }
}

#[test]
fn a_task_holds_no_later_job_and_one_that_is_lost_gets_no_turn() {
    let api = Api::new(Variant::Newer);
    let thread = held_thread(&api, "claude-code");
    thread.start_background(Background::Command, "Serve");
    thread.complete("Serving.");
    thread.send("Later");
    thread.complete("Done later.");
    assert_eq!(job(&thread, "Later").0, Fate::Completed);
    assert_eq!(job(&thread, "Work").0, Fate::Continuing);

    thread.lose_background();
    let item = last_data(&thread, "item/backgroundTask/completed")["item"].take();
    assert_eq!(item["taskStatus"], "stopped");
    assert_eq!(job(&thread, "Work"), (Fate::Completed, "Serving.".into()));
}

#[test]
fn a_child_holds_its_parents_job_until_its_report_is_answered() {
    let api = Api::new(Variant::Newer);
    let parent = held_thread(&api, "codex");
    let child = parent.start_child("Review");
    parent.complete("I asked a reviewer.");
    let listed = api.get(&format!("/threads?parentThreadId={}", parent.id)).1;
    assert_eq!((&listed[0]["id"], &listed[0]["status"]), (&json!(child.id), &json!("active")));

    child.complete("Two faults.");
    assert_eq!(job(&parent, "Work").0, Fate::Continuing);
    child.report_to_parent();
    assert!(parent.running_turn().unwrap().starts_with("notice_"));
    let request = last_data(&parent, "client/turn/requested");
    assert_eq!(request["initiator"], "system");
    assert_eq!(request["systemMessageKind"], "child-completed");
    assert_eq!(request["systemMessageSubject"]["threadId"], child.id);
    parent.fail("Overloaded");
    assert_eq!(job(&parent, "Work").0, Fate::Failed);
}

#[test]
fn a_goal_holds_its_job_while_it_is_active() {
    let api = Api::new(Variant::Newer);
    let thread = held_thread(&api, "codex");
    thread.set_goal("All green", "active");
    thread.complete("Five left.");
    thread.begin_auto_turn();
    thread.complete("Two left.");
    assert_eq!(job(&thread, "Work"), (Fate::Continuing, "Two left.".into()));
    assert_eq!(api.get("/threads").1[0]["activity"]["activeGoalCount"], 1);

    thread.begin_auto_turn();
    thread.set_goal("All green", "complete");
    assert_eq!(job(&thread, "Work").0, Fate::Running);
    thread.complete("None left.");
    assert_eq!(job(&thread, "Work"), (Fate::Completed, "None left.".into()));
    let goal = last_data(&thread, "thread/extensionState/updated");
    assert_eq!(goal["kind"], "provider-codex/goal");
    assert_eq!(goal["payload"]["status"], "complete");
}

#[test]
fn a_late_steer_is_accepted_by_one_turn_and_runs_in_the_next() {
    let api = Api::new(Variant::Newer);
    let thread = held_thread(&api, "claude-code");
    api.cloudroom.set_steers(Steers::Late);
    api.send(&thread.id, "steer", "s", "Left");
    let accepted = thread.events().pop().unwrap();
    assert_eq!(accepted["type"], "turn/input/accepted");
    assert_eq!(accepted["scope"]["turnId"], thread.running_turn().unwrap());

    thread.complete("Went straight.");
    assert_eq!(job(&thread, "Left"), (Fate::Continuing, String::new()));
    thread.begin_auto_turn();
    thread.complete("Went left.");
    assert_eq!(job(&thread, "Work"), (Fate::Completed, "Went straight.".into()));
    assert_eq!(job(&thread, "Left"), (Fate::Completed, "Went left.".into()));
}

#[test]
fn a_plan_limit_fails_the_turn_but_not_the_job() {
    for (resume, prefix) in [(Resume::AtReset, "auto_"), (Resume::OnAnotherAccount, "continue_")] {
        let api = Api::new(Variant::Newer);
        let thread = held_thread(&api, "claude-code");
        thread.hit_plan_limit();
        assert_eq!(last_data(&thread, "turn/completed")["status"], "failed");
        assert_eq!(cloud_status(&api, &thread)["usageLimit"], false);
        assert_eq!(job(&thread, "Work").0, Fate::Limited);

        thread.resume_after_limit(resume);
        assert!(thread.running_turn().unwrap().starts_with(prefix));
        thread.complete("Finished.");
        assert_eq!(job(&thread, "Work"), (Fate::Completed, "Finished.".into()));
    }
}

#[test]
fn a_limited_job_has_failed_once_nothing_will_resume_it() {
    let endings: [fn(&CloudThread); 2] =
        [CloudThread::stop, |thread| drop(thread.send("Something else"))];
    for end in endings {
        let api = Api::new(Variant::Newer);
        let thread = held_thread(&api, "codex");
        thread.hit_long_plan_limit();
        assert_eq!(job(&thread, "Work").0, Fate::Limited);
        end(&thread);
        assert_eq!(job(&thread, "Work").0, Fate::Failed);
    }
}

#[test]
fn a_reconnect_passes_by_itself() {
    let api = Api::new(Variant::Newer);
    let thread = held_thread(&api, "pi");
    thread.reconnect_for(Duration::from_secs(1));
    assert_eq!(cloud_status(&api, &thread)["reconnecting"], true);
    eventually("it has passed", || cloud_status(&api, &thread)["reconnecting"] == false);
    assert_eq!(job(&thread, "Work").0, Fate::Running);
}

#[test]
fn rows_missed_during_a_sleep_come_only_for_a_subscriber_or_a_send() {
    let api = Api::new(Variant::Newer);
    let [watched, woken] = [(); 2].map(|()| held_thread(&api, "acp-devin"));
    let seen = woken.last_seq();
    for thread in [&woken, &watched] {
        thread.complete_unseen_and_sleep("Done unseen.");
        assert_eq!((thread.status().as_str(), thread.last_seq()), ("idle", seen));
        assert_eq!(job(thread, "Work").0, Fate::Completed);
    }

    let _socket = subscribe(&api, &watched.id);
    eventually("the rows come", || watched.last_seq() > seen);
    assert_eq!(row_types(&watched, seen).last().unwrap(), "turn/completed");
    assert_eq!(cloud_status(&api, &watched)["awake"], false);
    assert_eq!(woken.last_seq(), seen);

    woken.send("Wake up");
    assert_eq!(row_types(&woken, seen)[2..4], ["turn/completed", "client/turn/requested"]);
    assert_eq!(cloud_status(&api, &woken)["awake"], true);
}

#[test]
fn a_missing_sign_in_is_also_a_failed_start() {
    let api = Api::new(Variant::Newer);
    let source = api.cloudroom.add_thread(PERSONAL);
    api.cloudroom.set_starts(Starts::NeedSignIn);
    let thread = source.fork("Begin");
    let flags = || {
        let status = cloud_status(&api, &thread);
        ["authRequired", "failedStart", "starting"].map(|flag| status[flag] == true)
    };
    assert_eq!(flags(), [true, true, false]);
    api.cloudroom.set_starts(Starts::Hold);
    api.post(&format!("/cloudroom/threads/{}/retry-start", thread.id), json!({}));
    assert_eq!(flags(), [false, false, true]);
}

#[test]
fn a_restarting_agent_reads_starting() {
    let cloudroom = Cloudroom::start(Variant::Newer);
    let thread = cloudroom.add_thread(PERSONAL);
    thread.set_sandbox(Sandbox::Restarting);
    assert_eq!(thread.status(), "starting");
    thread.set_sandbox(Sandbox::Ready);
    assert_eq!(thread.status(), "idle");
}

#[test]
fn a_fork_has_the_finished_turns_under_their_old_ids_and_then_its_own() {
    let api = Api::new(Variant::Newer);
    let source = held_thread(&api, "codex");
    let fork = source.fork("Go another way");
    let events = fork.events();
    let starts = events.iter().filter(|row| row["type"] == "turn/started");
    let turns: Value = starts.map(|row| row["scope"]["turnId"].clone()).collect();
    assert_eq!(turns, json!([format!("first_{}", source.id), format!("first_{}", fork.id)]));
    assert_eq!(
        row_types(&fork, 3)[..3],
        ["item/completed", "turn/completed", "client/turn/requested"]
    );
    assert_eq!(fork.json()["sourceThreadId"], source.id);
}
