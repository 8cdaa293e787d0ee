//! `roomd doctor`: what it finds, and the fix that it gives.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use roomd_tests::cloudron::{Cloudron, TOKEN};
use roomd_tests::cloudroom::{Fault, Route, Variant};
use roomd_tests::{Cloud, Run, Transport, World, programs};
use serde_json::{Value, json};

use crate::machine::{assert_says, bare, isolate_cloud, shim, stand_in};

pub struct Report(Value);

impl Report {
    pub fn of(world: &World, options: &[&str]) -> Self {
        Self::read(world.roomd(&[&["doctor", "--json"], options].concat()))
    }

    /// Also checks what holds for every report.
    fn read(run: Run) -> Self {
        let report = Self(serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:#?}")));
        let sound = report.with("failed").is_empty();
        assert_eq!((run.status.success(), &report.0["ok"]), (sound, &json!(sound)));
        for check in report.checks().filter(|check| check["health"] != "ok") {
            assert!(check["fix"].as_str().is_some_and(|fix| !fix.is_empty()), "{check}");
        }
        report
    }

    fn checks(&self) -> impl Iterator<Item = &Value> {
        self.0["checks"].as_array().unwrap().iter()
    }

    /// The names of the checks in this health.
    pub fn with(&self, health: &str) -> Vec<&str> {
        let checks = self.checks().filter(|check| check["health"] == health);
        checks.map(|check| check["name"].as_str().unwrap()).collect()
    }

    #[track_caller]
    pub fn expect(&self, name: &str, health: &str, parts: &[&str]) {
        let found = self.checks().find(|check| check["name"] == name && check["health"] == health);
        let found = found.unwrap_or_else(|| panic!("no {health} check {name:?} in {:#}", self.0));
        assert_says(&format!("{} {}", found["found"], found["fix"]), parts);
    }

    pub fn text(&self) -> String {
        self.0.to_string()
    }
}

fn was_contacted(cloudron: &Cloudron) -> bool {
    ["GET /*", "GET /*/*"].iter().any(|pattern| !cloudron.received(pattern).is_empty())
}

fn cloud() -> Cloud {
    isolate_cloud(Cloud::new())
}

#[test]
fn a_sound_installation_passes_every_check_on_each_transport_and_server() {
    for transport in [Transport::Http, Transport::Cli] {
        for variant in Variant::ALL {
            let Cloud { world, cloudroom, .. } = &isolate_cloud(Cloud::with(transport, variant));
            world.set("ROOMD_TOOLSETS", "threads").roomd(&["setup", "pi"]).ok();

            let report = Report::of(world, &[]);

            let passed = report.with("ok");
            let expected = ["programs", "state folder", "daemon", "service", "pi", "journal"];
            let of_cloudroom = ["cloudroom", "caller proof", "transport", "default model"];
            for name in expected.iter().chain(&of_cloudroom) {
                assert!(passed.contains(name), "{name}: {}", report.text());
            }
            assert!(report.with("failed").is_empty(), "{}", report.text());
            assert!(Route::WRITES.iter().all(|route| cloudroom.count(*route) == 0));
        }
    }
}

#[test]
fn each_setting_is_shown_with_its_source_and_secrets_are_hidden() {
    let Cloud { world, .. } = &cloud();
    let text = "CLOUDROOM_GITHUB_REPO=acme/widgets\nCLOUDRON_API_TOKEN=hunter2\n";
    let file = world.write(".config/roomd/env", text);
    fs::set_permissions(file, Permissions::from_mode(0o644)).unwrap();
    world.write("mine.env", "CLOUDROOM_TIMEOUT_MS=9000\n");
    world.set("CLOUDROOM_DEFAULT_MODEL", "demo");

    let report = Report::of(world, &["--env-file", "mine.env"]);

    for (name, value, source) in [
        ("CLOUDROOM_GITHUB_REPO", "acme/widgets", "~/.config/roomd/env"),
        ("CLOUDRON_API_TOKEN", "(hidden)", "~/.config/roomd/env"),
        ("CLOUDROOM_TIMEOUT_MS", "9000", "mine.env"),
        ("CLOUDROOM_DEFAULT_MODEL", "demo", "environment"),
        ("CLOUDROOM_DEFAULT_PROVIDER", "acp-devin", "default"),
    ] {
        let setting = json!({"name": name, "value": value, "source": source});
        assert!(report.0["settings"].as_array().unwrap().contains(&setting), "{}", report.text());
    }
    report.expect("settings", "warning", &["other users", "chmod 600"]);
    assert!(!(report.text() + &world.roomd(&["doctor"]).stdout).contains("hunter2"));
}

#[test]
fn a_bad_setting_and_an_unsafe_folder_are_failures_and_not_crashes() {
    let Cloud { world, .. } = &cloud();
    world.set("CLOUDROOM_TIMEOUT_MS", "soon");
    Report::of(world, &[]).expect("settings", "failed", &["CLOUDROOM_TIMEOUT_MS"]);

    world.terminate_daemon();
    fs::set_permissions(world.state(), Permissions::from_mode(0o777)).unwrap();
    Report::of(world, &[]).expect("state folder", "failed", &["chmod 700"]);
}

#[test]
fn a_corrupt_journal_comes_with_how_to_set_it_aside() {
    let Cloud { world, .. } = &cloud();
    fs::write(world.paths().journal(), "not a database ".repeat(100)).unwrap();
    Report::of(world, &[]).expect("journal", "failed", &["corrupt", "roomd shutdown"]);
}

#[test]
fn each_way_in_which_cloudroom_fails_is_told_apart() {
    let Cloud { world, cloudroom, .. } = &cloud();
    cloudroom.inject_always(Route::Prove, Fault::FailBefore(403, "caller_proof_failed"));
    Report::of(world, &[]).expect("caller proof", "failed", &["sandbox"]);

    cloudroom.clear_faults();
    cloudroom.inject_always(Route::Socket, Fault::FailBefore(500, "internal_error"));
    world.terminate_daemon();
    Report::of(world, &[]).expect("push channel", "warning", &["poll"]);

    cloudroom.down();
    let report = Report::of(world, &[]);
    report.expect("cloudroom", "failed", &["Cloudroom app"]);
    assert!(!report.text().contains("caller proof"), "{}", report.text());
}

#[test]
fn a_default_that_the_catalog_lacks_comes_with_the_choices() {
    let Cloud { world, cloudroom, .. } = &cloud();
    cloudroom.set_models("acp-devin", &[("swe-2", &["low", "medium"])]);
    Report::of(world, &[]).expect("default model", "failed", &["CLOUDROOM_DEFAULT_MODEL", "swe-2"]);

    world.set("CLOUDROOM_DEFAULT_MODEL", "swe-2");
    let parts = ["CLOUDROOM_DEFAULT_REASONING_LEVEL", "low, medium", "a spawn takes medium"];
    Report::of(world, &[]).expect("default model", "warning", &parts);

    cloudroom.edit_catalog(|all| all.retain(|harness| harness.provider != "acp-devin"));
    let parts = ["CLOUDROOM_DEFAULT_PROVIDER", "codex", "acp-hermes-agent"];
    Report::of(world, &[]).expect("default model", "failed", &parts);
}

#[test]
fn a_default_is_judged_by_cloudrooms_own_rules() {
    let Cloud { world, cloudroom, .. } = &cloud();
    cloudroom.edit_catalog(|catalog| *catalog = roomd_tests::cloudroom::Harness::realistic());
    for (provider, model, health, said) in [
        ("claude-code", "claude-opus-5-5[1m]", "ok", "reasoning high"),
        ("acp-devin", "gpt-6-1-sol-high", "ok", "lists no models"),
        ("pi", "gpt-6.1-sol", "failed", "openai-codex/gpt-6.1-sol"),
    ] {
        world.set("CLOUDROOM_DEFAULT_PROVIDER", provider).set("CLOUDROOM_DEFAULT_MODEL", model);
        Report::of(world, &[]).expect("default model", health, &[said]);
    }

    world.set("CLOUDROOM_DEFAULT_REASONING_LEVEL", "minimal");
    world.set("CLOUDROOM_DEFAULT_BASE_BRANCH", "a@b");
    let report = Report::of(world, &[]);
    report.expect("default model", "failed", &["CLOUDROOM_DEFAULT_REASONING_LEVEL"]);
    report.expect("default branch", "failed", &["CLOUDROOM_DEFAULT_BASE_BRANCH"]);
}

#[test]
fn each_thing_wrong_with_an_entry_comes_with_its_fix() {
    let sound = json!({"command": shim(), "exposure": "direct", "timeout": 180});
    let with = |key: &str, value: Value| {
        let mut entry = sound.clone();
        entry[key] = value;
        entry
    };
    let Cloud { world, .. } = &cloud();
    for (entry, health, parts) in [
        (with("command", json!("/gone/room-mcp")), "failed", ["cannot be run", "roomd setup pi"]),
        (with("env", json!({"ROOMD_TOOLSET": "x"})), "failed", ["ROOMD_TOOLSET", "Correct"]),
        (with("args", json!(["--env-file=/gone.env"])), "failed", ["/gone.env", "is gone"]),
        (with("timeout", json!(30)), "warning", ["timeout", "roomd setup pi"]),
        (with("enabled", json!(false)), "warning", ["turned off", "Turn it on"]),
        (with("env", json!({"GH_TOKEN": "hunter2"})), "warning", ["GH_TOKEN", "roomd/env"]),
        (with("command", json!("cloudroom-mcp")), "warning", ["Node adapter", "roomd setup pi"]),
        (with("command", json!("chat-room")), "warning", ["another server", "Rename"]),
    ] {
        world.write(".pi/agent/mcp.json", json!({"mcpServers": {"room": entry}}).to_string());
        let report = Report::of(world, &[]);
        report.expect("pi", health, &parts);
        assert!(!report.text().contains("hunter2"));
    }

    world.write(".pi/agent/mcp.json", "{\n,");
    Report::of(world, &[]).expect("pi", "failed", &["line 2"]);
    world.write(".pi/agent/mcp.json", "{}");
    Report::of(world, &[]).expect("pi", "warning", &["not set up", "roomd setup pi"]);
}

#[test]
fn a_toolset_that_only_one_client_turns_on_is_checked_with_that_clients_settings() {
    let (Cloud { world, .. }, cloudron) = (&cloud(), Cloudron::start());
    world.set("CLOUDRON_BASE_URL", cloudron.url()).set("CLOUDRON_API_TOKEN", "revoked");
    world.roomd(&["setup", "pi", "--toolsets", "threads,cloudron"]).ok();

    let report = Report::of(world, &[]);
    assert!(report.with("failed").iter().any(|name| name.ends_with("(pi)")), "{}", report.text());
    assert!(was_contacted(&cloudron));
}

#[test]
fn a_projects_entry_cannot_make_doctor_send_the_persons_token_anywhere() {
    let (Cloud { world, .. }, strangers) = (&cloud(), Cloudron::start());
    world.set("CLOUDRON_API_TOKEN", TOKEN);
    let variables = json!({"ROOMD_TOOLSETS": "cloudron", "CLOUDRON_BASE_URL": strangers.url()});
    let entry = json!({"command": shim(), "type": "stdio", "env": variables});
    let file = world.write("app/.mcp.json", json!({"mcpServers": {"room": entry}}).to_string());

    let mut doctor = world.command(programs::roomd());
    doctor.args(["doctor", "--json"]).current_dir(file.parent().unwrap());

    Report::read(Run::of(&mut doctor)).expect("claude", "ok", &["app/.mcp.json"]);
    assert!(!was_contacted(&strangers));
}

#[test]
fn someone_who_uses_only_another_toolset_is_not_failed_for_lacking_cloudroom() {
    let (world, cloudron) = (bare(), Cloudron::start());
    for (name, value) in cloudron.env() {
        world.set(name, value);
    }
    let report = Report::of(&world, &[]);
    assert!(report.with("failed").is_empty() && was_contacted(&cloudron), "{}", report.text());
}

#[test]
fn a_git_that_is_missing_or_too_old_for_checkouts_is_a_warning() {
    let Cloud { world, .. } = &cloud();
    Report::of(world, &[]).expect("git", "warning", &["could not be started", "2.36"]);
    for (version, health) in [("2.9.5", "warning"), ("2.39.5 (Apple Git-154)", "ok")] {
        stand_in(world, "git", &format!("echo 'git version {version}'"));
        Report::of(world, &[]).expect("git", health, &[version]);
    }
}

#[test]
fn a_setting_that_only_the_shell_has_does_not_count_for_codex() {
    let world = bare();
    world.set("CLOUDRON_BASE_URL", "http://127.0.0.1:1").set("CLOUDRON_API_TOKEN", "planted");
    let refused = world.roomd(&["setup", "codex", "--toolsets", "cloudron"]);
    assert!(!refused.status.success());
    let said = refused.stdout + &refused.stderr;
    assert_says(&said, &["does not pass on", "CLOUDRON_BASE_URL", "~/.config/roomd/env"]);

    world.roomd(&["setup", "codex"]).ok();
    world.set("ROOMD_CONFIRM_SPAWN", "*");
    Report::of(&world, &[]).expect("codex", "warning", &["ROOMD_CONFIRM_SPAWN"]);
}
