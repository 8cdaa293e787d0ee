//! Waiting on a group, and listing it.

use roomd_tests::cloudroom::{CloudThread, Turns};
use roomd_tests::git::REPO;
use roomd_tests::json::column;
use roomd_tests::{Agent, Cloud, eventually, eventually_some};
use serde_json::{Value, json};

use crate::rows::cloud_with_repository;
use crate::support::{assert_small, bytes_of, text};

/// Jobs named `p0`, `p1` and so on, whose prompts end in their names.
fn batch_of(count: usize) -> Value {
    let job =
        |number| json!({ "name": format!("p{number}"), "prompt": format!("Yours is p{number}") });
    json!({ "label": "esm", "jobs": Vec::from_iter((0..count).map(job)) })
}

fn start(agent: &mut Agent, batch: Value) -> String {
    text(&agent.call("thread_batch", batch).ok()["group"])
}

/// The thread whose running turn is that job's.
fn running(cloud: &Cloud, name: &str) -> CloudThread {
    let is_it = |thread: &CloudThread| {
        thread.running_turn().is_some() && thread.instructions()[0].text.ends_with(name)
    };
    eventually_some(&format!("{name} runs"), || cloud.cloudroom.threads().into_iter().find(is_it))
}

fn long_answer(name: &str) -> String {
    format!("I converted {name}. {}All tests of {name} pass.", "This file needed care. ".repeat(80))
}

#[test]
fn twelve_jobs_with_two_retries_take_four_calls_and_under_12_kb() {
    let cloud = cloud_with_repository();
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut agent = cloud.agent();
    let mut batch = batch_of(12);
    batch["prompt"] = "Convert one package to ES modules, and commit.".into();

    let started = agent.call("thread_batch", batch);
    let wait = json!({ "ids": [started.ok()["group"]] });
    let waiting = agent.start("thread_wait", wait.clone());
    for name in column(&started.ok()["jobs"], "name") {
        match &*name {
            "p3" | "p7" => running(&cloud, &name).fail("The provider is overloaded."),
            _ => running(&cloud, &name).complete(&long_answer(&name)),
        }
    }
    let first = agent.finish(waiting);
    assert_eq!(first.ok()["counts"], json!({ "completed": 10, "failed": 2 }));

    let retry = json!({ "group": wait["ids"][0], "jobs": [{ "name": "p3" }, { "name": "p7" }] });
    let retried = agent.call("thread_batch", retry);
    let waiting = agent.start("thread_wait", wait);
    for name in ["p3", "p7"] {
        running(&cloud, name).complete(&long_answer(name));
    }
    let last = agent.finish(waiting);

    assert_eq!(last.ok()["counts"], json!({ "completed": 12 }));
    for row in last.ok()["results"].as_array().unwrap() {
        let verdict = format!("All tests of {} pass.", text(&row["name"]));
        assert!(
            text(&row["answer"]["end"]).ends_with(&verdict) && last.text().contains(&verdict),
            "{row}"
        );
        assert!(row["model"].is_string() && row["duration_ms"].is_u64(), "{row}");
    }
    assert_eq!(last.ok()["results"][0]["work"]["diffstat"]["files"], 1);
    let replies = [started, first, retried, last];
    let as_text: usize = replies.iter().map(|reply| reply.text().len()).sum();
    let as_data: usize = replies.iter().map(|reply| reply.ok().to_string().len()).sum();
    println!("{as_text} bytes as text, {as_data} as data");
    assert!(as_text < 12_000 && as_data < 12_000);
}

#[test]
fn a_timeout_gives_counts_and_only_the_jobs_that_need_attention() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut agent = cloud.agent();
    let mut batch = batch_of(30);
    batch["max_parallel"] = 4.into();
    let wait = json!({ "ids": [start(&mut agent, batch)], "wait_ms": 20 });
    let mut reply_with = |counts: Value| {
        eventually_some(&format!("the counts are {counts}"), || {
            Some(agent.call("thread_wait", wait.clone())).filter(|it| it.ok()["counts"] == counts)
        })
    };

    running(&cloud, "p0").complete(&long_answer("p0"));
    let calm = reply_with(json!({ "queued": 25, "running": 4, "completed": 1 }));
    assert_eq!((&calm.ok()["timed_out"], &calm.ok()["results"]), (&json!(true), &json!([])));
    assert!(bytes_of(&calm) < 200, "{}", calm.text());

    running(&cloud, "p1").fail("The provider is overloaded.");
    running(&cloud, "p2").show_card("gpu", "Train it", json!({ "max_credits": 400 }));
    let troubled = reply_with(
        json!({ "queued": 24, "running": 3, "needs_input": 1, "completed": 1, "failed": 1 }),
    );
    assert_eq!(column(&troubled.ok()["results"], "name"), ["p2", "p1"]);
    assert!(troubled.text().contains("a GPU") && troubled.text().contains("overloaded"));
    assert!(bytes_of(&troubled) < 800, "{}", troubled.ok());
}

#[test]
fn the_table_and_the_list_of_a_hundred_jobs_come_whole_in_pages() {
    let cloud = Cloud::new();
    cloud.world.set("ROOMD_MAX_RUNNING", "100");
    let mut agent = cloud.agent();
    let mut batch = batch_of(100);
    // The simulator's answer repeats the prompt.
    batch["prompt"] = "Say `\"|é` often. ".repeat(100).into();
    let (names, group) = (column(&batch["jobs"], "name"), start(&mut agent, batch));

    let (mut waited, mut offset) = (Vec::new(), json!(0));
    while !offset.is_null() {
        let reply = agent.call("thread_wait", json!({ "ids": [group], "offset": offset }));
        assert_small(&reply);
        assert_eq!(reply.ok()["counts"], json!({ "completed": 100 }));
        for row in reply.ok()["results"].as_array().unwrap() {
            assert!(text(&row["answer"]["end"]).ends_with(&text(&row["name"])), "{row}");
            waited.push(text(&row["name"]));
        }
        offset = reply.ok()["next_offset"].take();
    }
    assert_eq!(waited, names);

    let (mut listed, mut cursor) = (Vec::new(), Value::Null);
    while listed.is_empty() || !cursor.is_null() {
        let reply = agent.call("thread_list", json!({ "group": group, "cursor": cursor }));
        assert_small(&reply);
        listed.extend(column(&reply.ok()["threads"], "name"));
        cursor = reply.ok()["next_cursor"].take();
    }
    assert_eq!(listed, names);
    assert_eq!(
        column(&cloud.world.roomd(&["ls", "--group", "esm", "--json"]).json()["threads"], "name"),
        names
    );
}

#[test]
fn a_new_session_finds_its_group_and_the_jobs_that_wait_their_turn() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut batch = batch_of(3);
    batch["jobs"][1]["prompt"] = "Mind the walrus in p1".into();
    batch["jobs"][2]["after"] = json!(["p0"]);
    let group = start(&mut cloud.agent(), batch);
    let mut agent = cloud.agent();
    let mut list = |arguments: Value| agent.call("thread_list", arguments).ok();

    eventually("two run", || {
        column(&list(json!({ "group": group }))["threads"], "state")
            == ["running", "running", "queued"]
    });
    let mine = list(json!({ "mine": true }));
    assert_eq!(mine["open_groups"], json!([group]));
    assert_eq!(column(&mine["threads"], "group"), [&*group; 2]);
    for (filter, value, name) in
        [("state", "queued", "p2"), ("query", "walrus", "p1"), ("query", "p2", "p2")]
    {
        assert_eq!(
            column(&list(json!({ "group": group, filter: value }))["threads"], "name"),
            [name]
        );
    }
    let shown = cloud.world.roomd(&["show", &group]).ok();
    assert!(shown.contains("p2") && shown.contains("queued"), "{shown}");
}

#[test]
fn the_terminal_waits_on_a_group_and_prints_whole_answers() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    let group = start(&mut cloud.agent(), batch_of(2));
    running(&cloud, "p0").complete(&"A long line of the answer.\n".repeat(1000));
    assert_eq!(cloud.world.roomd(&["wait", &group, "--timeout", "50ms"]).status.code(), Some(124));

    running(&cloud, "p1").fail("The provider is overloaded.");
    let waited = cloud.world.roomd(&["wait", "grp_es"]);
    assert_eq!(waited.status.code(), Some(3));
    assert_eq!(waited.stdout.matches("A long line").count(), 1000);
    assert!(
        waited.stdout.contains("1 completed, 1 failed") && waited.stdout.contains("overloaded")
    );
}

#[test]
fn a_group_that_is_unknown_or_off_the_allowlist_shows_nothing() {
    let cloud = Cloud::new();
    cloud.cloudroom.add_project(REPO);
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut batch = batch_of(1);
    batch["github_repo"] = REPO.into();
    let theirs = start(&mut cloud.agent_allowing(REPO), batch);
    running(&cloud, "p0");

    let mut agent = cloud.agent();
    for (group, code) in [
        (&*theirs, "repository_not_allowed"),
        ("grp_none-0000", "unknown_id"),
        ("grp_A!", "invalid_input"),
    ] {
        assert_eq!(agent.call("thread_wait", json!({ "ids": [group] })).error()["code"], code);
        assert_eq!(agent.call("thread_list", json!({ "group": group })).error()["code"], code);
    }
    let mine = agent.call("thread_list", json!({ "mine": true })).ok();
    assert_eq!((&mine["threads"], &mine["open_groups"]), (&json!([]), &Value::Null));
}

#[test]
fn a_failed_job_whose_thread_went_on_says_so() {
    let cloud = cloud_with_repository();
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut agent = cloud.agent();
    let wait = json!({ "ids": [start(&mut agent, batch_of(1))] });
    let thread = running(&cloud, "p0");
    thread.say("On it.");
    thread.fail("The provider is overloaded.");
    let failed = agent.call("thread_wait", wait.clone());
    assert_eq!(failed.ok()["results"][0].get("followed_up"), None);
    assert!(failed.text().contains("Last words of"), "{}", failed.text());

    let told = agent.call("thread_tell", json!({ "thread_id": thread.id, "prompt": "Go on" })).ok();
    eventually("the follow-up runs", || thread.running_turn().is_some());
    thread.complete("Done");
    let mut later = agent.call("thread_wait", json!({ "ids": [told["request_id"]] })).ok();
    assert_eq!(later["results"][0].take().get("followed_up"), None);
    let again = agent.call("thread_wait", wait);
    assert!(again.text().contains("failed, followed up"), "{}", again.text());
}
