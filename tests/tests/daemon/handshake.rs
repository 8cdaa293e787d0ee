//! The first messages that real clients send, and the settings that come with them.

use roomd_tests::{Era, World};
use serde_json::json;

use crate::{assert_serves, modern_request, refusal};

#[test]
fn each_legacy_revision_is_accepted_as_asked() {
    let world = World::new();
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut agent = world.launch().spawn();
        let client = json!({"name": "any", "version": "1"});
        let params = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client});
        let reply = agent.request("initialize", params);
        assert_eq!(reply.result()["protocolVersion"], revision);
        assert_eq!(reply.result()["serverInfo"]["name"], "roomd");
        assert_serves(&mut agent);
    }
}

#[test]
fn a_modern_client_may_discover_or_simply_begin() {
    let world = World::new();
    let mut discovering = world.launch().era(Era::Modern).spawn();
    let versions = discovering.handshake().result()["supportedVersions"].clone();
    assert!(versions.as_array().unwrap().contains(&json!("2026-07-28")));
    assert_serves(&mut discovering);
    assert_serves(&mut world.launch().era(Era::Modern).spawn());
}

#[test]
fn a_client_may_discover_and_then_initialize() {
    let world = World::new();
    let mut agent = world.launch().spawn();
    let mut probe = modern_request(0, "server/discover", json!({}));
    probe["id"] = json!("server-discover-probe-1");
    agent.send(&probe);
    assert!(agent.receive(|reply| reply["id"] == probe["id"])["result"].is_object());

    assert_eq!(agent.handshake().result()["protocolVersion"], "2025-11-25");
    world.kill_daemon();
    assert_serves(&mut agent);
}

#[test]
fn a_bad_or_unknown_setting_is_named_and_harms_no_other_agent() {
    let world = World::new();
    let mut other = world.agent();
    for (name, value) in [
        ("ROOMD_TOOLSETS", "threads,hunter2"),
        ("ROOMD_TOOLSET", "hunter2"),
        ("ROOMD_STATE_DIR", "hunter2"),
        ("ROOMD_TRANSPORT", "hunter2"),
        ("CLOUDROOM_TIMEOUT_MS", "hunter2"),
    ] {
        let said = refusal(&world.launch().env(name, value).spawn());
        assert!(said.contains(name) && !said.contains("hunter2"), "{said}");
    }
    assert_serves(&mut other);
}

#[test]
fn the_environment_wins_over_the_env_file_and_that_over_the_settings_file() {
    let world = World::new();
    let settings = world.write(".config/roomd/env", "ROOMD_TOOLSETS=nonsense\n");
    let said = refusal(&world.launch().spawn());
    assert!(said.contains(settings.to_str().unwrap()), "{said}");

    world.write("good.env", "ROOMD_TOOLSETS=threads\n");
    world.write("bad.env", "ROOMD_TOOLSETS=nonsense\n");
    for launch in [
        world.launch().arg("--env-file").arg("good.env"),
        world.launch().arg("--env-file=good.env"),
        world.launch().arg("--env-file=bad.env").env("ROOMD_TOOLSETS", "threads"),
    ] {
        assert_eq!(launch.start().tools().len(), 4);
    }
}

#[test]
fn a_missing_env_file_is_named() {
    let world = World::new();
    assert!(refusal(&world.launch().arg("--env-file=absent.env").spawn()).contains("absent.env"));
}
