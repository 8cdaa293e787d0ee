//! A hook that is slow, fails or is missing.

use roomd_tests::eventually;
use roomd_tests::process::Process;

use crate::*;

#[test]
fn a_slow_hook_delays_neither_a_wait_nor_the_next_event() {
    let cloud = Cloud::new();
    cloud.world.write_script("hook", "cat >>heard\nexec sleep 600");
    set_settings(&cloud.world, "ROOMD_HOOK=~/hook\nROOMD_HOOK_TIMEOUT_MS=600000");
    for count in 1..=2 {
        let job = start_job(&cloud, "Go");
        job.thread.complete("Done");
        await_heard(&cloud.world, count);
        assert_eq!(cloud.world.roomd(&["wait", &job.request_id]).ok(), "Done\n");
    }
}

#[test]
fn a_hook_that_runs_too_long_is_killed_with_its_children_and_reported() {
    let cloud = Cloud::new();
    cloud.world.write_script("hook", "sleep 600 &\necho $! >>children\nwait");
    set_settings(&cloud.world, "ROOMD_HOOK=~/hook\nROOMD_HOOK_TIMEOUT_MS=1000");
    start_job(&cloud, "Go").thread.complete("Done");

    await_logged(&cloud.world, "did not finish within 1 s");
    let first_child = || read(&cloud.world, "children").lines().next()?.parse::<u32>().ok();
    let child = eventually_some("the hook has had a child", first_child);
    eventually("the child has gone", || Process::find(child).is_none());
    assert_check(&cloud.world, "hook", "warning", "did not finish");
}

#[test]
fn a_hook_that_fails_is_reported_and_tried_again() {
    let cloud = Cloud::new();
    set_hook(&cloud.world, "cat >>heard; echo private-output >&2; test -e mended || exit 7");
    let job = start_job(&cloud, "Go");
    job.thread.complete("Done");
    let events = await_heard(&cloud.world, 2);
    assert_eq!(events[0], events[1]);
    assert!(!await_logged(&cloud.world, "the hook failed").contains("private-output"));
    assert_check(&cloud.world, "hook", "warning", "exit status: 7");

    // A new daemon tries at once.
    cloud.world.write("mended", "");
    cloud.world.terminate_daemon();
    start_daemon(&cloud.world);
    await_dealt_with(&cloud.world, &job);
    assert_check(&cloud.world, "hook", "ok", "my hook");
}

#[test]
fn a_hook_that_keeps_failing_loses_an_event_only_after_a_week() {
    let cloud = Cloud::new();
    let world = &cloud.world;
    set_hook(world, "exit 1");
    let job = start_job(&cloud, "Go");
    job.thread.complete("Done");
    await_logged(world, "the hook failed");
    let restart_with_age = |days: i64| {
        world.terminate_daemon();
        let update = "UPDATE events SET failures = 100,
            created_at = (unixepoch() - ? * 86400) * 1000 WHERE is_due";
        assert_eq!(journal(world).execute(update, [days]).unwrap(), 1);
        start_daemon(world);
    };

    restart_with_age(6);
    let query = "SELECT EXISTS (SELECT 1 FROM events WHERE is_due AND failures = 101)";
    eventually("it is due again", || {
        journal(world).query_row(query, [], |row| row.get(0)).unwrap()
    });
    restart_with_age(8);
    await_dealt_with(world, &job);
}

#[test]
fn a_missing_hook_is_reported_and_hears_of_the_event_once_it_is_there() {
    let cloud = Cloud::new();
    set_settings(&cloud.world, "ROOMD_HOOK=~/my hook");
    let job = start_job(&cloud, "Go");
    job.thread.complete("Done");
    assert_eq!(cloud.world.roomd(&["wait", &job.request_id]).ok(), "Done\n");
    await_logged(&cloud.world, "could not be started");
    assert_check(&cloud.world, "hook", "failed", "No such file");

    cloud.world.terminate_daemon();
    set_hook(&cloud.world, RECORD);
    start_daemon(&cloud.world);
    assert_eq!(await_heard(&cloud.world, 1)[0]["request_id"], job.request_id);
}

#[test]
fn doctor_names_a_bad_setting_which_keeps_no_agent_from_working() {
    let cloud = Cloud::new();
    cloud.world.write("plain", "");
    for (settings, name, words) in [
        ("ROOMD_HOOK=notify-send done", "hook", "must be a path"),
        ("ROOMD_HOOK=~/plain", "hook", "cannot be run"),
        ("ROOMD_HOOK=~/plain\nROOMD_HOOK_TIMEOUT_MS=soon", "hook", "must be a whole number"),
        ("ROOMD_NOTIFY=jobs", "desktop", "job, group, consent"),
    ] {
        set_settings(&cloud.world, settings);
        assert_check(&cloud.world, name, "failed", words);
        cloud.agent().call("thread_list", json!({})).ok();
    }
}
