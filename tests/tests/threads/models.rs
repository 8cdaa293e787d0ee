//! Models and reasoning levels, against a catalog such as a real Cloudroom has.

use sha2::{Digest, Sha256};

use crate::support::*;

/// Its only reasoning level is `none`.
const HAIKU: &str = "claude-haiku-5";

fn haiku() -> Value {
    json!({"provider": "claude-code", "model": HAIKU})
}

fn with_real_catalog(test: impl Fn(&Cloud)) {
    Cloud::each(|cloud| {
        cloud.cloudroom.edit_catalog(|catalog| *catalog = Harness::realistic());
        test(cloud);
    });
}

#[test]
fn a_refusal_that_is_not_about_the_model_offers_no_models() {
    with_real_catalog(|cloud| {
        let mut agent = cloud.agent();
        for (provider, model) in [
            ("acp-devin", "gpt-6-1-sol-high"),
            ("pi", "anthropic/claude-opus-5-5"),
            ("claude-code", "claude-opus-5-5[1m]"),
        ] {
            let asked = json!({"provider": provider, "model": model, "reasoning_level": "ultra"});
            let error = rejected_write(cloud, agent.spawn(asked));
            assert_mentions(&error, "no reasoning level ultra");
            assert_eq!(error.get("choices"), None, "{error:#}");
        }
    });
}

#[test]
fn every_model_that_is_offered_after_a_refusal_can_be_spawned() {
    with_real_catalog(|cloud| {
        let mut agent = cloud.agent();
        let offered = json!({
            "codex": ["gpt-6.1-sol"],
            "claude-code": ["claude-opus-5-5", HAIKU],
            "pi": ["openai-codex/gpt-6.1-sol"],
            "acp-devin": ["swe-2"],
        });
        for (provider, model) in [("pi", "gpt-6.1-sol"), ("codex", "gpt-0"), ("acp-kimi", "k2")] {
            let reply = agent.spawn(json!({"provider": provider, "model": model}));
            assert_eq!(rejected_write(cloud, reply)["choices"], offered, "{provider}");
        }
        for (provider, models) in offered.as_object().unwrap() {
            for model in models.as_array().unwrap() {
                agent.spawn(json!({"provider": provider, "model": model})).ok();
            }
        }
    });
}

#[test]
fn a_model_with_brackets_reaches_cloudroom_unchanged() {
    with_real_catalog(|cloud| {
        let asked = json!({"provider": "claude-code", "model": "claude-opus-5-5[1m]"});
        let thread = spawned(cloud, &cloud.agent().spawn(asked).ok());
        assert_eq!(
            thread.execution(),
            Execution::new("claude-code", "claude-opus-5-5[1m]", "high")
        );
        assert_eq!(cloud.cloudroom.count(Route::Catalog), 0);
    });
}

#[test]
fn the_default_level_gives_way_to_one_that_the_model_has_but_a_named_level_does_not() {
    with_real_catalog(|cloud| {
        let mut agent = cloud.agent();
        let arguments = overlay(haiku(), json!({"request_id": new_request_id()}));
        for replayed in [false, true] {
            let result = agent.spawn(arguments.clone()).ok();
            let expected = json!({"requested_execution": {"reasoning_level": "none"}});
            assert_has(&result, overlay(expected, json!({"replayed": replayed})));
            assert_eq!(spawned(cloud, &result).execution().reasoning, "none");
        }
        let named = agent.spawn(overlay(haiku(), json!({"reasoning_level": "high"})));
        assert_mentions(&rejected_write(cloud, named), "no reasoning level high");
        assert_eq!(cloud.cloudroom.threads().len(), 1);
    });
}

#[test]
fn a_spawn_whose_answer_was_lost_is_sent_again_with_the_level_that_was_accepted() {
    with_real_catalog(|cloud| {
        let mut agent = cloud.agent();
        let arguments = overlay(haiku(), json!({"request_id": new_request_id()}));
        cloud.cloudroom.inject(Route::Spawn, Fault::Pass);
        cloud.cloudroom.inject(Route::Spawn, Fault::FailAfter(500, "internal_error"));
        in_doubt(agent.spawn(arguments.clone()));

        assert_eq!(agent.spawn(arguments).ok()["requested_execution"]["reasoning_level"], "none");
        assert_eq!(cloud.cloudroom.threads().len(), 1);
    });
}

#[test]
fn a_change_of_model_lets_cloudroom_pick_a_level_that_fits() {
    with_real_catalog(|cloud| {
        let (thread, mut agent) = (codex_thread(cloud), cloud.agent());
        let reply = agent.tell(&thread, haiku());
        if !cloud.is_newer() {
            assert_mentions(&reply.error(), "no reasoning level low");
            return;
        }
        assert_eq!(reply.ok()["requested_execution"]["reasoning_level"], "none");
        let told = thread.instructions().pop().unwrap();
        assert_eq!(told.execution, Execution::new("claude-code", HAIKU, "none"));
    });
}

#[test]
fn minimal_is_not_offered() {
    let tools = Cloud::new().agent().request("tools/list", json!({})).result().to_string();
    assert!(tools.contains("xhigh") && !tools.contains("minimal"), "{tools}");
}

#[test]
fn a_recorded_request_replays_although_its_values_are_now_refused() {
    let cloud = Cloud::new();
    cloud.cloudroom.add_project(REPO);
    let (thread, mut agent) = (codex_thread(&cloud), cloud.agent_allowing(REPO));
    let (spawn_id, tell_id) = (new_request_id(), new_request_id());
    let spawn = |level, branch| json!({"request_id": spawn_id, "github_repo": REPO, "reasoning_level": level, "base_branch": branch});
    let tell = |level| json!({"request_id": tell_id, "reasoning_level": level});
    let first = agent.spawn(spawn("xhigh", "plain-name")).ok();
    agent.tell(&thread, tell("xhigh")).ok();
    cloud.world.kill_daemon();
    rewrite_journal(&cloud, &[("xhigh", "minimal"), ("plain-name", "기능@1")]);
    let writes = cloud.cloudroom.count_writes();

    let again = agent.spawn(spawn("minimal", "기능@1")).ok();
    assert_has(&again, json!({"replayed": true, "thread_id": first["thread_id"]}));
    let recorded = json!({"reasoning_level": "minimal", "base_branch": "기능@1"});
    assert_has(&again["requested_execution"], recorded);
    assert_eq!(agent.tell(&thread, tell("minimal")).ok()["replayed"], true);
    assert_eq!(cloud.cloudroom.count_writes(), writes);
}

/// Replaces values in every request, and makes its fingerprint as release 0.1.0 did.
fn rewrite_journal(cloud: &Cloud, changes: &[(&str, &str)]) {
    let journal = rusqlite::Connection::open(cloud.world.paths().journal()).unwrap();
    for (from, to) in changes {
        for update in [
            "UPDATE texts SET text = replace(text, ?1, ?2)",
            "UPDATE requests SET result = replace(result, ?1, ?2), note = replace(note, ?1, ?2)",
        ] {
            journal.execute(update, [from, to]).unwrap();
        }
    }
    let query = "SELECT seq, tool, server, iif(tool = 'thread_spawn', '', target), text
        FROM requests JOIN texts ON request = seq AND kind = 'arguments'";
    let mut query = journal.prepare(query).unwrap();
    let rows = query.query_map([], |row| <(i64, String, String, String, String)>::try_from(row));
    let rows: Vec<_> = rows.unwrap().map(Result::unwrap).collect();
    for (seq, tool, server, target, arguments) in rows {
        let digest =
            hex::encode(Sha256::digest(format!("{tool}\0{server}\0{target}\0{arguments}")));
        journal
            .execute("UPDATE requests SET fingerprint = ? WHERE seq = ?", (digest, seq))
            .unwrap();
    }
}
