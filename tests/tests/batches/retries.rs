//! Adding jobs to a group, and retrying those that failed.

use crate::support::*;

#[test]
fn twelve_jobs_are_run_and_two_retried_in_four_calls_and_under_12_kb() {
    let cloud = holding();
    let (mut agent, mut bytes) = (cloud.agent(), 0);
    let mut call = |tool: &str, arguments: Value| {
        let reply = agent.call(tool, arguments);
        // A client shows its model one form or the other, so the larger one counts.
        bytes += reply.text().len().max(reply.ok().to_string().len());
        reply.ok()
    };
    let batch = call(BATCH, json!({"label": "esm", "jobs": jobs(12)}));
    for number in 0..12 {
        let thread = running(&cloud, &format!("job{number}"));
        if number < 2 {
            thread.fail("Out of memory")
        } else {
            thread.complete("Converted. Tests pass.")
        }
    }
    let wait = json!({"ids": [batch["group"]]});
    assert_eq!(call("thread_wait", wait.clone())["counts"], json!({"completed": 10, "failed": 2}));

    cloud.cloudroom.set_turns(Turns::Instant);
    call(BATCH, json!({"group": batch["group"], "jobs": [{"name": "job0"}, {"name": "job1"}]}));
    assert_eq!(call("thread_wait", wait)["counts"], json!({"completed": 12}));
    println!("{bytes} bytes");
    assert!(bytes < 12_000, "{bytes}");
    assert_eq!((sent(&cloud, "job0").len(), cloud.cloudroom.instructions().len()), (2, 14));
}

#[test]
fn a_retry_keeps_what_it_does_not_name_and_can_restart_a_chain() {
    let cloud = holding();
    let mut agent = cloud.agent_allowing("acme/shop");
    let jobs = json!([{"name": "a", "prompt": "Own"}, {"name": "b", "prompt": "b", "tell": "a"}]);
    let arguments =
        json!({"github_repo": "acme/shop", "prompt": "Shared", "model": "small", "jobs": jobs});
    let batch = agent.call(BATCH, arguments).ok();
    let failed = running(&cloud, "Shared");
    failed.fail("Too hard");
    await_group_events(&cloud, &["failed"]);

    let jobs = json!([{"name": "a", "model": "large"}, {"name": "b"}]);
    agent.call(BATCH, json!({"group": batch["group"], "jobs": jobs})).ok();
    let retry = running(&cloud, "Shared");
    assert_eq!(retry.instructions()[0].text, "Shared\n\nOwn");
    assert_eq!(retry.execution().model, "large");
    assert_eq!(retry.json()["projectId"], failed.json()["projectId"]);
    retry.finish();
    assert_eq!(running(&cloud, "b").id, retry.id);
    retry.finish();
    await_group_events(&cloud, &["failed", "completed"]);
    assert_eq!(look(&mut agent, &batch, "a")["state"], "failed");
}

#[test]
fn only_a_job_that_ended_badly_is_retried_and_nothing_can_come_after_one() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let batch = start(&mut agent, json!([job("done", &[]), job("busy", &[]), job("bad", &[])]));
    running(&cloud, "done").finish();
    let bad = running(&cloud, "bad");
    bad.fail("Too hard");
    await_state(&mut agent, &batch, "bad", "failed", "");
    let mut add = |job: Value| agent.call(BATCH, json!({"group": batch["group"], "jobs": [job]}));
    for name in ["done", "busy"] {
        assert_eq!(refused(add(json!({"name": name})), "invalid_input")["field"], "jobs[0].name");
    }
    assert_eq!(refused(add(job("late", &["bad"])), "invalid_input")["field"], "jobs[0].after");

    add(json!({"name": "mend", "prompt": "Try again", "tell": "bad", "after": ["done"]})).ok();
    assert_eq!(running(&cloud, "Try again").id, bad.id);
    assert!(sent(&cloud, "Try again")[0].text.contains(&answer_to("done")));
}
