//! A job includes the background work that its turn started, and ends only when that work ends.

use std::process::Stdio;
use std::time::Duration;

use roomd_tests::cloudroom::{
    Background, CloudThread, Resume, Sandbox, Starts, Steers, Turns, answer_to,
};
use roomd_tests::{Agent, Cloud, eventually, eventually_some, new_request_id, programs};
use rusqlite::{Connection, OpenFlags};
use serde_json::{Value, json};

use crate::support::{self, Follows, text};

const INTERIM: &str = "The suite is running in the background.";

fn on_both_transports(test: impl Fn(&Cloud, &mut Agent) + Sync) {
    support::on_both_transports(|cloud| test(cloud, &mut cloud.agent()));
}

/// Spawns a job whose turns run until the test ends them. Gives its request id and its thread.
fn start_job(cloud: &Cloud, agent: &mut Agent, provider: &str) -> (String, CloudThread) {
    cloud.cloudroom.set_turns(Turns::Hold);
    let id = new_request_id();
    let spawn = json!({ "request_id": id, "prompt": "Go", "provider": provider, "model": "a/m" });
    let thread_id = text(&agent.call("thread_spawn", spawn).ok()["thread_id"]);
    (id, cloud.cloudroom.thread(&thread_id))
}

/// Ends the running turn with a command still running, and gives the command's id.
fn leave_command(thread: &CloudThread) -> String {
    let task = thread.start_background(Background::Command, "Run the suite");
    thread.complete(INTERIM);
    task
}

fn report_on_command(thread: &CloudThread, task: &str, answer: &str) {
    thread.end_background(task);
    thread.begin_auto_turn();
    thread.complete(answer);
}

/// Looks until the job waits on just this kind of work. It must not end meanwhile.
fn sees_waiting_on(agent: &mut Agent, id: &str, kind: &str) -> Value {
    eventually_some(&format!("{id} waits on {kind}"), || {
        let seen = agent.look(id);
        assert_eq!(seen["state"], "running", "{seen}");
        assert_eq!((&seen["completion_verified"], &seen["answer"]), (&json!(false), &Value::Null));
        let open = &seen["waiting_on"];
        (open[0]["kind"] == kind && open[1].is_null()).then_some(seen)
    })
}

/// Waits until the job ends, past any interim answers, as an agent would.
fn wait_for_end(agent: &mut Agent, id: &str) -> Value {
    eventually_some(&format!("{id} ends"), || {
        Some(agent.wait(id)).filter(|result| result["state"] != "running")
    })
}

#[track_caller]
fn assert_completed(result: &Value, answer: &str) {
    assert_eq!(result["state"], "completed", "{result}");
    assert_eq!(result["completion_verified"], true, "{result}");
    assert_eq!(result["answer"]["text"], answer, "{result}");
    assert!(result["waiting_on"].is_null() && result["interim_answer"].is_null(), "{result}");
}

/// The state of the ending that the journal holds for a request.
fn journaled_ending(cloud: &Cloud, id: &str) -> Option<String> {
    let path = cloud.world.state().join("journal.db");
    let journal = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
    let query = "SELECT ending ->> 'state' FROM requests WHERE id = ?";
    journal.query_row(query, [id], |row| row.get(0)).unwrap()
}

#[test]
fn a_background_task_holds_its_job_and_the_result_names_it() {
    for (task, kind) in
        [(Background::Command, "background_command"), (Background::Agent, "background_agent")]
    {
        on_both_transports(|cloud, agent| {
            let (id, thread) = start_job(cloud, agent, "claude-code");
            let task = thread.start_background(task, "Run the suite");
            thread.complete(INTERIM);
            for asked in [&id, &thread.id] {
                let seen = sees_waiting_on(agent, asked, kind);
                assert_eq!(seen["interim_answer"]["text"], INTERIM);
                assert!(seen["waiting_on"].to_string().contains("Run the suite"), "{seen}");
            }

            report_on_command(&thread, &task, "Three tests fail.");
            for asked in [&id, &thread.id] {
                assert_completed(&wait_for_end(agent, asked), "Three tests fail.");
            }
        });
    }
}

#[test]
fn a_wait_shows_an_interim_answer_once_and_a_repeated_wait_goes_on() {
    on_both_transports(|cloud, agent| {
        let (id, thread) = start_job(cloud, agent, "claude-code");
        let first = agent.start("thread_wait", json!({ "ids": [id] }));
        agent.progress(first);
        let task = leave_command(&thread);
        let waited = agent.finish(first).ok();
        assert_eq!(waited["timed_out"], false, "{waited}");
        assert_eq!(waited["results"][0]["state"], "running");
        assert_eq!(waited["results"][0]["interim_answer"]["text"], INTERIM);

        let again = agent.call("thread_wait", json!({ "ids": [id], "wait_ms": 300 })).ok();
        assert_eq!(again["timed_out"], true, "{again}");

        let last = agent.start("thread_wait", json!({ "ids": [id] }));
        agent.progress(last);
        report_on_command(&thread, &task, "All pass.");
        assert_completed(&agent.finish(last).ok()["results"][0], "All pass.");
    });
}

#[test]
fn the_wait_command_succeeds_only_at_the_real_end() {
    on_both_transports(|cloud, agent| {
        let (id, thread) = start_job(cloud, agent, "claude-code");
        let printed = tempfile::NamedTempFile::new().unwrap();
        let mut command = cloud.world.command(programs::roomd());
        command.args(["wait", &id]).stdout(printed.reopen().unwrap()).stderr(Stdio::null());
        let waiting = cloud.world.spawn(&mut command);

        let task = leave_command(&thread);
        let early = cloud.world.roomd(&["wait", &id, "--timeout", "2s"]);
        assert_eq!((early.status.code(), early.stdout.as_str()), (Some(124), ""), "{early:?}");

        report_on_command(&thread, &task, "All pass.");
        assert_eq!(waiting.exit_status().code(), Some(0));
        assert_eq!(std::fs::read_to_string(printed.path()).unwrap().trim_end(), "All pass.");
    });
}

#[test]
fn a_later_tell_is_not_held_by_an_earlier_jobs_dev_server() {
    on_both_transports(|cloud, agent| {
        let (first, thread) = start_job(cloud, agent, "claude-code");
        thread.start_background(Background::Command, "Start the dev server");
        thread.complete("It listens on port 3000.");
        let later = agent.tell(&thread, "Which port?");
        thread.complete("Port 3000.");

        assert_completed(&agent.wait(&later), "Port 3000.");
        assert_completed(&agent.wait(&thread.id), "Port 3000.");
        let seen = sees_waiting_on(agent, &first, "background_command");
        assert_eq!(seen["interim_answer"]["text"], "It listens on port 3000.");
    });
}

#[test]
fn a_command_that_ends_after_a_later_job_answers_the_job_that_started_it() {
    on_both_transports(|cloud, agent| {
        let (first, thread) = start_job(cloud, agent, "claude-code");
        let task = leave_command(&thread);
        let later = agent.tell(&thread, "Meanwhile, which port?");
        thread.complete("Port 3000.");
        report_on_command(&thread, &task, "All pass.");

        assert_completed(&wait_for_end(agent, &first), "All pass.");
        assert_completed(&wait_for_end(agent, &later), "Port 3000.");
    });
}

#[test]
fn a_job_whose_command_is_lost_ends_with_its_own_turn() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let (id, thread) = start_job(&cloud, &mut agent, "claude-code");
    leave_command(&thread);
    sees_waiting_on(&mut agent, &id, "background_command");
    thread.lose_background();
    assert_completed(&wait_for_end(&mut agent, &id), INTERIM);
}

#[test]
fn a_child_thread_holds_its_parents_job_until_its_report_is_answered() {
    on_both_transports(|cloud, agent| {
        let (id, parent) = start_job(cloud, agent, "codex");
        let child = parent.start_child("Review the tax module");
        parent.complete("I asked a reviewer.");
        let seen = sees_waiting_on(agent, &id, "child_thread");
        assert_eq!(seen["interim_answer"]["text"], "I asked a reviewer.");

        // The report takes a moment to reach the parent.
        child.complete("Two rates are swapped.");
        let early = cloud.world.roomd(&["wait", &id, "--timeout", "1s"]);
        assert_eq!(early.status.code(), Some(124), "{early:?}");
        child.report_to_parent();
        parent.complete("The reviewer found swapped rates.");
        assert_completed(&wait_for_end(agent, &id), "The reviewer found swapped rates.");
    });
}

#[test]
fn a_child_that_is_listed_only_after_the_turn_holds_the_job_too() {
    for provider in ["codex", "claude-code"] {
        let cloud = Cloud::new();
        let mut agent = cloud.agent();
        let (id, parent) = start_job(&cloud, &mut agent, provider);
        let child = parent.start_unlisted_child("Review the tax module");
        parent.complete("I asked a reviewer.");
        sees_waiting_on(&mut agent, &id, "continuation");

        parent.list_child(&child);
        // This causes the read that the timer would cause after 10 s.
        parent.set_title("Tax review");
        sees_waiting_on(&mut agent, &id, "child_thread");
        child.complete("Two rates are swapped.");
        child.report_to_parent();
        parent.complete("The reviewer found swapped rates.");
        assert_completed(&wait_for_end(&mut agent, &id), "The reviewer found swapped rates.");
    }
}

#[test]
fn a_goal_holds_its_job_until_it_is_met() {
    on_both_transports(|cloud, agent| {
        let (id, thread) = start_job(cloud, agent, "codex");
        thread.set_goal("Convert both packages", "active");
        thread.complete("One is converted.");
        sees_waiting_on(agent, &id, "goal");

        thread.begin_auto_turn();
        thread.set_goal("Convert both packages", "complete");
        thread.complete("Both are converted.");
        assert_completed(&wait_for_end(agent, &id), "Both are converted.");
    });
}

#[test]
fn a_late_steer_gets_the_answer_of_the_turn_that_ran_it() {
    on_both_transports(|cloud, agent| {
        let (_, thread) = start_job(cloud, agent, "claude-code");
        cloud.cloudroom.set_steers(Steers::Late);
        let steer = json!({ "thread_id": thread.id, "prompt": "Tax too", "mode": "steer" });
        let id = text(&agent.call("thread_tell", steer).ok()["request_id"]);
        thread.complete("Totals are rounded.");
        sees_waiting_on(agent, &id, "continuation");

        thread.begin_auto_turn();
        thread.complete("Tax is rounded too.");
        assert_completed(&wait_for_end(agent, &id), "Tax is rounded too.");
    });
}

#[test]
fn a_provider_limit_pauses_a_job_which_then_completes() {
    for (provider, resume) in [
        ("claude-code", Resume::AtReset),
        ("codex", Resume::AtReset),
        ("pi", Resume::OnAnotherAccount),
    ] {
        println!("--- {provider}, {resume:?}");
        on_both_transports(|cloud, agent| {
            let (id, thread) = start_job(cloud, agent, provider);
            thread.hit_plan_limit();
            let held = agent.wait(&id);
            assert_eq!(held["state"], "paused", "{held}");
            assert!(text(&held["error"]).contains("twice"), "{held}");
            assert_eq!(journaled_ending(cloud, &id), None);

            thread.resume_after_limit(resume);
            thread.complete("Finished after the limit.");
            assert_completed(&agent.sees(&id, "completed"), "Finished after the limit.");
        });
    }
}

#[test]
fn a_limited_job_fails_once_its_thread_moves_on() {
    on_both_transports(|cloud, agent| {
        let (id, thread) = start_job(cloud, agent, "claude-code");
        thread.hit_long_plan_limit();
        let held = agent.wait(&id);
        assert_eq!(held["state"], "paused", "{held}");
        assert!(text(&held["error"]).contains("Switch accounts"), "{held}");

        thread.send("Never mind, do this");
        thread.finish();
        let failed = agent.sees(&id, "failed");
        assert!(text(&failed["error"]).contains("plan limit"), "{failed}");
    });
}

#[test]
fn a_passing_reconnect_does_not_end_a_wait() {
    on_both_transports(|cloud, agent| {
        let (id, thread) = start_job(cloud, agent, "acp-devin");
        let waiting = agent.start("thread_wait", json!({ "ids": [id] }));
        agent.progress(waiting);
        thread.set_sandbox(Sandbox::Unreachable);
        eventually("the daemon has seen it", || agent.look(&id)["error"].is_string());
        thread.reconnect_for(Duration::from_millis(100));
        thread.complete("Done all the same.");
        assert_completed(&agent.finish(waiting).ok()["results"][0], "Done all the same.");
    });
}

#[test]
fn a_job_that_ended_before_its_sandbox_slept_completes() {
    on_both_transports(|cloud, agent| {
        let (id, thread) = start_job(cloud, agent, "acp-devin");
        agent.sees(&id, "running");
        thread.complete_unseen_and_sleep("Done while you were away.");
        assert_completed(&agent.wait(&id), "Done while you were away.");
        assert_eq!(cloud.cloudroom.count_writes(), 1, "only the spawn");
    });
}

#[test]
fn a_missing_sign_in_needs_the_person() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    cloud.cloudroom.set_starts(Starts::NeedSignIn);
    let (id, _) = agent.spawn("Go");
    let held = agent.wait(&id);
    assert_eq!(held["state"], "needs_input", "{held}");
    assert!(text(&held["error"]).contains("sign in"), "{held}");
}

#[test]
fn a_fork_is_answered_by_its_own_turn_and_not_by_the_copied_ones() {
    on_both_transports(|cloud, agent| {
        let (_, source) = start_job(cloud, agent, "codex");
        source.complete("The source's answer.");
        let fork = source.fork("Go another way");
        assert_eq!(agent.look(&fork.id)["state"], "running");
        fork.finish();
        assert_completed(&agent.wait(&fork.id), &answer_to("Go another way"));
    });
}

#[test]
fn the_journal_keeps_the_ending_of_the_last_turn_through_a_restart() {
    for last_turn_fails in [false, true] {
        on_both_transports(|cloud, agent| {
            let (id, thread) = start_job(cloud, agent, "claude-code");
            let task = leave_command(&thread);
            sees_waiting_on(agent, &id, "background_command");
            cloud.world.kill_daemon();
            sees_waiting_on(agent, &id, "background_command");
            assert_eq!(journaled_ending(cloud, &id), None);

            thread.end_background(&task);
            thread.begin_auto_turn();
            if last_turn_fails {
                thread.fail("Overloaded");
            } else {
                thread.complete("All pass.");
            }
            let ended = wait_for_end(agent, &id);
            let ending = eventually_some("it is journaled", || journaled_ending(cloud, &id));
            assert_eq!(ending, if last_turn_fails { "failed" } else { "completed" });

            // With the thread deleted, only the journal can answer.
            thread.delete();
            cloud.world.kill_daemon();
            for result in [ended, agent.wait(&id)] {
                if last_turn_fails {
                    assert_eq!(result["state"], "failed", "{result}");
                    assert_eq!(result["error"], "Overloaded", "{result}");
                } else {
                    assert_completed(&result, "All pass.");
                }
            }
        });
    }
}
