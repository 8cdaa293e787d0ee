//! A batch's jobs get the bytes that were checked when it was accepted, however late they start.

use std::fs;
use std::time::{Duration, SystemTime};

use roomd_tests::cloudroom::{CloudThread, Fate, Fault, Route, Turns};
use roomd_tests::{eventually, eventually_some, new_request_id};
use serde_json::{Value, json};

use crate::{Scene, contents, refused, text, token};

const BATCH: &str = "thread_batch";

fn job(name: &str) -> Value {
    json!({"name": name, "prompt": name})
}

#[track_caller]
fn running(scene: &Scene, name: &str) -> CloudThread {
    let find = || scene.delivered(name).into_iter().find(|told| told.fate == Fate::Running);
    scene.cloud.cloudroom.thread(&eventually_some(name, find).thread_id)
}

#[test]
fn a_job_that_starts_after_a_crash_gets_what_was_accepted() {
    let scene = Scene::new();
    let cloudroom = &scene.cloud.cloudroom;
    cloudroom.set_turns(Turns::Hold);
    scene.write("shared", "checked");
    scene.write("own", "also checked");
    let tree = scene.tree();
    let jobs = json!([
        job("first"),
        {"name": "second", "prompt": "second", "after": ["first"], "files": ["own"]},
        {"name": "third", "prompt": "third", "tell": "second"},
    ]);
    let batch = json!({"files": ["shared"], "local_changes": true, "jobs": jobs, "request_id": new_request_id()});
    let accepted = scene.sender().call(BATCH, batch.clone()).ok();
    assert_eq!(
        accepted["files"],
        json!([{"name": "shared", "bytes": 7}, {"name": "own", "bytes": 12}])
    );
    assert_eq!(scene.sender().call(BATCH, batch.clone()).ok()["replayed"], true);
    let first = running(&scene, "first");

    scene.cloud.world.kill_daemon();
    scene.write("own", token());
    fs::remove_file(scene.repo.clone.join("shared")).unwrap();
    first.complete("Done");
    refused(scene.sender().call(BATCH, batch), "request_conflict", "shared");

    let second = running(&scene, "second");
    second.complete("Done");
    running(&scene, "third");
    assert_eq!(contents(&scene.delivered("first")[0])[0], b"checked");
    assert_eq!(contents(&scene.delivered("second")[0])[0], b"also checked");
    assert!(scene.delivered("third")[0].attachments.is_empty());
    assert_eq!(second.checkout().tree(), tree);
    // The two jobs share one upload of the bundle.
    assert_eq!(cloudroom.uploads().len(), 3);
}

#[test]
fn a_job_is_sent_once_and_whole_wherever_the_daemon_dies() {
    for route in [Route::Upload, Route::Spawn] {
        for is_handled in [false, true] {
            let scene = Scene::new();
            let cloudroom = &scene.cloud.cloudroom;
            let gate = match is_handled {
                true => cloudroom.hold_reply(route),
                false => cloudroom.hold_request(route),
            };
            let batch = json!({"files": ["README.md"], "jobs": [job("only")]});
            let group = scene.sender().call(BATCH, batch).ok()["group"].take();
            gate.wait_for_request();
            scene.cloud.world.kill_daemon();

            let mut agent = scene.sender();
            eventually("the job completes", || {
                agent.call("thread_wait", json!({"ids": [group]})).ok()["counts"]["completed"] == 1
            });
            gate.let_through();
            let [told] = &scene.delivered("only")[..] else { panic!("not delivered exactly once") };
            assert_eq!(contents(told), [b"Widgets\n"]);
        }
    }
}

#[test]
fn a_batch_asks_once_for_all_its_files_and_a_bad_one_starts_nothing() {
    let scene = Scene::new();
    scene.write(".env", "MODE=dev");
    scene.write("notes", token());
    let with = |path| json!({"files": [".env"], "jobs": [job("a"), {"name": "b", "prompt": "b", "files": [path]}]});
    let mut agent = scene.launch_sender().forms().start();
    let error = refused(agent.call(BATCH, with("missing")), "invalid_input", "missing");
    assert_eq!(error["field"], "jobs[1].files");

    let call = agent.start(BATCH, with("notes"));
    let form = agent.form(call);
    assert!(
        form.message.contains(".env") && form.message.contains("github-pat"),
        "{}",
        form.message
    );
    scene.assert_nothing_sent();
    agent.accept(&form, json!({"confirm": true}));
    agent.finish(call).ok();
    eventually("both are sent", || scene.cloud.cloudroom.instructions().len() == 2);
}

#[test]
fn with_default_settings_a_batch_cannot_upload_either() {
    let scene = Scene::new();
    let mut agent = scene.launch().start();
    for (name, value) in [("files", json!(["README.md"])), ("local_changes", json!(true))] {
        let mut own = job("a");
        own[name] = value.clone();
        refused(agent.call(BATCH, json!({"jobs": [own]})), "invalid_input", name);
        refused(agent.call(BATCH, json!({name: value, "jobs": [job("a")]})), "invalid_input", name);
    }
    scene.assert_nothing_sent();
}

#[test]
fn a_retry_keeps_its_attachments_until_the_copies_expire() {
    let scene = Scene::new();
    let (cloudroom, mut agent) = (&scene.cloud.cloudroom, scene.sender());
    cloudroom.inject_always(Route::Spawn, Fault::FailBefore(400, "invalid_request"));
    let batch = json!({"files": ["README.md"], "jobs": [job("a"), job("b")]});
    let group = agent.call(BATCH, batch).ok()["group"].take();
    eventually("both fail", || {
        agent.call("thread_wait", json!({"ids": [group]})).ok()["counts"]["failed"] == 2
    });
    cloudroom.clear_faults();
    scene.write("README.md", "Changed");

    let retry = |name| json!({"group": group, "jobs": [{"name": name}]});
    refused(scene.launch().start().call(BATCH, retry("a")), "invalid_input", "files toolset");
    agent.call(BATCH, retry("a")).ok();
    let told = eventually_some("it is sent", || scene.delivered("a").pop());
    assert_eq!(contents(&told), [b"Widgets\n"]);

    drop(agent);
    scene.cloud.world.terminate_daemon();
    for kept in fs::read_dir(scene.cloud.world.state().join("outbox")).unwrap() {
        let three_days_ago = SystemTime::now() - Duration::from_hours(72);
        fs::File::open(kept.unwrap().path()).unwrap().set_modified(three_days_ago).unwrap();
    }
    let mut agent = scene.sender();
    eventually("the copies are removed", || scene.outbox_is_empty());
    refused(agent.call(BATCH, retry("b")), "attachment_expired", "README.md");
}

#[test]
fn a_plan_runs_in_the_clone_with_the_files_of_the_command_line() {
    let scene = Scene::new();
    let plan = "files = ['README.md']\n[[jobs]]\nname = 'only'\nprompt = 'only'\n";
    let plan = scene.cloud.world.write("plan.toml", plan);
    let plan = plan.to_str().unwrap();
    scene.write("draft", "Draft");
    let run = ["run", plan, "--file", "draft", "--local-changes"];
    let shown = scene.roomd(&[&run[..], &["--dry-run"]].concat()).ok();
    assert!(shown.contains("acme/widgets") && shown.contains("added draft"), "{shown}");
    scene.assert_nothing_sent();

    scene.roomd(&[&run[..], &["--wait"]].concat()).ok();
    let told = &scene.delivered("only")[0];
    assert_eq!(contents(told)[..2], [&b"Widgets\n"[..], b"Draft"]);
    assert_eq!(scene.cloud.cloudroom.thread(&told.thread_id).checkout().tree(), scene.tree());

    let plain = scene.roomd(&["run", plan, "--json"]).json();
    assert!(text(&plain["warning"]).contains("1 uncommitted change"), "{plain:#}");
    scene.repo.git(&["branch", "mine"]);
    let said = scene.roomd(&["spawn", "Go", "-m", "one,two", "--base-branch", "mine"]).failed();
    assert!(said.contains("exists only in this clone"), "{said}");
}
