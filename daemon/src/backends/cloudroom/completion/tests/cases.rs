//! The rules one at a time, with the cases that depend on time or on a second job.

use serde_json::json;

use super::{Outcome, Scene, sent};
use crate::backends::cloudroom::completion::Certainty;
use crate::backends::cloudroom::history::History;
use crate::jobs::State::{self, *};
use crate::jobs::Tokens;
use crate::jobs::WorkKind::{self, *};

const LIMIT: &str = "Claude's plan limit (not Cloudroom's). Resumes at 07:00 UTC.";

#[track_caller]
fn check(scene: &Scene, job: &str, state: State, answer: Option<&str>, waiting_on: &[WorkKind]) {
    let answer = answer.map(str::to_owned);
    assert_eq!(scene.job(job), Outcome { state, answer, waiting_on: waiting_on.to_vec() });
}

#[track_caller]
fn check_reason(scene: &Scene, job: &str, state: State, part: &str) {
    let status = scene.find(&sent(job)).status;
    assert_eq!(status.state, state);
    assert!(status.error.as_ref().is_some_and(|reason| reason.contains(part)), "{status:?}");
}

fn claude() -> Scene {
    Scene::new("claude-code").message("a")
}

fn codex() -> Scene {
    Scene::new("codex").message("a")
}

fn with_suite() -> Scene {
    claude().task("suite").answer("It runs.")
}

#[test]
fn a_plain_turn_ends_its_job_at_once() {
    for (status, state) in
        [("completed", Completed), ("failed", Failed), ("interrupted", Interrupted)]
    {
        check(&claude().say("Done.").end(status), "a", state, Some("Done."), &[]);
    }
}

#[test]
fn a_background_command_holds_its_job_for_fifteen_idle_minutes() {
    let waits = [BackgroundCommand];
    check(&with_suite().unchanged_for(899), "a", Running, Some("It runs."), &waits);
    check(&with_suite().unchanged_for(900), "a", Paused, Some("It runs."), &waits);
    let ended = with_suite().later(3600).end_task("suite", "failed").start("auto_1").answer("Red.");
    check(&ended, "a", Completed, Some("Red."), &[]);
}

#[test]
fn the_turn_after_a_task_is_awaited_only_briefly() {
    let between_turns = || with_suite().end_task("suite", "completed");
    check(&between_turns().unchanged_for(29), "a", Running, Some("It runs."), &[Continuation]);
    check(&between_turns().unchanged_for(30), "a", Completed, Some("It runs."), &[]);
    check(
        &between_turns().later(31).start("auto_1").answer("Late."),
        "a",
        Completed,
        Some("It runs."),
        &[],
    );

    let within_turn = || claude().task("suite").end_task("suite", "completed").answer("Green.");
    check(&within_turn().unchanged_for(9), "a", Running, Some("Green."), &[Continuation]);
    check(&within_turn().unchanged_for(10), "a", Completed, Some("Green."), &[]);

    check_reason(&with_suite().end_task("suite", "stopped"), "a", Completed, "was stopped");
}

#[test]
fn a_tasks_turn_goes_to_the_job_that_started_it() {
    let both = with_suite().message("b").answer("Port 3000.");
    check(&both, "a", Running, Some("It runs."), &[BackgroundCommand]);
    check(&both, "b", Completed, Some("Port 3000."), &[]);

    let mut ended = both.later(60).end_task("suite", "completed").start("auto_1").answer("Green.");
    for _ in ["as it was written", "with the task's start pruned"] {
        check(&ended, "a", Completed, Some("Green."), &[]);
        check(&ended, "b", Completed, Some("Port 3000."), &[]);
        ended.events.retain(|event| event["type"] != "item/backgroundTask/progress");
    }
}

#[test]
fn a_stop_ends_a_job_whatever_is_open() {
    check(&claude().task("suite").end("interrupted"), "a", Interrupted, None, &[]);
    check_reason(&with_suite().cloud("paused", true), "a", Paused, "was stopped");
    check_reason(&with_suite().thread("archivedAt", 1), "a", Unknown, "archived");
}

#[test]
fn a_job_takes_the_state_of_its_last_turn() {
    let failed = with_suite()
        .end_task("suite", "completed")
        .start("auto_1")
        .end("failed")
        .error("Overloaded");
    check(&failed, "a", Failed, None, &[]);
    check_reason(&failed, "a", Failed, "Overloaded");
}

#[test]
fn a_child_holds_only_the_job_that_made_it() {
    let both =
        codex().child("thr_c").answer("Asked.").message("b").answer("Other.").unchanged_for(9999);
    check(&both, "a", Running, Some("Asked."), &[ChildThread]);
    check(&both, "b", Completed, Some("Other."), &[]);

    let unreported = both.clone().child_is("thr_c", "idle");
    check(&unreported.clone().unchanged_for(0), "a", Running, Some("Asked."), &[Continuation]);
    check(&unreported.unchanged_for(30), "a", Completed, Some("Asked."), &[]);

    let reported = both.report("thr_c").answer("Summed up.").unchanged_for(0);
    check(&reported, "a", Completed, Some("Summed up."), &[]);
    check(&reported, "b", Completed, Some("Other."), &[]);

    let asked_again =
        reported.later(60).message("d").child_is("thr_c", "active").answer("Asked again.");
    check(&asked_again, "a", Completed, Some("Summed up."), &[]);
    check(&asked_again, "d", Running, Some("Asked again."), &[ChildThread]);
}

#[test]
fn a_childs_second_run_stays_with_the_job_that_asked_for_it() {
    let asked = codex().child("thr_c").answer("Asked.").later(60).report("thr_c");
    let both = asked
        .later(9)
        .child_is("thr_c", "active")
        .answer("Asked again.")
        .message("b")
        .answer("Other.");
    check(&both, "a", Running, Some("Asked again."), &[ChildThread]);
    check(&both, "b", Completed, Some("Other."), &[]);
    let reported = both.later(60).report("thr_c").answer("Fixed.");
    check(&reported, "a", Completed, Some("Fixed."), &[]);
    check(&reported, "b", Completed, Some("Other."), &[]);
}

#[test]
fn a_childs_own_background_command_holds_the_job_like_any_other() {
    let mut scene =
        codex().child("thr_c").answer("Asked.").later(60).report("thr_c").answer("It runs.");
    scene.children[0]["activity"] = json!({ "activeBackgroundCommandCount": 1 });
    check(&scene, "a", Running, Some("It runs."), &[ChildThread]);
    check(&scene.unchanged_for(900), "a", Paused, Some("It runs."), &[ChildThread]);
}

#[test]
fn a_turn_that_is_read_only_in_part_proves_nothing() {
    let scene = with_suite();
    let mut history = History::default();
    history.extent.floor = 4;
    history.append(&scene.parsed_events()[4..]);
    assert_eq!(scene.find_in(&history, &sent("a")).certainty, Certainty::NeedsHistory);
}

#[test]
fn a_report_that_waits_in_the_queue_holds_its_job() {
    let mut scene = codex().child("thr_c").child_is("thr_c", "idle").later(300).answer("Asked.");
    check(&scene, "a", Completed, Some("Asked."), &[]);
    scene.queue.push("notice_1".into());
    check(&scene, "a", Running, Some("Asked."), &[Continuation]);
}

#[test]
fn a_child_that_waits_for_the_person_is_named() {
    let mut scene = codex().child("thr_c").answer("Asked.");
    scene.children[0]["hasPendingInteraction"] = true.into();
    check_reason(&scene, "a", NeedsInput, "thr_c");
}

#[test]
fn a_goal_holds_only_the_job_that_set_it() {
    let both = codex().goal("active").answer("One.").message("b").goal("active").answer("Other.");
    check(&both, "a", Running, Some("One."), &[Goal]);
    check(&both, "b", Completed, Some("Other."), &[]);
    let met = both.start("auto_1").goal("complete").answer("All.");
    check(&met, "a", Completed, Some("All."), &[]);
    check(&met, "b", Completed, Some("Other."), &[]);
}

#[test]
fn only_a_steer_to_claude_can_run_late() {
    check(&codex().steer("s").answer("Both."), "s", Completed, Some("Both."), &[]);
    let steered = claude().steer("s").answer("Old.");
    check(&steered, "a", Completed, Some("Old."), &[]);
    check(&steered, "s", Running, Some("Old."), &[Continuation]);
    check(&steered.clone().unchanged_for(10), "s", Completed, Some("Old."), &[]);
    let late = steered.start("auto_1").answer("New.");
    check(&late, "a", Completed, Some("Old."), &[]);
    check(&late, "s", Completed, Some("New."), &[]);
}

#[test]
fn a_providers_limit_pauses_a_job_until_the_thread_moves_on() {
    let limited = claude().end("failed").error(LIMIT);
    check_reason(&limited, "a", Paused, "twice");
    check(
        &limited.clone().message("continue_1").answer("Done."),
        "a",
        Completed,
        Some("Done."),
        &[],
    );
    check_reason(&limited.clone().cloud("paused", true), "a", Failed, "plan limit");

    let retried = limited.message("b").end("failed");
    check_reason(&retried, "a", Failed, "plan limit");
    check_reason(&retried, "b", Paused, "twice");

    let steered = claude().steer("s").end("failed").error(LIMIT);
    check_reason(&steered, "a", Paused, "twice");
    check_reason(&steered, "s", Paused, "twice");

    let past_it = retried.message("c").answer("Done.").message("d").end("failed");
    check(&past_it, "d", Failed, None, &[]);

    // Codex names the limit only after its turn's end.
    check(&codex().end("failed").thread("status", "active"), "a", Running, None, &[]);
}

#[test]
fn passing_trouble_holds_a_job_up_only_after_a_minute() {
    let starting = Scene::new("codex").request("a", json!({})).thread("status", "pending");
    for (scene, part, lasting) in [
        (codex().cloud("reconnecting", true), "reconnecting", Paused),
        (starting.cloud("error", "Cloud is restarting."), "restarting", Paused),
        (codex().thread("status", "idle").cloud("awake", false), "", Unknown),
    ] {
        check_reason(&scene.clone().unchanged_for(59), "a", Running, part);
        check_reason(&scene.unchanged_for(60), "a", lasting, part);
    }
}

#[test]
fn a_start_that_is_held_up_says_why() {
    let starting = || Scene::new("codex").request("a", json!({})).thread("status", "pending");
    let refused = starting().thread("status", "error").cloud("failedStart", true);
    check_reason(&refused.clone().cloud("error", "No such model"), "a", Failed, "No such model");
    check_reason(&refused.cloud("authRequired", true), "a", NeedsInput, "sign in");
    check_reason(
        &starting().cloud("usageLimit", true).cloud("launchCap", true),
        "a",
        Paused,
        "as many agents",
    );
    check_reason(
        &starting().cloud("waiting", "The region is full."),
        "a",
        Running,
        "region is full",
    );
}

#[test]
fn a_turn_without_an_end_is_unknown_and_gives_its_error() {
    check_reason(&codex().error("Codex crashed").thread("status", "idle"), "a", Unknown, "crashed");
    check_reason(&codex().message("b").answer("Other."), "a", Unknown, "never reported");
}

#[test]
fn compacting_under_the_same_turn_id_changes_nothing() {
    let compacted = codex().answer("Done.").start("a").accept("a").end("failed");
    check(&compacted, "a", Completed, Some("Done."), &[]);
}

#[test]
fn a_skipped_event_gives_no_false_ending_or_answer() {
    check(
        &codex().say("Let me look.").say("Done.").skip_last().end("completed"),
        "a",
        Completed,
        None,
        &[],
    );
    check(&codex().say("Huge.").skip_last().answer("Done."), "a", Completed, Some("Done."), &[]);
    check(
        &codex().answer("Done.").skip_last().message("b").answer("Other."),
        "a",
        Unknown,
        None,
        &[],
    );

    let lost_task = claude().task("suite").skip_last().answer("It runs.");
    let lost_task = lost_task.thread("activeBackgroundCommandCount", 1);
    check(&lost_task, "a", Running, Some("It runs."), &[BackgroundCommand]);

    let beside_a_server = with_suite().message("b").say("Huge.").skip_last().answer("Other.");
    let beside_a_server = beside_a_server.thread("activeBackgroundCommandCount", 1);
    check(&beside_a_server, "b", Completed, Some("Other."), &[]);

    let lost_start = with_suite().end_task("suite", "completed").start("auto_1").skip_last();
    check(&lost_start.answer("Green."), "a", Completed, Some("Green."), &[]);
}

#[test]
fn tokens_are_those_of_the_whole_job() {
    let counts = |input: u64, cached: u64, output: u64| json!({ "inputTokens": input, "outputTokens": output, "totalTokens": input + cached + output });
    let used = |scene: Scene, last, total| {
        scene.event(
            "thread/tokenUsage/updated",
            json!({ "tokenUsage": { "last": last, "total": total } }),
        )
    };
    let tokens = |scene: &Scene, job| scene.find(&sent(job)).status.tokens;

    let first = used(codex().answer("One."), counts(10, 0, 1), counts(100, 0, 10));
    let mut both = used(first.message("b").answer("Two."), counts(20, 0, 2), counts(350, 0, 30));
    assert_eq!(tokens(&both, "a"), Some(Tokens { input: 100, output: 10, total: 110 }));
    assert_eq!(tokens(&both, "b"), Some(Tokens { input: 250, output: 20, total: 270 }));
    both.events
        .retain(|event| event["scope"]["turnId"] != "a" || event["data"]["tokenUsage"].is_null());
    assert_eq!(tokens(&both, "b"), None, "its share of the total is not known");

    let first = used(with_suite(), counts(5, 95, 10), counts(5, 95, 10));
    let next = first.end_task("suite", "completed").start("auto_1").answer("Green.");
    let both = used(next, counts(1, 199, 20), counts(6, 294, 30));
    assert_eq!(tokens(&both, "a"), Some(Tokens { input: 300, output: 30, total: 330 }));
}

#[test]
fn a_late_event_of_an_old_turn_is_no_new_turn() {
    let late_event = |mut scene: Scene| {
        let turn = std::mem::replace(&mut scene.turn, "unread".to_owned());
        Scene { turn, ..scene.event("thread/tokenUsage/updated", json!({})) }
    };
    check(&late_event(codex()), "a", Running, None, &[]);
    check(&late_event(codex()).answer("Done."), "a", Completed, Some("Done."), &[]);

    let skipped_earlier = codex().say("Lost.").skip_last().answer("One.").message("b");
    check(&late_event(skipped_earlier), "b", Running, None, &[]);
}
