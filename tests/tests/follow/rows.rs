//! What the rows of waits and lists say of each job.

use roomd_tests::cloudroom::{CloudThread, Route, Turns};
use roomd_tests::git::{REPO, Repository};
use roomd_tests::{Agent, Cloud, eventually, eventually_some, new_request_id};
use serde_json::{Value, json};

use crate::support::{Follows, assert_small, listed_row, text};

/// A job commits a file if its prompt has `commit` in it, and leaves one lying if it has `leave`.
pub fn cloud_with_repository() -> Cloud {
    let cloud = Cloud::new();
    let repository = Repository::new(&cloud.world, &[]);
    cloud.cloudroom.add_project(REPO);
    cloud.cloudroom.add_origin(REPO, &repository.remote);
    cloud.cloudroom.set_work(|checkout, prompt| {
        if prompt.contains("commit") {
            checkout.write("done.js", "one\ntwo\n");
            checkout.commit("Convert it");
        }
        if prompt.contains("leave") {
            checkout.write("notes.txt", "later\n");
        }
    });
    cloud.world.set("CLOUDROOM_GITHUB_REPO", REPO);
    cloud
}

/// Gives the request id and the thread.
fn spawn(cloud: &Cloud, agent: &mut Agent, title: &str) -> (String, CloudThread) {
    let arguments = json!({ "prompt": title, "title": title, "model": "swe-2", "request_id": new_request_id() });
    let spawned = agent.call("thread_spawn", arguments).ok();
    (text(&spawned["request_id"]), cloud.cloudroom.thread(&text(&spawned["thread_id"])))
}

/// Its threads have no real checkout, so that there can be many.
fn cloud_with_reported_repository() -> Cloud {
    let cloud = Cloud::new();
    cloud.cloudroom.add_project(REPO);
    cloud.world.set("CLOUDROOM_GITHUB_REPO", REPO);
    cloud
}

#[test]
fn a_finished_row_tells_commits_from_loose_work_and_from_nothing() {
    let cloud = cloud_with_repository();
    let mut agent = cloud.agent();
    let titles = ["commit it", "leave it", "think about it"];
    let jobs = titles.map(|title| spawn(&cloud, &mut agent, title));
    let wait = json!({ "ids": jobs.each_ref().map(|(id, _)| id) });
    let has_work = |rows: &Value| (0..3).all(|index| rows[index]["work"].is_object());
    eventually("the changes are read", || {
        has_work(&agent.call("thread_wait", wait.clone()).ok()["results"])
    });

    let (waited, listed) = (agent.call("thread_wait", wait), agent.call("thread_list", json!({})));
    for (index, (_, thread)) in jobs.iter().enumerate() {
        for row in [&waited.ok()["results"][index], listed_row(&listed.ok(), thread)] {
            assert_eq!([&row["title"], &row["model"]], [titles[index], "swe-2"]);
            assert!(row["duration_ms"].is_u64(), "{row}");
            assert_eq!(row["work"]["diffstat"]["additions"], [2, 0, 0][index], "{row}");
            assert_eq!(row["work"]["uncommitted"].is_object(), index == 1, "{row}");
            assert_eq!(row["changed_nothing"] == true, index == 2, "{row}");
        }
    }
    for shown in [waited.text(), listed.text(), cloud.world.roomd(&["ls"]).ok()] {
        for part in ["swe-2", "1 file, +2 -0", "no commits", "nothing", "think about it"] {
            assert!(shown.contains(part), "no {part:?} in {shown}");
        }
    }
}

/// Waits until the row of a finished job has its changes.
fn row_with_work(agent: &mut Agent, id: &str) -> Value {
    eventually_some("its changes are read", || {
        Some(agent.wait(id)).filter(|row| row["work"].is_object())
    })
}

#[test]
fn commits_are_counted_from_the_default_branch_if_the_base_does_not_exist() {
    let cloud = cloud_with_repository();
    let mut agent = cloud.agent();
    let spawn = json!({ "prompt": "commit it", "base_branch": "mistyped" });
    let id = text(&agent.call("thread_spawn", spawn).ok()["request_id"]);
    let row = row_with_work(&mut agent, &id);
    assert_eq!(row["work"]["diffstat"], json!({ "files": 1, "additions": 2, "deletions": 0 }));
    assert_eq!(row["changed_nothing"], Value::Null);
}

#[test]
fn changes_that_cloudroom_did_not_count_are_not_shown_as_none() {
    let cloud = cloud_with_repository();
    cloud.cloudroom.set_work(|checkout, prompt| {
        if prompt == "orphan" {
            checkout.git(&["checkout", "--quiet", "--orphan", "fresh"]);
            checkout.commit("Start afresh");
        } else {
            (0..51).for_each(|number| checkout.write(&format!("{number}.txt"), "line\n"));
        }
    });
    let mut agent = cloud.agent();
    let [(orphan, _), (many, _)] = ["orphan", "many"].map(|it| spawn(&cloud, &mut agent, it));

    let row = row_with_work(&mut agent, &orphan);
    assert_eq!(row["work"]["diffstat"]["partial"], true, "{row}");
    assert_eq!(row["changed_nothing"], Value::Null);
    let counted = json!({ "files": 51, "additions": 50, "deletions": 0, "partial": true });
    assert_eq!(row_with_work(&mut agent, &many)["work"]["uncommitted"], counted);

    let shown = agent.call("thread_wait", json!({ "ids": [orphan, many] })).text();
    assert!(shown.contains("not known") && shown.contains("51 files, at least +50"), "{shown}");
}

#[test]
fn fifty_jobs_all_get_their_details_and_the_ends_of_their_answers() {
    let cloud = cloud_with_reported_repository();
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut agent = cloud.agent();
    let mut ids = Vec::new();
    for number in 0..50 {
        let (id, thread) = spawn(&cloud, &mut agent, &format!("job {number}"));
        thread.complete(&format!("I began. {} Verdict {number}", "And so on. ".repeat(300)));
        ids.push(id);
    }
    ids.iter()
        .for_each(|id| eventually("its changes are read", || agent.wait(id)["work"].is_object()));

    let (mut in_full, mut offset) = (Vec::new(), json!(0));
    while !offset.is_null() {
        let reply = agent.call("thread_wait", json!({ "ids": ids, "offset": offset }));
        assert_small(&reply);
        let rows = reply.ok()["results"].as_array().unwrap().clone();
        in_full.extend(rows.into_iter().filter(|row| row["title"].is_string()));
        offset = reply.ok()["next_offset"].take();
    }
    assert_eq!(in_full.len(), 50);
    for (number, row) in in_full.iter().enumerate() {
        assert_eq!(row["title"], format!("job {number}"));
        assert!(row["duration_ms"].is_u64() && row["changed_nothing"] == true, "{row}");
        assert!(text(&row["answer"]["text"]).starts_with("I began."), "{row}");
        assert!(text(&row["answer"]["end"]).ends_with(&format!("Verdict {number}")), "{row}");
    }
}

#[test]
fn the_changes_of_ended_jobs_are_read_side_by_side_and_only_once() {
    let cloud = Cloud::new();
    let project = cloud.cloudroom.add_project(REPO);
    let ids: Vec<String> = (0..50).map(|_| cloud.cloudroom.add_thread(&project).id).collect();
    let mut agent = cloud.agent_allowing(REPO);
    let gates = [(); 4].map(|()| cloud.cloudroom.hold_request(Route::GitStatus));
    let waiting = agent.start("thread_wait", json!({ "ids": ids }));
    gates.iter().for_each(|gate| gate.wait_for_request());
    gates.into_iter().for_each(|gate| gate.release());
    agent.finish(waiting).ok();

    ids.iter()
        .for_each(|id| eventually("its changes are read", || agent.wait(id)["work"].is_object()));
    agent.call("thread_wait", json!({ "ids": ids })).ok();
    agent.call("thread_list", json!({ "limit": 50 })).ok();
    assert_eq!(cloud.cloudroom.count(Route::GitStatus), 50);
}

#[test]
fn changes_that_were_slow_to_read_are_there_when_the_last_job_ends() {
    let cloud = cloud_with_reported_repository();
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut agent = cloud.agent();
    let [(slow_id, slow), (last_id, last)] =
        ["slow", "last"].map(|it| spawn(&cloud, &mut agent, it));
    let gate = cloud.cloudroom.hold_request(Route::GitStatus);
    slow.complete("Done early.");
    let waiting = agent.start("thread_wait", json!({ "ids": [slow_id, last_id] }));
    while agent.progress(waiting)["message"] != "1 of 2 still under way" {}
    let early = agent.call("thread_wait", json!({ "ids": [slow_id] }));
    assert_eq!(early.ok()["results"][0]["work_pending"], true);
    assert!(early.text().contains("still being read"), "{}", early.text());

    gate.release();
    eventually("its changes are read", || agent.look(&slow_id)["work"].is_object());
    last.complete("Done late.");
    let row = agent.finish(waiting).ok()["results"][0].take();
    assert_eq!([&row["changed_nothing"], &row["work_pending"]], [&json!(true), &Value::Null]);
}

#[test]
fn a_list_shows_no_changes_from_an_earlier_turn() {
    let cloud = cloud_with_repository();
    let mut agent = cloud.agent();
    let (_, thread) = spawn(&cloud, &mut agent, "think");
    let mut row = || listed_row(&agent.call("thread_list", json!({})).ok(), &thread).clone();
    eventually("it changed nothing", || row()["changed_nothing"] == true);

    thread.set_turns(Turns::Hold);
    thread.send("commit now");
    eventually("it runs", || row()["state"] == "running");
    assert_eq!([&row()["work"], &row()["duration_ms"]], [&Value::Null; 2]);
    thread.finish();
    eventually("its commit shows", || {
        let row = row();
        assert_eq!(row["changed_nothing"], Value::Null);
        row["work"]["diffstat"]["files"] == 1
    });
}

#[test]
fn mine_finds_the_work_that_was_sent_from_this_directory_in_an_earlier_session() {
    Cloud::each(|cloud| {
        let [here, there] = ["here/a", "there/a"]
            .map(|file| cloud.world.write(file, "").parent().unwrap().canonicalize().unwrap());
        let agent_in = |directory| cloud.world.launch().directory(directory).start();
        let (spawn_id, spawned) = spawn(cloud, &mut agent_in(&here), "Round the cart");
        let (_, told) = spawn(cloud, &mut agent_in(&there), "Theirs, and then ours");
        spawn(cloud, &mut agent_in(&there), "Round the tax");
        let tell_id = agent_in(&here).tell(&told, "Go on");

        let mut agent = agent_in(&here);
        let listed = agent.call("thread_list", json!({ "mine": true })).ok();
        assert_eq!(listed["threads"].as_array().unwrap().len(), 2, "{listed}");
        assert_eq!(listed_row(&listed, &spawned)["request_id"], spawn_id);
        assert_eq!(listed_row(&listed, &told)["request_id"], tell_id);

        let found = agent.call("thread_list", json!({ "mine": true, "query": "round" })).ok();
        assert_eq!(found["threads"].as_array().unwrap().len(), 1, "{found}");
        assert_eq!(found["unread_threads"], Value::Null);
        assert_eq!(cloud.world.roomd(&["ls", "--mine", "--json"]).json()["threads"], json!([]));
    });
}
