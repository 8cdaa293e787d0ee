//! Checking out all the threads of a group in one call.

use std::fs;
use std::path::Path;

use roomd_tests::cloudroom::Turns;
use roomd_tests::git::REPO;
use roomd_tests::terminal::Terminal;
use roomd_tests::{Reply, programs};
use serde_json::{Value, json};

use crate::{Scene, assert_code};

const PUSH: &str = "git add --all; git commit -qm Work; git push -q origin HEAD";

/// A job whose prompt is the script that its agent runs.
fn job(name: &str, script: &str) -> Value {
    json!({"name": name, "prompt": format!("{script}; {PUSH}")})
}

/// Runs a batch to its end, and gives the id of its group.
fn finished(jobs: &[Value]) -> (Scene, String) {
    let scene = Scene::new();
    scene.cloud.cloudroom.add_origin(REPO, &scene.repo.remote);
    scene.cloud.cloudroom.set_work(|checkout, prompt| drop(checkout.sh(prompt)));
    let mut agent = scene.launch().env("ROOMD_MAX_RUNNING", "100").start();
    let batch = agent.call("thread_batch", json!({"github_repo": REPO, "jobs": jobs})).ok();
    let group = batch["group"].as_str().unwrap().to_owned();
    assert_eq!(agent.call("thread_wait", json!({"ids": [group]})).ok()["timed_out"], false);
    (scene, group)
}

impl Scene {
    fn checkout_group(&self, group: &str) -> Reply {
        self.launch().start().call("thread_checkout", json!({ "group": group }))
    }
}

/// One field of each entry, by the name of its job.
fn by_name(entries: &Value, field: &str) -> Value {
    let pair = |entry: &Value| (entry["name"].as_str().unwrap().to_owned(), entry[field].clone());
    entries.as_array().unwrap().iter().map(pair).collect()
}

fn read(worktree: &Value, file: &str) -> String {
    fs::read_to_string(Path::new(worktree.as_str().unwrap()).join(file)).unwrap()
}

#[test]
fn each_thread_gets_one_worktree_and_all_share_one_fetch() {
    let mut follow_up = job("fix", "echo fixed >cart");
    follow_up["tell"] = "cart".into();
    let (scene, group) =
        finished(&[job("cart", "echo 1 >cart"), job("pay", "echo 2 >pay"), follow_up]);
    let path = scene.path_with_git_that("*' fetch '*", r#"echo fetch >>"$HOME/fetches""#);
    let mut agent = scene.launch().env("PATH", path).start();

    let reply = agent.call("thread_checkout", json!({ "group": group }));
    let paths = by_name(&reply.ok()["checkouts"], "path");
    assert_eq!((paths.as_object().unwrap().len(), reply.ok().get("skipped")), (2, None));
    assert_eq!([read(&paths["cart"], "cart"), read(&paths["pay"], "pay")], ["fixed\n", "2\n"]);
    assert!(reply.text().contains(paths["pay"].as_str().unwrap()));
    assert_eq!(fs::read_to_string(scene.cloud.world.home().join("fetches")).unwrap(), "fetch\n");

    let again = scene.roomd(&["checkout", &group[..group.len() - 2], "--json"]).json();
    assert_eq!(by_name(&again["checkouts"], "reused"), json!({"cart": true, "pay": true}));
}

#[test]
fn work_that_was_not_pushed_comes_back_under_one_question() {
    let names = ["a", "b", "c", "d", "e"];
    let unpushed = |name| json!({"name": name, "prompt": format!("echo {name} >AGENTS.md")});
    let (scene, group) = finished(&names.map(unpushed));
    let mut agent = scene.launch().forms().start();
    let call = agent.start("thread_checkout", json!({ "group": group }));
    let form = agent.form(call);
    agent.accept(&form, json!({"confirm": true}));

    let checkouts = agent.finish(call).ok()["checkouts"].take();
    for name in names {
        assert_eq!(by_name(&checkouts, "unpushed")[name], true);
        assert_eq!(read(&by_name(&checkouts, "path")[name], "AGENTS.md").trim(), name);
    }
}

#[test]
fn a_thread_that_cannot_be_checked_out_does_not_stop_the_others() {
    let idle = json!({"name": "idle", "prompt": "true"});
    let (scene, group) = finished(&[
        job("blocked", "touch a"),
        job("busy", "touch b"),
        idle,
        job("good", "touch c"),
    ]);
    let threads = by_name(&scene.roomd(&["wait", &group, "--json"]).json()["results"], "thread_id");
    let thread = |name: &str| threads[name].as_str().unwrap();
    scene.cloud.world.write(&format!("work/widgets.{}/mine", thread("blocked")), "");
    scene.cloud.cloudroom.set_turns(Turns::Hold);
    scene.roomd(&["tell", thread("busy"), "true"]).ok();

    let result = scene.checkout_group(&group).ok();
    assert_eq!(by_name(&result["checkouts"], "thread_id"), json!({"good": thread("good")}));
    let reasons = json!({"blocked": "path_taken", "busy": "running", "idle": "no_changes"});
    assert_eq!(by_name(&result["skipped"], "reason"), reasons);
    let run = scene.roomd(&["checkout", &group]);
    assert!(!run.status.success() && run.stdout.contains("path_taken"), "{run:?}");
}

#[test]
fn one_question_covers_every_risky_branch_and_a_no_spares_the_rest() {
    let jobs =
        [job("env", "touch .envrc"), job("rules", "touch AGENTS.md"), job("safe", "touch a")];
    let (scene, group) = finished(&jobs);
    let error = assert_code(&scene.checkout_group(&group), "needs_confirmation");
    assert_eq!(error["risky_jobs"], json!(["env", "rules"]));
    scene.assert_nothing_made();

    let mut agent = scene.launch().forms().start();
    let call = agent.start("thread_checkout", json!({ "group": group }));
    let form = agent.form(call);
    assert!(form.message.contains(".envrc") && form.message.contains("AGENTS.md"));
    agent.answer(&form, json!({"action": "decline"}));
    let declined = json!({"env": "consent_declined", "rules": "consent_declined"});
    assert_eq!(by_name(&agent.finish(call).ok()["skipped"], "reason"), declined);
    assert_eq!(scene.repo.git(&["worktree", "list"]).lines().count(), 2);

    let mut roomd = scene.cloud.world.command(programs::roomd());
    roomd.args(["checkout", &group]).current_dir(&scene.repo.clone);
    let mut terminal = Terminal::start(&scene.cloud.world, &mut roomd);
    terminal.answer("y");
    assert!(terminal.ok().contains("3 threads"));
    assert_eq!(scene.repo.git(&["worktree", "list"]).lines().count(), 4);
}

#[test]
fn branches_whose_names_clash_all_get_a_worktree() {
    let on = |name: &str| job(name, &format!("git switch -qc {name}; touch a"));
    let mut upper = on("Fix");
    upper["name"] = "upper".into();
    let (scene, group) = finished(&[on("fix"), upper]);
    let branches = by_name(&scene.checkout_group(&group).ok()["checkouts"], "branch");
    assert_eq!(branches["fix"], "fix");
    assert!(branches["upper"].as_str().unwrap().starts_with("roomd/thr_"), "{branches}");
}

#[test]
fn a_result_that_would_be_too_large_says_what_it_left_out() {
    let long = format!("git switch -qc {}-$$; touch a", "x".repeat(220));
    let jobs = Vec::from_iter((0..20).map(|n| job(&format!("job-{n:036}"), &long)));
    let (scene, group) = finished(&jobs);
    let reply = scene.checkout_group(&group);
    let result = reply.ok();
    assert!(reply.text().len() < 10_000 && result.to_string().len() < 10_000);
    let omitted = result["omitted"]["checkouts"].as_u64().unwrap() as usize;
    assert_eq!(result["checkouts"].as_array().unwrap().len() + omitted, 20);
    assert_eq!(scene.repo.git(&["worktree", "list"]).lines().count(), 21);
}

#[test]
fn a_call_that_runs_out_of_time_says_how_far_it_got() {
    let jobs = ["a", "b", "c"].map(|name| job(name, &format!("touch {name}")));
    let (scene, group) = finished(&jobs);
    // Each worktree takes a third of the call's time.
    let path = scene.path_with_git_that("*' reset '*", "sleep 4");
    let mut agent = scene.launch().env("PATH", path).env("CLOUDROOM_TIMEOUT_MS", "12000").start();
    let result = agent.call("thread_checkout", json!({ "group": group })).ok();
    assert_eq!(by_name(&result["skipped"], "reason")["c"], "timeout", "{result}");
    assert_eq!(scene.checkout_group(&group).ok()["checkouts"].as_array().unwrap().len(), 3);
}

#[test]
fn it_needs_exactly_one_target_that_the_caller_may_see() {
    let (scene, group) = finished(&[job("cart", "touch a")]);
    let mut agent = scene.launch().env_remove("CLOUDROOM_ALLOWED_GITHUB_REPOS").start();
    for (arguments, code) in [
        (json!({}), "invalid_input"),
        (json!({"group": group, "thread_id": scene.thread.id}), "invalid_input"),
        (json!({"group": "grp_other-0000"}), "unknown_id"),
        (json!({"group": group}), "repository_not_allowed"),
    ] {
        assert_code(&agent.call("thread_checkout", arguments), code);
    }
    scene.assert_nothing_made();
}

#[test]
fn one_diff_compares_a_small_group_and_each_thread_can_be_read_on() {
    let (scene, group) =
        finished(&[job("short", "echo tiny >a.txt"), job("long", "seq 10000 >a.txt")]);
    let mut agent = scene.launch().start();
    let compared = agent.call("thread_diff", json!({ "group": group }));
    assert!(compared.ok().to_string().len() < 10_000 && compared.text().len() < 10_000);
    let [short, long] = [0, 1].map(|index| compared.ok()["threads"][index].take());
    assert_eq!([&short["name"], &long["name"]], ["short", "long"]);
    assert!(short["patch"].as_str().unwrap().contains("+tiny") && short["next_offset"].is_null());

    let rest = json!({"thread_id": long["thread_id"], "offset": long["next_offset"]});
    let rest = agent.call("thread_diff", rest).ok();
    let both = [&long, &rest].map(|page| page["patch"].as_str().unwrap()).concat();
    let lines: String = (1..=1000).map(|number| format!("+{number}\n")).collect();
    assert!(both.contains(&lines), "{both}");
    assert_code(&agent.call("thread_diff", json!({"group": group, "offset": 1})), "invalid_input");
}
