//! `thread_models`, credits, and the model of a provider that is named alone.

use crate::support::*;

fn use_real_catalog(cloud: &Cloud) {
    cloud.cloudroom.edit_catalog(|catalog| *catalog = Harness::realistic());
}

fn change_codex_default(cloud: &Cloud) {
    let old = ("gpt-6.1-sol", &["high"][..]);
    cloud.cloudroom.set_models("codex", &[("gpt-7", &["high"]), old]);
    cloud.cloudroom.edit_catalog(|catalog| catalog[0].default_model = "gpt-7".into());
}

#[test]
fn each_provider_named_alone_gets_the_default_that_is_listed_for_it() {
    Cloud::each(|cloud| {
        use_real_catalog(cloud);
        let mut agent = cloud.agent();
        let listed = agent.call("thread_models", json!({})).ok();
        let defaults = [
            ("codex", "gpt-6.1-sol"),
            ("claude-code", "claude-opus-5-5"),
            ("pi", "openai-codex/gpt-6.1-sol"),
            ("acp-devin", "gpt-6-1-sol-high"),
        ];
        for (index, (provider, model)) in defaults.into_iter().enumerate() {
            assert_has(
                &listed["providers"][index],
                json!({"provider": provider, "default_model": model}),
            );
            let result = agent.spawn(json!({"provider": provider})).ok();
            assert_eq!(result["requested_execution"]["model"], model);
            assert_eq!(
                spawned(cloud, &result).execution(),
                Execution::new(provider, model, "high")
            );
        }
        let error = refused(agent.spawn(json!({"provider": "acp-kimi"})), "invalid_input");
        assert_has(
            &error,
            json!({"field": "model", "providers": defaults.map(|(provider, _)| provider)}),
        );
    });
}

#[test]
fn a_fork_to_another_provider_gets_that_providers_default() {
    let cloud = Cloud::new();
    use_real_catalog(&cloud);
    let fork = json!({"fork": codex_thread(&cloud).id, "provider": "claude-code"});
    assert_eq!(
        spawned(&cloud, &cloud.agent().spawn(fork).ok()).execution().model,
        "claude-opus-5-5"
    );
}

#[test]
fn a_job_of_a_batch_that_names_a_provider_alone_gets_that_providers_default() {
    let cloud = Cloud::new();
    use_real_catalog(&cloud);
    let mut agent = cloud.agent();
    let jobs = json!([{"name": "devin"}, {"name": "claude", "provider": "claude-code"}]);
    let started = agent.call("thread_batch", json!({"prompt": "Go", "jobs": jobs})).ok();
    let rows = agent.call("thread_wait", json!({"ids": [started["group"]]})).ok()["results"].take();
    assert_has(&rows[0], json!({"state": "completed", "model": "gpt-6-1-sol-high"}));
    assert_has(&rows[1], json!({"state": "completed", "model": "claude-opus-5-5"}));
}

#[test]
fn a_resend_and_a_replay_keep_their_model_when_the_default_changes() {
    let cloud = Cloud::new();
    use_real_catalog(&cloud);
    let mut agent = cloud.agent();
    let arguments = json!({"provider": "codex", "request_id": new_request_id()});
    cloud.cloudroom.inject(Route::Spawn, Fault::FailAfter(500, "internal_error"));
    in_doubt(agent.spawn(arguments.clone()));
    change_codex_default(&cloud);

    for _ in 0..2 {
        assert_eq!(
            agent.spawn(arguments.clone()).ok()["requested_execution"]["model"],
            "gpt-6.1-sol"
        );
    }
    assert_eq!(cloud.cloudroom.threads().len(), 1);
    let new = agent.spawn(json!({"provider": "codex", "prompt": "Another"})).ok();
    assert_eq!(new["requested_execution"]["model"], "gpt-7");
}

/// Release 0.1.0 filled in the default provider's model, and stored that as if it had been named.
#[test]
fn a_provider_that_the_first_release_sent_alone_replays_with_the_model_it_had() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let alone = json!({"provider": "claude-code", "request_id": new_request_id()});
    let first = agent.spawn(overlay(alone.clone(), json!({"model": "gpt-6-1-sol-high"}))).ok();
    let expected = json!({
        "replayed": true,
        "thread_id": first["thread_id"],
        "requested_execution": {"model": "gpt-6-1-sol-high"},
    });
    assert_has(&agent.spawn(alone).ok(), expected);
}

#[test]
fn models_come_with_levels_sign_ins_and_the_credits_left() {
    let cloud = Cloud::new();
    use_real_catalog(&cloud);
    let mut agent = cloud.agent();
    assert_has(&agent.call("thread_models", json!({})).ok(), json!({"credits_left": null}));

    cloud.cloudroom.set_sign_in("claude", "missing");
    for (used, left) in [(300.0, 750), (1200.0, 50)] {
        cloud.cloudroom.set_plan(Plan { name: "pro", used, limit: 1000.0, extra: 50.0 });
        assert_has(
            &agent.call("thread_models", json!({})).ok(),
            json!({"plan": "pro", "credits_left": left}),
        );
    }
    let providers = agent.call("thread_models", json!({})).ok()["providers"].take();
    let sign_ins = [0, 1, 2].map(|index| providers[index]["sign_in"].as_str());
    assert_eq!(sign_ins, [Some("connected"), Some("missing"), None]);
    assert_eq!(
        providers[1]["models"][1],
        json!({"model": "claude-haiku-5", "reasoning_levels": ["none"]})
    );

    let shown = cloud.world.roomd(&["models", "haiku"]).ok();
    assert!(["claude-haiku-5", "missing", "50"].iter().all(|part| shown.contains(part)), "{shown}");
    assert!(!shown.contains("gpt-6.1-sol"), "{shown}");

    cloud.cloudroom.inject_always(Route::SignIn, Fault::FailBefore(503, "unavailable"));
    assert_eq!(agent.call("thread_models", json!({})).ok()["providers"][0].get("sign_in"), None);
}

#[test]
fn a_long_catalog_is_cut_and_a_query_finds_the_rest() {
    let cloud = Cloud::new();
    let names: Vec<String> = (0..500).map(|number| format!("vendor/model-{number}")).collect();
    let models: Vec<(&str, &[&str])> =
        names.iter().map(|name| (&**name, &["low", "high"][..])).collect();
    cloud.cloudroom.set_models("acp-opencode", &models);
    let mut agent = cloud.agent();

    let all = agent.call("thread_models", json!({}));
    assert!(all.ok().to_string().len() < 10_000 && all.text().len() < 10_000);
    assert!(
        all.text().contains("more models") && !all.text().contains("model-499"),
        "{}",
        all.text()
    );
    let found = agent.call("thread_models", json!({"query": "MODEL-499"})).ok();
    assert_eq!(found["providers"][0]["models"][0]["model"], "vendor/model-499");
}

#[test]
fn a_threads_card_has_its_credits_where_cloudroom_tells_them() {
    Cloud::each(|cloud| {
        let thread = idle_thread(cloud);
        cloud.cloudroom.set_thread_credits(&thread.id, 42);
        let is_told = cloud.is_http() && cloud.is_newer();
        let card = cloud.world.roomd(&["show", "--json", &thread.id]).json();
        assert_eq!(card["credits"]["used"] == 42, is_told, "{card}");
        assert_eq!(cloud.world.roomd(&["show", &thread.id]).ok().contains("Credits"), is_told);
    });
}
