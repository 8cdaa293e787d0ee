//! `ROOMD_CONFIRM_SPAWN` and `ROOMD_MAX_RUNNING`.

use roomd_tests::cloudroom::Turns;
use roomd_tests::{Cloud, eventually};
use serde_json::{Value, json};

use crate::{approval_id, assert_nothing_started, guarded, spawn, yes};

fn spawn_in(repo: &str) -> Value {
    let mut arguments = spawn("Fix the build");
    arguments["github_repo"] = json!(repo);
    arguments
}

#[test]
fn only_the_listed_repositories_need_consent() {
    let cloud = Cloud::new();
    cloud.world.set("CLOUDROOM_ALLOWED_GITHUB_REPOS", "acme/widgets,acme/docs");
    for (setting, expected) in [
        ("", [false, false, false]),
        ("personal", [true, false, false]),
        ("Acme/Widgets", [false, true, false]),
        ("personal, acme/docs", [true, false, true]),
        ("*", [true, true, true]),
    ] {
        let mut agent =
            cloud.world.launch().name(setting).env("ROOMD_CONFIRM_SPAWN", setting).start();
        let spawns = [spawn("Fix the build"), spawn_in("acme/widgets"), spawn_in("acme/docs")];
        let asked = spawns.map(|arguments| {
            let reply = agent.call("thread_spawn", arguments);
            reply.is_error().then(|| approval_id(&reply)).is_some()
        });
        assert_eq!(asked, expected, "{setting:?}");
    }
}

#[test]
fn a_mistyped_safeguard_stops_the_shim() {
    let cloud = Cloud::new();
    for (name, value) in [
        ("ROOMD_CONFIRM_SPAWN", "widgets"),
        ("ROOMD_MAX_RUNNING", "many"),
        ("ROOMD_FORM_TIMEOUT_MS", "600001"),
    ] {
        let agent = cloud.world.launch().env(name, value).spawn();
        assert_eq!(agent.exit_status().code(), Some(1));
        assert!(agent.stderr().contains(name), "{}", agent.stderr());
    }
}

#[test]
fn the_form_shows_repository_model_and_prompt_before_anything_is_registered() {
    Cloud::each(|cloud| {
        cloud.world.set("ROOMD_CONFIRM_SPAWN", "*").set("CLOUDROOM_DEFAULT_MODEL", "thinker-9");
        let mut agent =
            cloud.world.launch().forms().env("CLOUDROOM_GITHUB_REPO", "acme/widgets").start();
        let call = agent.start("thread_spawn", spawn("Fix the build"));
        let form = agent.form(call);
        for part in ["acme/widgets", "thinker-9", "Fix the build"] {
            assert!(form.message.contains(part), "{part} in {}", form.message);
        }
        assert_nothing_started(cloud);
        agent.accept(&form, yes());
        agent.finish(call).ok();
        assert_eq!(cloud.cloudroom.registrations(), ["acme/widgets"]);
    });
}

#[test]
fn the_form_says_when_the_prompt_holds_text_that_cannot_be_seen() {
    let cloud = guarded();
    let mut agent = cloud.world.launch().forms().start();
    let call = agent.start("thread_spawn", spawn("Fix the build\u{e0072}\u{e006d}"));
    let message = agent.form(call).message;
    assert!(message.contains("2 hidden characters"), "{message}");
}

#[test]
fn a_looping_agent_stops_at_the_cap_until_a_thread_ends() {
    Cloud::each(|cloud| {
        cloud.cloudroom.set_turns(Turns::Hold);
        let mut agent = cloud.world.launch().env("ROOMD_MAX_RUNNING", "2").start();
        agent.call("thread_spawn", spawn("One")).ok();
        agent.call("thread_spawn", spawn("Two")).ok();
        let third = spawn("Three");
        let error = agent.call("thread_spawn", third.clone()).error();
        assert_eq!(error["outcome_unknown"], false);
        assert!(error.to_string().contains("ROOMD_MAX_RUNNING"), "{error:#}");
        assert_eq!(cloud.cloudroom.threads().len(), 2);

        cloud.cloudroom.threads()[0].finish();
        eventually("there is room", || !agent.call("thread_spawn", third.clone()).is_error());
        assert_eq!(cloud.cloudroom.threads().len(), 3);
    });
}

#[test]
fn the_cap_holds_for_spawns_at_once_from_several_agents_and_over_a_restart() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    cloud.world.set("ROOMD_MAX_RUNNING", "3");
    let mut agents: Vec<_> = (0..8).map(|_| cloud.agent()).collect();
    let start = |(index, agent): (usize, &mut roomd_tests::Agent)| {
        agent.start("thread_spawn", spawn(&format!("Job {index}")))
    };
    let calls: Vec<_> = agents.iter_mut().enumerate().map(start).collect();
    let replies = agents.iter_mut().zip(calls).map(|(agent, call)| agent.finish(call));
    assert_eq!(replies.filter(|reply| !reply.is_error()).count(), 3);

    cloud.world.kill_daemon();
    agents[0].call("thread_spawn", spawn("One more")).error();
    assert_eq!(cloud.cloudroom.threads().len(), 3);
}

#[test]
fn a_tell_cannot_wake_a_thread_past_the_cap() {
    let cloud = Cloud::new();
    let idle = cloud.cloudroom.add_thread("proj_personal");
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut agent = cloud.world.launch().env("ROOMD_MAX_RUNNING", "1").start();
    let running = agent.call("thread_spawn", spawn("One")).ok()["thread_id"].clone();
    let woken = agent.call("thread_tell", json!({"thread_id": idle.id, "prompt": "Go on"}));
    assert_eq!(woken.error()["code"], "too_many_running");
    agent.call("thread_tell", json!({"thread_id": running, "prompt": "And then"})).ok();
}

#[test]
fn the_cap_is_fifty_unless_it_is_set() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut agent = cloud.agent();
    let refused =
        (1..=60).find(|job| agent.call("thread_spawn", spawn(&format!("Job {job}"))).is_error());
    assert_eq!(refused, Some(51));
}
