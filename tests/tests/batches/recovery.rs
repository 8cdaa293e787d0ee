//! Scheduling through crashes, lost answers and a closed Cloudroom.

use crate::support::*;

fn chain() -> Value {
    json!([job("a", &[]), {"name": "b", "prompt": "b", "tell": "a"}, job("c", &["b"])])
}

#[track_caller]
fn assert_each_ran_once(cloud: &Cloud) {
    await_group_events(cloud, &["completed"]);
    assert_eq!(["a", "b", "c"].map(|prompt| sent(cloud, prompt).len()), [1, 1, 1]);
}

#[test]
fn a_crash_around_any_send_starts_each_job_once() {
    for route in [Route::Spawn, Route::Send] {
        for has_arrived in [false, true] {
            let cloud = Cloud::new();
            let gate = match has_arrived {
                true => cloud.cloudroom.hold_reply(route),
                false => cloud.cloudroom.hold_request(route),
            };
            let mut agent = cloud.agent();
            start(&mut agent, chain());
            gate.wait_for_request();
            crash(&cloud, agent);
            // Whatever starts the daemon next need not know of the batch.
            cloud.world.roomd(&["requests"]).ok();
            gate.let_through();
            assert_each_ran_once(&cloud);
        }
    }
}

#[test]
fn a_job_that_ended_while_no_daemon_ran_starts_the_next() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let batch = start(&mut agent, chain());
    await_state(&mut agent, &batch, "a", "running", "");
    agent.kill();
    cloud.world.lose_cache();
    cloud.cloudroom.set_turns(Turns::Instant);
    running(&cloud, "a").finish();
    cloud.world.roomd(&["requests"]).ok();
    assert_each_ran_once(&cloud);
}

#[test]
fn lost_requests_and_answers_are_looked_up() {
    for fault in [Fault::DropRequest, Fault::DropReply, Fault::FailAfter(500, "internal_error")] {
        let cloud = Cloud::new();
        cloud.cloudroom.inject(Route::Spawn, fault.clone());
        cloud.cloudroom.inject(Route::Send, fault);
        start(&mut cloud.agent(), chain());
        assert_each_ran_once(&cloud);
    }
}

#[test]
fn a_batch_waits_for_a_closed_cloudroom() {
    let cloud = Cloud::new();
    cloud.cloudroom.down();
    let mut agent = cloud.agent();
    let batch = start(&mut agent, chain());
    await_state(&mut agent, &batch, "a", "queued", "roomd will try again");
    cloud.cloudroom.up();
    assert_each_ran_once(&cloud);
}

#[test]
fn a_spawn_that_cannot_be_looked_up_is_not_sent_again_and_holds_the_rest() {
    let cloud = Cloud::new();
    let (mut agent, gate) = (cloud.agent(), cloud.cloudroom.hold_reply(Route::Spawn));
    let batch = start(&mut agent, chain());
    gate.wait_for_request();
    crash(&cloud, agent);
    gate.release();
    // After ten minutes, Cloudroom is not trusted to know the spawn's key.
    let age =
        "UPDATE requests SET note = json_set(note, '$.sent_at', (note ->> 'sent_at') - 601000)
        WHERE tool = 'thread_spawn'";
    assert_eq!(journal(&cloud).execute(age, []).unwrap(), 1);

    let mut agent = cloud.agent();
    await_state(&mut agent, &batch, "a", "unknown", "nothing shows whether it arrived");
    await_state(&mut agent, &batch, "c", "paused", "held up");
    await_group_events(&cloud, &["unknown"]);
    let retry = json!({"group": batch["group"], "jobs": [{"name": "a"}]});
    refused(agent.call(BATCH, retry.clone()), "invalid_input");
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 1);

    // A stop says that the person has looked, after which it may be retried.
    let stopped = agent.call(STOP, json!({"cancel_request": request_of(&batch, "a")})).ok();
    assert_eq!(stopped["unknown"], json!(["a"]));
    await_state(&mut agent, &batch, "c", "cancelled", "after b");
    let retried = agent.call(BATCH, retry).ok();
    await_state(&mut agent, &retried, "a", "completed", "");
}

#[test]
fn a_job_that_has_not_started_within_a_day_is_cancelled() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let batch = start(&mut agent, json!([job("a", &[]), job("old", &["a"]), job("young", &["a"])]));
    await_state(&mut agent, &batch, "a", "running", "");
    crash(&cloud, agent);
    let age =
        "UPDATE group_jobs SET created_at = created_at - iif(name = 'young', 23, 25) * 3600000";
    journal(&cloud).execute(age, []).unwrap();
    running(&cloud, "a").finish();

    let mut agent = cloud.agent();
    await_state(&mut agent, &batch, "old", "cancelled", "within 24 hours");
    running(&cloud, "young").finish();
    assert_eq!(counts(&mut agent, &batch), json!({"completed": 2, "cancelled": 1}));
}

#[test]
fn a_batch_that_its_agent_never_heard_of_is_found_by_a_repeat_without_an_id() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let batch = start(&mut agent, chain());
    await_state(&mut agent, &batch, "a", "running", "");
    crash(&cloud, agent);
    // As if the daemon had died between the commit and the answer.
    journal(&cloud).execute("UPDATE requests SET answered = 0 WHERE tool = ?", [BATCH]).unwrap();

    let repeat = start(&mut cloud.agent(), chain());
    assert_eq!((&repeat["replayed"], &repeat["group"]), (&json!(true), &batch["group"]));
    assert_eq!(repeat["jobs"][0]["state"], "running");
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 1);
}

#[test]
fn a_batchs_prompts_and_titles_leave_the_journal_after_thirty_days() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let secret = json!({"name": "b", "prompt": "zebra", "title": "zebra", "after": ["a"]});
    let batch = start(&mut agent, json!([job("a", &[]), secret]));
    running(&cloud, "a").fail("Out of memory");
    await_group_events(&cloud, &["failed"]);
    crash(&cloud, agent);
    let age = "UPDATE texts SET written_at = written_at - 31 * 86400000;
        UPDATE group_jobs SET created_at = created_at - 31 * 86400000";
    journal(&cloud).execute_batch(age).unwrap();

    let mut agent = cloud.agent();
    let find = "SELECT 1 FROM texts WHERE text LIKE '%zebra%'
        UNION SELECT 1 FROM group_jobs WHERE title = 'zebra'";
    eventually("they are erased", || !journal(&cloud).prepare(find).unwrap().exists([]).unwrap());
    assert_eq!(look(&mut agent, &batch, "b")["state"], "cancelled");
    let retry = json!({"group": batch["group"], "jobs": [{"name": "b"}]});
    assert_eq!(refused(agent.call(BATCH, retry), "invalid_input")["field"], "jobs[0].prompt");
}

#[test]
fn the_result_warns_of_a_reboot_only_while_no_service_is_installed() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let chain = |last| json!([job("first", &[]), job(last, &["first"])]);
    assert!(start(&mut agent, chain("second"))["warning"].as_str().unwrap().contains("reboot"));
    assert_eq!(start(&mut agent, json!(jobs(2))).get("warning"), None, "they all start at once");

    // What `roomd service install` leaves behind.
    let unit = cloud.world.write("roomd.service", "");
    let record = json!({"unit": unit, "daemon": "roomd", "tool": "systemctl", "arguments": [], "variables": {}});
    std::fs::write(cloud.world.paths().service_record(), record.to_string()).unwrap();
    assert_eq!(start(&mut agent, chain("other")).get("warning"), None);
}

#[test]
fn a_chain_goes_on_after_the_journal_failed_to_give_an_ending() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let batch = start(&mut agent, json!([job("a", &[]), job("b", &["a"])]));
    await_state(&mut agent, &batch, "a", "running", "");
    let damage = "CREATE TRIGGER damage AFTER INSERT ON events
        WHEN new.event ->> 'state' = 'completed'
        BEGIN UPDATE events SET event = '!' || event WHERE position = new.position; END";
    journal(&cloud).execute_batch(damage).unwrap();
    running(&cloud, "a").finish();
    eventually("the fault is met", || {
        let log = std::fs::read_to_string(cloud.world.paths().log());
        log.is_ok_and(|log| log.contains("storage fault"))
    });

    let repair = "DROP TRIGGER damage; UPDATE events SET event = ltrim(event, '!')";
    journal(&cloud).execute_batch(repair).unwrap();
    running(&cloud, "b");
}
