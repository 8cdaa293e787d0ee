//! Every input rule, from both sides of its boundary.

use crate::support::*;

const SPAWN: &str = "thread_spawn";
const TELL: &str = "thread_tell";
const GET: &str = "thread_get";
const STOP: &str = "thread_stop";

fn valid_arguments(tool: &str) -> Value {
    match tool {
        SPAWN => spawn_arguments(json!({"github_repo": REPO})),
        TELL => json!({"thread_id": "thr_a", "prompt": "Go on"}),
        _ => json!({"thread_id": "thr_a"}),
    }
}

/// Checks that each bad value is refused by name with nothing sent, and that no good one is.
#[track_caller]
fn check(tools: &[&str], field: &str, bad: Value, good: Value) {
    let cloud = Cloud::new();
    let mut agent = cloud.agent_allowing(REPO);
    let mut call = |tool, value: &Value| {
        let mut arguments = overlay(valid_arguments(tool), json!({field: value}));
        // The catalog has no default model for a made-up provider.
        if field == "provider" {
            arguments["model"] = json!("any");
        }
        agent.call(tool, arguments)
    };
    for (tool, value) in cases(tools, &bad) {
        let reply = call(tool, value);
        assert!(reply.is_error(), "{tool} took {field} = {value}");
        let error = reply.error();
        assert_eq!(error["code"], "invalid_input", "{tool} with {field} = {value}: {error:#}");
        assert_eq!(error["outcome_unknown"], false);
        assert_mentions(&error, field);
    }
    assert_eq!(cloud.cloudroom.count_all(), 0);
    for (tool, value) in cases(tools, &good) {
        let reply = call(tool, value);
        let is_invalid = reply.is_error() && reply.error()["code"] == "invalid_input";
        assert!(!is_invalid, "{tool} refused {field} = {value}: {:#}", reply.error());
    }
}

fn cases<'a>(tools: &'a [&str], values: &'a Value) -> impl Iterator<Item = (&'a str, &'a Value)> {
    tools.iter().flat_map(|&tool| values.as_array().unwrap().iter().map(move |value| (tool, value)))
}

#[test]
fn a_prompt_is_not_blank_has_no_nul_and_fits_48000_bytes() {
    let bad = json!(["", " \n\t", "a\0b", "x".repeat(48_001), "한".repeat(20_000), [], null]);
    check(&[SPAWN, TELL], "prompt", bad, json!(["x".repeat(48_000), "한".repeat(16_000), " a\n"]));
}

#[test]
fn a_request_id_is_a_hyphenated_uuid_of_a_known_version() {
    let bad = json!([
        "",
        "job-1",
        "0f8fad5bd9cb469fa16570867728950e",
        "{0f8fad5b-d9cb-469f-a165-70867728950e}",
        "urn:uuid:0f8fad5b-d9cb-469f-a165-70867728950e",
        "0f8fad5b-d9cb-069f-a165-70867728950e",
        "0f8fad5b-d9cb-969f-a165-70867728950e",
        "0f8fad5b-d9cb-469f-c165-70867728950e",
        7,
    ]);
    let good = json!([
        "0f8fad5b-d9cb-169f-8165-70867728950e",
        "0F8FAD5B-D9CB-869F-B165-70867728950E",
        "00000000-0000-0000-0000-000000000000",
        "ffffffff-ffff-ffff-ffff-ffffffffffff",
    ]);
    check(&[SPAWN, TELL, STOP], "request_id", bad.clone(), good.clone());
    check(&[STOP], "cancel_request", bad, json!([]));
}

#[test]
fn a_thread_id_is_thr_and_up_to_124_plain_characters() {
    let longest = format!("thr_{}", "a".repeat(124));
    let bad = json!([
        "",
        "thr_",
        "THR_a",
        "proj_a",
        "thr_a b",
        "thr_a/../b",
        "thr_a?x",
        "thr_é",
        "thr_a\n",
        "--help",
        format!("{longest}a"),
        null,
    ]);
    check(&[TELL, GET, STOP], "thread_id", bad, json!(["thr_A-b_9", longest]));
}

#[test]
fn a_repository_is_a_github_owner_and_name() {
    let (owner, name) = ("o".repeat(39), "n".repeat(100));
    let bad = json!([
        "",
        "acme",
        "acme/",
        "/widgets",
        "a/b/c",
        "-a/b",
        "a-/b",
        "a_b/c",
        "a.b/c",
        "a/.",
        "a/..",
        "a/b.git",
        "a/b.GIT",
        "a/b c",
        "a/é",
        "a/b\n",
        "https://github.com/a/b",
        format!("{owner}o/b"),
        format!("a/{name}n"),
    ]);
    let good = json!(["a/b", "A-1/B_c.d-e", "a/.github", "a/-b", format!("{owner}/{name}")]);
    check(&[SPAWN], "github_repo", bad, good);
}

#[test]
fn a_base_branch_is_a_git_branch_name_that_is_no_option() {
    let bad = json!([
        "",
        "-b",
        "a.",
        "a..b",
        "a@{1}",
        "@",
        "a b",
        "a\u{a0}b",
        "a\tb",
        "a\u{7f}",
        "a\\b",
        "a~",
        "a^",
        "a:b",
        "a?",
        "a*",
        "a[",
        "/a",
        "a/",
        "a//b",
        ".a",
        "a/.b",
        "a.lock",
        "a.lock/b",
        "a@b",
        "a+b",
        "기능/가",
        "b".repeat(256),
    ]);
    let good = json!(["main", "release/1.2", "a_b-c", "a.locked", "b".repeat(255)]);
    check(&[SPAWN], "base_branch", bad, good);
}

#[test]
fn a_title_is_one_line_of_up_to_200_characters_once_trimmed() {
    let bad = json!(["", "   ", "a\nb", "a\u{1b}b", "a\u{7f}b", "t".repeat(201)]);
    let good = json!([format!("  {}\n", "t".repeat(200)), "🙂".repeat(200)]);
    check(&[SPAWN], "title", bad, good);
}

#[test]
fn the_only_machine_is_cloud() {
    check(&[SPAWN], "machine", json!(["local", "Cloud", ""]), json!(["cloud"]));
}

#[test]
fn a_provider_is_lowercase_and_starts_with_a_letter() {
    let bad = json!(["", "Codex", "1a", "-a", "a_b", "a b", "p".repeat(129)]);
    check(&[SPAWN, TELL], "provider", bad, json!(["acp-devin2", "p".repeat(128)]));
}

#[test]
fn a_model_starts_with_a_letter_or_digit() {
    let bad = json!(["", "-m", ".m", "a b", "a;b", "é", "[m]", "m".repeat(257)]);
    check(
        &[SPAWN, TELL],
        "model",
        bad,
        json!(["4o", "claude-opus-5-5[1m]", "A.b_c:d/e@f+g-h", "m".repeat(256)]),
    );
}

#[test]
fn reasoning_levels_and_modes_come_from_fixed_lists() {
    let levels = ["none", "low", "medium", "high", "xhigh", "max", "ultra", "ultracode"];
    check(
        &[SPAWN, TELL],
        "reasoning_level",
        json!(["", "High", "extreme", "minimal", 1]),
        json!(levels),
    );
    check(&[TELL], "mode", json!(["", "start", "Queue"]), json!(["queue", "steer", "auto"]));
}

#[test]
fn numbers_are_whole_and_in_range_and_may_come_as_text() {
    let safe = (1u64 << 53) - 1;
    check(&[GET], "after_seq", json!([-1, 1.5, safe + 1, "x", "", true]), json!([0, safe, "20"]));
    check(&[GET], "event_limit", json!([0, 101, -1, 2.5, "0", [1]]), json!([1, 100, "20", 20.0]));
}

#[test]
fn clear_queue_is_a_boolean() {
    check(&[STOP], "clear_queue", json!(["maybe", 2, []]), json!([true, false]));
}

#[test]
fn an_unknown_key_is_refused() {
    check(&[SPAWN, TELL, GET, STOP], "project", json!(["proj_a"]), json!([]));
}

#[test]
fn a_missing_input_is_named() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    for (tool, field) in [(SPAWN, "prompt"), (TELL, "prompt"), (GET, "thread_id")] {
        let mut arguments = valid_arguments(tool);
        arguments.as_object_mut().unwrap().remove(field);
        assert_mentions(&refused(agent.call(tool, arguments), "invalid_input"), field);
    }
}

#[test]
fn a_refusal_states_the_rule_without_quoting_the_prompt() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let error = agent.spawn(json!({"prompt": "secret ".repeat(7000)})).error();
    assert_mentions(&error, "48");
    assert!(!error.to_string().contains("secret"));
    assert_mentions(&agent.get(&idle_thread(&cloud), json!({"event_limit": 101})).error(), "100");
}

#[test]
fn null_means_omitted() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let unset = json!({"provider": null, "model": null, "reasoning_level": null});
    let result = agent.spawn(overlay(unset.clone(), json!({"github_repo": null, "title": null})));
    let thread = spawned(&cloud, &result.ok());
    agent.tell(&thread, overlay(unset, json!({"mode": null, "request_id": null}))).ok();
    agent.get(&thread, json!({"after_seq": null, "event_limit": null})).ok();
    agent.stop(&thread, json!({"clear_queue": null, "cancel_request": null})).ok();
}

#[test]
fn bad_input_launches_no_cli() {
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    refused(cloud.agent().spawn(json!({"model": "--help"})), "invalid_input");
    assert!(cloud.cli_runs().is_empty());
}

#[test]
fn prompts_that_look_like_options_or_shell_arrive_verbatim() {
    let prompts =
        ["--help; $(id)", "-", "--", "  `a` 'b' \"c\" \\ ${HOME}\r\n\t한글 🙂 \u{2028}\n"];
    Cloud::each(|cloud| {
        let mut agent = cloud.agent();
        for prompt in prompts {
            let thread = spawned(cloud, &agent.spawn(json!({"prompt": prompt})).ok());
            agent.tell(&thread, json!({"prompt": prompt})).ok();
            assert_eq!(cloud.cloudroom.times_ran(prompt), 2, "{prompt:?}");
        }
    });
}

#[test]
fn the_longest_prompt_arrives_whole() {
    let prompt = "한".repeat(16_000);
    for transport in [Transport::Http, Transport::Cli] {
        let cloud = Cloud::with(transport, Variant::Newer);
        let mut agent = cloud.agent();
        let thread = spawned(&cloud, &agent.spawn(json!({"prompt": prompt})).ok());
        agent.tell(&thread, json!({"prompt": prompt})).ok();
        assert_eq!(cloud.cloudroom.times_ran(&prompt), 2);
    }
}
