use roomd_tests::Cloud;
use roomd_tests::cloudroom::PERSONAL;

use crate::{error, json, running, text, titled};

#[test]
fn a_unique_start_names_a_thread_or_a_request() {
    Cloud::each(|cloud| {
        let thread = titled(cloud, "Never listed");
        for typed in [&thread.id[..9], &thread.id[4..9], &thread.id[4..]] {
            assert_eq!(json(&cloud.world, &["show", typed])["thread_id"], thread.id);
        }
        let request = text(&json(&cloud.world, &["tell", &thread.id[4..9], "Hi"])["request_id"]);
        for command in ["show", "requests"] {
            let typed = request[..8].to_uppercase();
            assert_eq!(json(&cloud.world, &[command, &typed])["request_id"], request);
        }
    });
}

#[test]
fn a_start_that_has_become_ambiguous_lists_the_candidates_and_sends_nothing() {
    let cloud = Cloud::new();
    let first = titled(&cloud, "First");
    let start = &first.id[..5];
    assert_eq!(json(&cloud.world, &["show", start])["thread_id"], first.id);

    let mut others =
        std::iter::repeat_with(|| cloud.cloudroom.seed_threads(PERSONAL, 1, 1).remove(0));
    let twin = others.find(|id| id.starts_with(start)).unwrap();
    // Seeded threads send no change notices, so the daemon must not have been listening.
    cloud.world.terminate_daemon();

    let refusal = error(&cloud.world, &["tell", start, "Hi"]);
    assert_eq!(refusal["candidates"].as_array().unwrap().len(), 2, "{refusal}");
    let said = cloud.world.roomd(&["stop", start]).failed();
    assert!(said.contains(&first.id) && said.contains(&twin), "{said}");
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}

#[test]
fn a_whole_id_works_for_a_thread_that_no_list_holds() {
    let cloud = Cloud::new();
    let [one, other] = ["One", "Other"].map(|title| titled(&cloud, title));
    [&one, &other].iter().for_each(|thread| thread.archive());
    assert_eq!(json(&cloud.world, &["show", &one.id])["archived"], true);
    assert_eq!(json(&cloud.world, &["show", &other.id[4..]])["title"], "Other");
}

#[test]
fn an_empty_or_unknown_id_names_nothing() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "The only one");
    for typed in ["", " ", "thr_", "task_"] {
        assert_eq!(error(&cloud.world, &["stop", typed])["code"], "invalid_input", "{typed:?}");
    }
    for typed in ["000", "thr_000", "task_0", "%", "../x"] {
        assert_eq!(error(&cloud.world, &["stop", typed])["code"], "unknown_id", "{typed:?}");
    }
    assert!(thread.running_turn().is_some());
}

#[test]
fn a_request_id_stands_for_its_thread() {
    let cloud = Cloud::new();
    let (thread, spawned) = crate::running(&cloud, "First");
    thread.complete("One");
    let told = json(&cloud.world, &["tell", &spawned[..8], "Second"]);
    assert_eq!(told["thread_id"], thread.id.as_str());
    assert!(cloud.world.roomd(&["logs", &spawned]).ok().contains("Second"));

    let mut agent = cloud.agent();
    let got = agent.call("thread_get", serde_json::json!({"thread_id": spawned})).ok();
    assert_eq!(got["thread_id"], thread.id.as_str());
    assert_eq!(got["state"], "completed", "it reports on that request, not on the newest");
    agent.call("thread_stop", serde_json::json!({"thread_id": told["request_id"]})).ok();
    assert_eq!(cloud.cloudroom.stops().len(), 1);

    let unknown = serde_json::json!({"thread_id": roomd_tests::new_request_id(), "prompt": "Go"});
    assert_eq!(agent.call("thread_tell", unknown).error()["code"], "unknown_id");
}

#[test]
fn a_request_id_gives_an_agent_no_thread_off_its_allowlist() {
    let cloud = Cloud::new();
    let spawned = json(&cloud.world, &["spawn", "--repo", "acme/private", "Go"]);
    let asked = serde_json::json!({"thread_id": spawned["request_id"]});
    let refusal = cloud.agent().call("thread_get", asked).error();
    assert_eq!(refusal["code"], "repository_not_allowed");
    assert!(!refusal.to_string().contains("thr_"), "{refusal}");
}
