//! `ROOMD_MAX_RUNNING` and `ROOMD_CONFIRM_SPAWN`, which each ask once for a whole batch.

use crate::support::*;

#[test]
fn a_batch_past_the_running_limit_asks_once_and_then_keeps_within_it() {
    let cloud = holding();
    let mut agent = cloud.world.launch().forms().env("ROOMD_MAX_RUNNING", "2").start();
    agent.call("thread_spawn", json!({"prompt": "Earlier"})).ok();
    let call = agent.start(BATCH, json!({"jobs": [job("a", &[]), job("b", &[])]}));
    let form = agent.form(call);
    assert!(form.message.contains("ROOMD_MAX_RUNNING, which is 2"), "{}", form.message);
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 1);
    agent.accept(&form, json!({"confirm": true}));
    let batch = agent.finish(call).ok();

    let spawns = || cloud.cloudroom.count(Route::Spawn);
    let is_at_limit =
        |job: Value| job["error"].as_str().is_some_and(|why| why.contains("its limit"));
    eventually("one job finds no slot", || {
        spawns() == 2
            && ["a", "b"].into_iter().any(|name| is_at_limit(look(&mut agent, &batch, name)))
    });
    running(&cloud, "Earlier").finish();
    running(&cloud, "a").finish();
    running(&cloud, "b").finish();
    assert_eq!(counts(&mut agent, &batch), json!({"completed": 2}));
}

#[test]
fn jobs_that_wait_in_another_group_count_towards_the_limit() {
    let cloud = holding();
    let mut agent = cloud.world.launch().env("ROOMD_MAX_RUNNING", "3").start();
    let batch = start(&mut agent, json!([job("a", &[]), job("b", &["a"])]));
    await_state(&mut agent, &batch, "a", "running", "");
    refused(agent.call(BATCH, json!({"jobs": jobs(2)})), "needs_confirmation");
    agent.call(BATCH, json!({"jobs": jobs(1)})).ok();
}

#[test]
fn one_approval_shows_every_prompt_and_covers_every_spawn_and_fork() {
    let cloud = Cloud::new();
    let mut agent = cloud.world.launch().env("ROOMD_CONFIRM_SPAWN", "personal").start();
    let jobs = json!([{"name": "a", "prompt": "Write it"}, {"name": "b", "prompt": "Check it", "fork": "a"}]);
    let arguments = json!({"prompt": "Be brief", "jobs": jobs});
    let error = refused(agent.call(BATCH, arguments.clone()), "needs_confirmation");
    assert_eq!(cloud.cloudroom.count_writes(), 0);

    let mut terminal =
        cloud.world.roomd_on_terminal(&["approve", error["request_id"].as_str().unwrap()]);
    let shown = terminal.answer("y") + &terminal.ok();
    for part in ["2 Cloud jobs", "Be brief", "Write it", "Check it", "Personal"] {
        assert!(shown.contains(part), "{part} in {shown}");
    }
    let batch = agent.call(BATCH, arguments).ok();
    assert_eq!(counts(&mut agent, &batch), json!({"completed": 2}));
}

#[test]
fn a_declined_batch_starts_nothing() {
    let cloud = Cloud::new();
    let mut agent = cloud.world.launch().forms().env("ROOMD_CONFIRM_SPAWN", "*").start();
    let call = agent.start(BATCH, json!({"jobs": jobs(2)}));
    let form = agent.form(call);
    agent.answer(&form, json!({"action": "decline"}));
    refused(agent.finish(call), "consent_declined");
    let groups: u32 =
        journal(&cloud).query_row("SELECT count(*) FROM groups", [], |row| row.get(0)).unwrap();
    assert_eq!((groups, cloud.cloudroom.count_writes()), (0, 0));
}
