//! A wall clock that was set back, simulated by moving all that is stored into the future.

use roomd_tests::cloudroom::{Fault, Route};

use crate::*;

const TEXT: &str = "Add a test";
const DAY: i64 = 24 * 60;

#[test]
fn write_that_a_crash_interrupted_is_recovered() {
    let cloud = Cloud::new();
    let call = tell(&idle_thread(&cloud), TEXT);
    crash_during(&cloud, &cloud.cloudroom.hold_reply(Route::Send), TELL, &call);
    age_journal(&cloud.world, -DAY);

    let _agent = cloud.agent();
    await_stage(&cloud.world, &call, "done");
}

#[test]
fn retry_is_still_delivered_once() {
    let cloud = Cloud::new();
    let call = tell_without_id(&idle_thread(&cloud), TEXT);
    crash_during(&cloud, &cloud.cloudroom.hold_reply(Route::Send), TELL, &call);
    age_journal(&cloud.world, -DAY);

    assert_eq!(cloud.agent().call(TELL, call).ok()["replayed"], true);
    assert_eq!(cloud.cloudroom.times_ran(TEXT), 1);
}

#[test]
fn spawn_of_unknown_age_is_not_sent_again() {
    let cloud = Cloud::new();
    let (call, mut agent) = (spawn(TEXT), cloud.agent());
    cloud.cloudroom.inject(Route::Spawn, Fault::DropReply);
    assert!(failure(&mut agent, SPAWN, &call).1);
    cloud.cloudroom.threads()[0].forget_spawn_key();
    age_journal(&cloud.world, -DAY);

    assert_eq!(failure(&mut agent, SPAWN, &call), ("outcome_unknown".into(), true));
    assert_eq!(cloud.cloudroom.threads().len(), 1);
}

#[test]
fn yes_does_not_last_longer() {
    let cloud = Cloud::new();
    cloud.world.set("ROOMD_CONFIRM_SPAWN", "*");
    let (call, mut agent) = (spawn(TEXT), cloud.agent());
    let approve = || {
        let id = call["request_id"].as_str().unwrap();
        let mut terminal = cloud.world.roomd_on_terminal(&["approve", id]);
        terminal.answer("y");
        terminal.ok();
    };
    assert_eq!(failure(&mut agent, SPAWN, &call).0, "needs_confirmation");
    approve();
    age_journal(&cloud.world, -DAY);

    assert_eq!(failure(&mut agent, SPAWN, &call).0, "needs_confirmation");
    approve();
    agent.call(SPAWN, call.clone()).ok();
}

#[test]
fn prompt_that_is_dated_in_the_future_is_kept_for_thirty_days_from_now() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let told = agent.call(TELL, tell(&idle_thread(&cloud), TEXT)).ok();
    await_ending(&cloud.world, &told);
    let count = |condition: &str| -> i64 {
        let query = format!("SELECT count(*) FROM texts WHERE {condition}");
        journal(&cloud.world).query_row(&query, [], |row| row.get(0)).unwrap()
    };
    age_journal(&cloud.world, -365 * DAY);
    cloud.world.kill_daemon();

    eventually("no text is dated ahead", || count("written_at / 1000 > unixepoch()") == 0);
    assert_eq!(count("kind = 'arguments'"), 1);
}

#[test]
fn list_follows_changes() {
    let cloud = Cloud::new();
    let (renamed, deleted) = (idle_thread(&cloud), idle_thread(&cloud));
    cloud.world.roomd(&["ls"]).ok();
    cloud.world.terminate_daemon();
    let cache = Connection::open(cloud.world.paths().cache()).unwrap();
    cache.execute_batch("UPDATE threads SET as_of = as_of + 86400000").unwrap();
    renamed.set_title("A new title");
    deleted.delete();

    let shown = cloud.world.roomd(&["ls"]).ok();
    assert!(shown.contains("A new title") && !shown.contains(&deleted.id), "{shown}");
}
