//! Which batches are accepted, and what their jobs take from the batch.

use roomd_tests::Transport;

use crate::support::*;

#[test]
fn a_bad_batch_starts_nothing_and_names_its_job() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let long = "x".repeat(47_900);
    for (second, code, field, words) in [
        (job("b", &["c"]), "invalid_input", "after", "b, c, b"),
        (json!({"name": "b", "prompt": "b", "fork": "b"}), "invalid_input", "fork", "b, b"),
        (job("b", &["typo"]), "invalid_input", "after", "\"typo\" is not the name"),
        (job("b", &[&new_request_id()]), "unknown_id", "after", "has sent no spawn"),
        (job("A", &[]), "invalid_input", "name", "has this name too"),
        (json!({"name": "b"}), "invalid_input", "prompt", "is required"),
        (json!({"name": "b", "prompt": long.repeat(2)}), "invalid_input", "prompt", "48,000"),
        (
            json!({"name": "b", "prompt": long, "after": ["a"]}),
            "invalid_input",
            "prompt",
            "answers",
        ),
        (
            json!({"name": "b", "prompt": "b", "fork": "a", "tell": "a"}),
            "invalid_input",
            "tell",
            "fork",
        ),
        (
            json!({"name": "b", "tell": "a", "base_branch": "x"}),
            "invalid_input",
            "base_branch",
            "continues",
        ),
        (
            json!({"name": "b", "base_branch": "x"}),
            "branch_not_applicable",
            "base_branch",
            "Personal",
        ),
        (
            json!({"name": "b", "prompt": "b", "github_repo": "acme/x"}),
            "repository_not_allowed",
            "github_repo",
            "acme/x",
        ),
    ] {
        let name = second["name"].clone();
        let jobs = json!([job("a", &[]), second, job("c", &["b"])]);
        let error = refused(agent.call(BATCH, json!({"jobs": jobs})), code);
        assert_eq!((&error["field"], &error["job"]), (&json!(format!("jobs[1].{field}")), &name));
        assert!(error["message"].as_str().unwrap().contains(words), "{error:#}");
    }
    for (arguments, field) in [
        (json!({"jobs": []}), "jobs"),
        (json!({"jobs": jobs(101)}), "jobs"),
        (json!({"jobs": ["a"]}), "jobs[0]"),
        (json!({"jobs": [{"prompt": "a"}]}), "jobs[0].name"),
        (json!({"jobs": [job("a/b", &[])]}), "jobs[0].name"),
        (json!({"jobs": [{"name": "a", "promt": "a"}]}), "jobs[0].promt"),
        (json!({"jobs": jobs(1), "max_parallel": 0}), "max_parallel"),
    ] {
        assert_eq!(refused(agent.call(BATCH, arguments), "invalid_input")["field"], field);
    }
    refused(agent.call(BATCH, json!({"jobs": jobs(1), "group": "grp_none-1234"})), "unknown_id");
    assert_eq!(cloud.world.get("/v1/requests").json()["requests"], json!([]));
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}

#[test]
fn a_tell_that_would_change_the_provider_needs_a_model_from_the_start() {
    let cloud = holding();
    let (mut agent, thread) = (cloud.agent(), cloud.cloudroom.add_thread(PERSONAL));
    let tell = |source: &str, provider: &str| json!({"name": "last", "prompt": "Go on", "tell": source, "provider": provider});
    let (first, fork) = (job("a", &[]), json!({"name": "b", "prompt": "b", "fork": "a"}));
    for source in ["a", "b", thread.id.as_str()] {
        let jobs = json!([first, fork, tell(source, "codex")]);
        let error = refused(agent.call(BATCH, json!({"jobs": jobs})), "invalid_input");
        assert_eq!(error["field"], "jobs[2].model", "{source}");
    }
    assert_eq!(cloud.cloudroom.count_writes(), 0);

    start(&mut agent, json!([tell(&thread.id, &thread.execution().provider)]));
    let switch = json!({"name": "b", "prompt": "b", "tell": "a", "provider": "codex", "model": "gpt-6.1-sol"});
    let mut after_switch = tell("a", "codex");
    after_switch["after"] = json!(["b"]);
    start(&mut agent, json!([first, switch, after_switch]));
}

#[test]
fn a_batch_needs_the_http_transport() {
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    let error =
        refused(cloud.agent().call(BATCH, json!({"jobs": jobs(1)})), "unsupported_by_transport");
    assert!(error["guidance"].as_str().unwrap().contains("ROOMD_TRANSPORT=http"));
}

#[test]
fn a_hundred_jobs_run_and_their_result_stays_under_10_kb() {
    let cloud = Cloud::new();
    let mut agent = cloud.world.launch().env("ROOMD_MAX_RUNNING", "100").start();
    let jobs: Vec<Value> = (0..100).map(|number| job(&format!("{number:x>40}"), &[])).collect();
    let reply = agent.call(BATCH, json!({"jobs": jobs}));
    let batch = reply.ok();
    assert!(reply.text().len() < 10_000 && batch.to_string().len() < 10_000);
    assert_eq!(batch["more_jobs"], 100 - batch["jobs"].as_array().unwrap().len());
    assert_eq!(counts(&mut agent, &batch), json!({"completed": 100}));
    assert_eq!(cloud.cloudroom.instructions().len(), 100);

    let one_more = json!({"group": batch["group"], "jobs": [job("extra", &[])]});
    assert_eq!(refused(agent.call(BATCH, one_more), "invalid_input")["field"], "jobs");
}

#[test]
fn a_preview_shows_the_order_and_each_jobs_settings_and_starts_nothing() {
    let cloud = Cloud::new();
    cloud.world.set("CLOUDROOM_GITHUB_REPO", "acme/shop");
    let batch = json!({
        "provider": "codex", "model": "gpt-6.1-sol", "prompt": "Shared",
        "jobs": [
            {"name": "fix", "tell": "a", "after": ["b"], "prompt": "Fix"},
            {"name": "a", "prompt": "Own"},
            {"name": "b", "fork": "a", "provider": "pi"},
        ],
    });
    let preview =
        cloud.world.roomd(&["call", "batch_preview", &batch.to_string(), "--json"]).json();
    let fields = ["step", "name", "github_repo", "provider", "model", "prompt"];
    let rows =
        preview["jobs"].as_array().unwrap().iter().map(|job| fields.map(|field| &job[field]));
    let expected = json!([
        [1, "a", "acme/shop", "codex", "gpt-6.1-sol", "Shared\n\nOwn"],
        [2, "b", "acme/shop", "pi", null, "Shared"],
        [3, "fix", "acme/shop", null, null, "Fix"],
    ]);
    assert_eq!(json!(rows.collect::<Vec<_>>()), expected);
    assert_eq!(cloud.cloudroom.count_writes(), 0);
    assert!(!cloud.agent().tool_names().contains(&"batch_preview".to_owned()));
}

#[test]
fn a_fork_of_the_whole_batch_is_each_jobs_default() {
    let cloud = Cloud::new();
    let (mut agent, source) = (cloud.agent(), cloud.cloudroom.add_thread(PERSONAL));
    let jobs = json!([{"name": "a"}, {"name": "b", "prompt": "Quickly"}]);
    let batch = agent.call(BATCH, json!({"fork": source.id, "prompt": "Try", "jobs": jobs})).ok();
    assert_eq!(counts(&mut agent, &batch), json!({"completed": 2}));
    let forks =
        sent(&cloud, "Try").into_iter().map(|it| cloud.cloudroom.thread(&it.thread_id).json());
    assert_eq!(forks.filter(|thread| thread["sourceThreadId"] == source.id).count(), 2);
}
