//! `roomd spawn` with `--fork`, and with several models.

use roomd_tests::Cloud;
use serde_json::Value;

use crate::{error, json, text, titled};

/// Gives each job's name, and the `provider model` of each thread that it started, sorted.
fn compare(cloud: &Cloud, options: &str) -> (Vec<String>, Vec<String>) {
    let mut arguments = vec!["spawn", "--wait", "Fix the bug"];
    arguments.extend(options.split(' '));
    let before = cloud.cloudroom.instructions().len();
    let waited = json(&cloud.world, &arguments);
    let names = waited["results"].as_array().unwrap().iter().map(|row: &Value| text(&row["name"]));
    let sent = cloud.cloudroom.instructions().split_off(before);
    assert!(sent.iter().all(|job| job.text == "Fix the bug"), "{sent:#?}");
    let agents =
        sent.iter().map(|job| format!("{} {}", job.execution.provider, job.execution.model));
    let mut agents: Vec<String> = agents.collect();
    agents.sort();
    (names.collect(), agents)
}

#[test]
fn several_models_get_one_prompt_as_a_group() {
    let cloud = Cloud::new();
    let (names, agents) = compare(&cloud, "-p codex -m gpt-6.1-sol -m mini -m mini");
    assert_eq!(names, ["gpt-6.1-sol", "mini", "mini-2"]);
    assert_eq!(agents, ["codex gpt-6.1-sol", "codex mini", "codex mini"]);

    let (names, agents) = compare(&cloud, "-p claude-code -m opus[1m] -p pi -m vendor/demo-1");
    assert_eq!(names, ["opus-1m", "demo-1"]);
    assert_eq!(agents, ["claude-code opus[1m]", "pi vendor/demo-1"]);

    let (names, agents) = compare(&cloud, "-p codex,claude-code");
    assert_eq!(names, ["codex", "claude-code"]);
    assert!(agents[0].starts_with("claude-code ") && agents[1].starts_with("codex "), "{agents:?}");
}

#[test]
fn providers_that_do_not_pair_with_the_models_are_refused() {
    let cloud = Cloud::new();
    let refusal = error(&cloud.world, &["spawn", "-p", "codex,pi", "-m", "a,b,c", "Fix it"]);
    assert_eq!(refusal["field"], "provider");
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}

#[test]
fn a_fork_takes_the_start_of_an_id_and_any_number_of_models() {
    let cloud = Cloud::new();
    let source = titled(&cloud, "The source");
    source.send("Write it");
    let short = &source.id["thr_".len()..source.id.len() - 1];

    json(&cloud.world, &["spawn", "--fork", short, "Review it"]);
    compare(&cloud, &format!("--fork {short} -p codex -m a,b"));
    let sources: Vec<Value> = cloud.cloudroom.threads()[1..]
        .iter()
        .map(|it| it.json()["sourceThreadId"].take())
        .collect();
    assert_eq!(sources, [source.id.as_str(); 3]);

    let run = cloud.world.roomd(&["spawn", "--fork", short, "--repo", "acme/shop", "Review it"]);
    assert_eq!(run.status.code(), Some(2), "{run:#?}");
}
