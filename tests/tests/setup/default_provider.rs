//! An account that cannot use the default provider.

use roomd_tests::cloudroom::{Execution, Harness, NewThread, Route};
use roomd_tests::{Cloud, new_request_id};
use serde_json::{Value, json};

use crate::doctor::Report;
use crate::machine::{assert_says, bare, isolate_cloud, read};

const SETTINGS: &str = ".config/roomd/env";

fn cloud() -> Cloud {
    let cloud = isolate_cloud(Cloud::new());
    cloud.cloudroom.edit_catalog(|catalog| *catalog = Harness::realistic());
    cloud
}

fn add_thread(cloud: &Cloud, provider: &str, model: &str) {
    let execution = Execution::new(provider, model, "high");
    cloud.cloudroom.add_thread_with(NewThread { execution, ..NewThread::default() });
}

fn remove_devin(cloud: &Cloud) {
    cloud.cloudroom.edit_catalog(|all| all.retain(|harness| harness.provider != "acp-devin"));
}

fn first_job(cloud: &Cloud) -> Value {
    cloud.agent().call("thread_spawn", json!({"prompt": "Go"})).ok()["requested_execution"].take()
}

#[test]
fn setup_offers_the_newest_threads_model_and_the_first_job_then_works() {
    let cloud = cloud();
    add_thread(&cloud, "claude-code", "claude-opus-5-5[1m]");
    remove_devin(&cloud);
    let world = &cloud.world;
    world.write(SETTINGS, "CLOUDROOM_TIMEOUT_MS=9000");
    let offer = ["no provider acp-devin", "claude-opus-5-5[1m]", "your newest thread"];
    Report::of(world, &[]).expect("default model", "failed", &offer);
    assert_says(&world.roomd(&["setup", "pi", "--yes"]).ok(), &offer);

    for answer in ["n", "y"] {
        assert_eq!(read(world, SETTINGS), "CLOUDROOM_TIMEOUT_MS=9000");
        let mut terminal = world.roomd_on_terminal(&["setup", "pi"]);
        assert_says(&terminal.answer(answer), &offer);
        terminal.ok();
    }

    assert!(Route::WRITES.iter().all(|route| cloud.cloudroom.count(*route) == 0));
    Report::of(world, &[]).expect("default model", "ok", &["claude-code"]);
    assert_eq!(first_job(&cloud)["model"], "claude-opus-5-5[1m]");
}

#[test]
fn without_a_thread_the_offer_is_a_provider_with_a_sign_in() {
    let cloud = cloud();
    remove_devin(&cloud);
    cloud.cloudroom.set_sign_in("codex", "missing");
    let offer = ["CLOUDROOM_DEFAULT_PROVIDER=claude-code", "from Cloud's catalog"];
    assert_says(&cloud.world.roomd(&["setup", "pi"]).ok(), &offer);

    cloud.world.write(SETTINGS, "CLOUDROOM_DEFAULT_PROVIDER=codex\n");
    let parts = ["no sign-in for codex", offer[0]];
    Report::of(&cloud.world, &[]).expect("default model", "warning", &parts);
}

#[test]
fn a_built_in_default_that_the_person_has_never_used_is_doubted() {
    let cloud = cloud();
    let world = &cloud.world;
    add_thread(&cloud, "codex", "gpt-6.1-sol");
    let offer = ["none of your Cloud threads", "CLOUDROOM_DEFAULT_PROVIDER=codex"];
    Report::of(world, &[]).expect("default model", "warning", &offer);
    assert_says(&world.roomd(&["setup", "pi"]).ok(), &offer);

    world.write(SETTINGS, "CLOUDROOM_DEFAULT_PROVIDER=acp-devin\n");
    Report::of(world, &[]).expect("default model", "ok", &["acp-devin"]);

    world.write(SETTINGS, "");
    add_thread(&cloud, "acp-devin", "gpt-6-1-sol-high");
    assert!(!world.roomd(&["setup", "pi"]).ok().contains("provider"));
}

#[test]
fn without_cloudroom_setup_starts_no_daemon() {
    let world = bare();
    assert!(!world.roomd(&["setup", "pi"]).ok().contains("provider"));
    assert!(!world.state().exists());
}

#[test]
fn a_default_provider_that_is_set_alone_gets_its_own_model() {
    let cloud = cloud();
    cloud.world.set("CLOUDROOM_DEFAULT_PROVIDER", "codex");
    Report::of(&cloud.world, &[]).expect("default model", "ok", &["codex, gpt-6.1-sol"]);
    assert_eq!(first_job(&cloud)["model"], "gpt-6.1-sol");

    let mut agent = cloud.agent();
    let batch = json!({"prompt": "Go on", "jobs": [{"name": "one"}]});
    let group = agent.call("thread_batch", batch).ok()["group"].take();
    let ended = agent.call("thread_wait", json!({"ids": [group]})).ok();
    assert_eq!(ended["results"][0]["model"], "gpt-6.1-sol");
}

/// Release 0.1.0 filled in the built-in model, and stored that as if it had been named.
#[test]
fn a_request_that_the_first_release_sent_with_the_built_in_model_still_replays() {
    let cloud = isolate_cloud(Cloud::new());
    cloud.world.set("CLOUDROOM_DEFAULT_PROVIDER", "codex");
    let mut agent = cloud.agent();
    let repeat = json!({"prompt": "Go", "request_id": new_request_id()});
    let mut stored = repeat.clone();
    stored["model"] = json!("gpt-6-1-sol-high");
    agent.call("thread_spawn", stored).ok();

    let replay = agent.call("thread_spawn", repeat).ok();
    assert_eq!(replay["replayed"], true);
    assert_eq!(replay["requested_execution"]["model"], "gpt-6-1-sol-high");
}
