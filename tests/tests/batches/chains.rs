//! When the jobs of a batch start, and what they are sent as.

use crate::support::*;

#[test]
fn write_review_and_fix_run_in_turn_after_their_agent_has_quit() {
    let cloud = holding();
    let mut agent = cloud.agent_allowing("acme/shop");
    let batch = json!({
        "label": "esm", "github_repo": "acme/shop", "base_branch": "develop", "prompt": "Convert",
        "jobs": [
            {"name": "fix", "tell": "cart", "after": ["review"], "prompt": "Fix"},
            {"name": "review", "fork": "cart", "provider": "pi", "model": "vendor/demo-1", "prompt": "Review"},
            {"name": "cart", "prompt": "Yours is cart."},
        ],
    });
    let batch = agent.call(BATCH, batch).ok();
    assert!(batch["group"].as_str().unwrap().starts_with("grp_esm-"), "{batch:#}");
    assert!(batch["warning"].as_str().unwrap().contains("roomd service install"));
    await_state(&mut agent, &batch, "fix", "queued", "It waits for cart and 1 more");
    agent.kill();

    let cart = running(&cloud, "Convert");
    assert_eq!(cart.instructions()[0].text, "Convert\n\nYours is cart.");
    assert_eq!(
        (cart.base_branch(), &cart.json()["title"]),
        (Some("develop".into()), &json!("esm: cart"))
    );
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 1);
    cart.complete("Converted");

    let review = running(&cloud, "Review");
    assert_eq!(sent(&cloud, "Review")[0].text, "Review");
    assert_eq!(review.json()["sourceThreadId"], cart.id);
    assert_eq!(review.execution().provider, "pi");
    assert_eq!(cloud.cloudroom.count(Route::Send), 0);
    review.complete("One import is wrong");

    assert_eq!(running(&cloud, "Fix").id, cart.id);
    let fix = &sent(&cloud, "Fix")[0].text;
    assert!(fix.contains("One import is wrong") && !fix.contains("Converted"), "{fix}");
    cart.complete("Fixed");
    await_group_events(&cloud, &["completed"]);
    assert_eq!(
        look(&mut cloud.agent_allowing("acme/shop"), &batch, "fix")["answer"]["text"],
        "Fixed"
    );
}

#[test]
fn a_wait_follows_a_job_from_before_it_is_sent_to_its_answer() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let batch = start(&mut agent, json!([job("a", &[]), job("b", &["a"])]));
    let wait = agent.start("thread_wait", json!({"ids": [request_of(&batch, "b")]}));
    agent.progress(wait);
    running(&cloud, "a").finish();
    running(&cloud, "b").complete("The end");
    assert_eq!(agent.finish(wait).ok()["results"][0]["answer"]["text"], "The end");

    let mistaken = agent.call("thread_wait", json!({"ids": [batch["request_id"]]})).text();
    assert!(mistaken.contains(batch["group"].as_str().unwrap()), "{mistaken}");
}

#[test]
fn equal_prompts_are_separate_jobs_and_a_repeated_batch_starts_nothing() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let jobs = json!([{"name": "a"}, {"name": "b"}, {"name": "c"}]);
    let mut arguments =
        json!({"prompt": "Same", "title": "Same", "jobs": jobs, "request_id": new_request_id()});
    let batch = agent.call(BATCH, arguments.clone()).ok();
    assert_eq!(counts(&mut agent, &batch), json!({"completed": 3}));

    let repeat = agent.call(BATCH, arguments.clone()).ok();
    assert_eq!((&repeat["replayed"], &repeat["group"]), (&json!(true), &batch["group"]));
    assert_eq!(repeat["jobs"][2]["request_id"], request_of(&batch, "c"));
    arguments["prompt"] = json!("Other");
    refused(agent.call(BATCH, arguments), "request_conflict");
    assert_eq!((cloud.cloudroom.times_ran("Same"), cloud.cloudroom.count(Route::Spawn)), (3, 3));
}

#[test]
fn a_failure_cancels_the_jobs_after_it_and_no_others() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let jobs = json!([job("a", &[]), job("b", &["a"]), job("c", &["b"]), job("other", &[])]);
    let batch = start(&mut agent, jobs);
    running(&cloud, "a").fail("Out of memory");
    await_state(&mut agent, &batch, "b", "cancelled", "after a, which ended as failed");
    await_state(&mut agent, &batch, "c", "cancelled", "after b, which ended as cancelled");
    running(&cloud, "other").finish();
    await_group_events(&cloud, &["failed"]);
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 2);
}

#[test]
fn a_job_that_is_refused_or_cannot_start_fails_with_the_reason() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    cloud.cloudroom.inject(Route::Spawn, Fault::FailBefore(400, "invalid_request"));
    let batch = start(&mut agent, json!([job("a", &[]), job("b", &["a"])]));
    await_state(&mut agent, &batch, "a", "failed", "cloudroom_rejected");
    await_state(&mut agent, &batch, "b", "cancelled", "after a");

    cloud.cloudroom.set_starts(Starts::Fail);
    let batch = start(&mut agent, json!([job("a", &[]), job("b", &["a"])]));
    assert_eq!(counts(&mut agent, &batch), json!({"failed": 1, "cancelled": 1}));
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 2);
}

#[test]
fn a_job_that_is_held_up_pauses_those_after_it_until_it_goes_on() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let batch = start(&mut agent, json!([job("a", &[]), job("b", &["a"])]));
    let thread = running(&cloud, "a");
    let question = thread.ask("approval");
    await_state(&mut agent, &batch, "b", "paused", "a, which is held up (needs_input)");
    await_group_events(&cloud, &["needs_input"]);

    // A restart does not tell the person the same thing again.
    cloud.world.kill_daemon();
    await_state(&mut agent, &batch, "a", "needs_input", "");
    thread.set_interaction_status(&question, "resolved");
    await_state(&mut agent, &batch, "b", "queued", "It waits for a");
    thread.finish();
    running(&cloud, "b").finish();
    await_group_events(&cloud, &["needs_input", "completed"]);
}

#[test]
fn a_deleted_thread_holds_the_jobs_after_it_until_its_job_is_stopped() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let batch = start(&mut agent, json!([job("a", &[]), job("b", &["a"])]));
    await_state(&mut agent, &batch, "a", "running", "");
    running(&cloud, "a").delete();
    await_state(&mut agent, &batch, "b", "paused", "a, which is held up (unknown)");

    agent.call(STOP, json!({"cancel_request": request_of(&batch, "a")})).ok();
    await_state(&mut agent, &batch, "b", "cancelled", "after a");
    let retry = json!({"group": batch["group"], "jobs": [{"name": "a"}]});
    let retry = agent.call(BATCH, retry).ok();
    await_state(&mut agent, &retry, "a", "running", "");
    assert!(sent(&cloud, "b").is_empty());
}

#[test]
fn max_parallel_starts_the_next_job_only_when_one_ends() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let batch = agent.call(BATCH, json!({"jobs": jobs(5), "max_parallel": 2})).ok();
    for number in 0..4 {
        let [oldest, _] = [number, number + 1].map(|it| running(&cloud, &format!("job{it}")));
        await_state(&mut agent, &batch, &format!("job{}", number + 1), "running", "");
        assert_eq!(cloud.cloudroom.count(Route::Spawn), number + 2);
        oldest.finish();
    }
    running(&cloud, "job4").finish();
    assert_eq!(counts(&mut agent, &batch), json!({"completed": 5}));
}

#[test]
fn a_job_can_come_after_a_request_or_a_thread_from_outside_its_group() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let spawned = agent.call("thread_spawn", json!({"prompt": "Earlier"})).ok();
    let foreign = cloud.cloudroom.add_thread(PERSONAL);
    foreign.set_turns(Turns::Hold);
    foreign.send("From the app");
    let jobs = json!([
        {"name": "judge", "prompt": "Judge", "after": [spawned["request_id"], foreign.id]},
        {"name": "more", "prompt": "More", "tell": spawned["thread_id"]},
    ]);
    let batch = start(&mut agent, jobs);

    let earlier = running(&cloud, "Earlier");
    earlier.complete("First verdict");
    assert_eq!(running(&cloud, "More").id, earlier.id);
    await_state(&mut agent, &batch, "judge", "queued", &format!("It waits for {}.", foreign.id));
    foreign.complete("Second verdict");
    running(&cloud, "Judge");
    let prompt = &sent(&cloud, "Judge")[0].text;
    assert!(prompt.contains("First verdict") && prompt.contains("Second verdict"), "{prompt}");
}

#[test]
fn the_project_is_checked_again_when_a_job_is_due() {
    let cloud = holding();
    let project = cloud.cloudroom.add_project("acme/shop");
    let mut agent = cloud.agent_allowing("acme/shop");
    let thread = cloud.cloudroom.add_thread(&project);
    let jobs =
        json!([job("a", &[]), {"name": "b", "prompt": "b", "tell": thread.id, "after": "a"}]);
    let batch = start(&mut agent, jobs);
    let first = running(&cloud, "a");
    cloud.cloudroom.set_remote(&project, Some("https://github.com/acme/secret"));
    first.finish();
    await_state(&mut agent, &batch, "b", "failed", "repository_not_allowed");
    assert_eq!(cloud.cloudroom.count(Route::Send), 0);

    let outsider = look(&mut cloud.agent(), &batch, "b");
    assert_eq!(outsider["error_code"], "repository_not_allowed");
}

#[test]
fn a_tell_with_a_jobs_words_is_not_taken_for_its_retry() {
    let cloud = Cloud::new();
    let (mut agent, thread) = (cloud.agent(), cloud.cloudroom.add_thread(PERSONAL));
    start(&mut agent, json!([{"name": "a", "prompt": "Go on", "tell": thread.id}]));
    await_group_events(&cloud, &["completed"]);
    agent.call("thread_tell", json!({"thread_id": thread.id, "prompt": "Go on"})).ok();
    eventually("both have run", || cloud.cloudroom.times_ran("Go on") == 2);
}
