//! What `roomd setup` and `roomd doctor` do for long waits and wake-ups.

use roomd_tests::{Cloud, World};
use serde_json::{Value, json};

use crate::doctor::Report;
use crate::machine::{assert_says, bare, isolate_cloud, read, read_json, shim, snapshot};

const PI: &str = ".pi/agent/mcp.json";
const PI_EXTENSION: &str = ".pi/agent/extensions/roomd.ts";

fn write_entry(world: &World, file: &str, entry: Value) {
    world.write(file, json!({"mcpServers": {"room": entry}}).to_string());
}

/// Pi's limit and timeout.
fn limits(world: &World) -> Value {
    let entry = &read_json(world, PI)["mcpServers"]["room"];
    json!([entry["env"]["ROOMD_MAX_WAIT_MS"], entry["timeout"]])
}

#[test]
fn an_entry_of_the_first_release_gets_an_hour_and_the_extension() {
    let Cloud { world, .. } = &isolate_cloud(Cloud::new());
    write_entry(world, PI, json!({"command": shim(), "exposure": "direct", "timeout": 180}));
    let report = Report::of(world, &[]);
    report.expect("pi", "warning", &["ROOMD_MAX_WAIT_MS", "50 s", "roomd setup pi"]);
    assert_says(&report.text(), &["cannot wake"]);

    assert_says(&world.roomd(&["setup", "pi"]).ok(), &["updated", PI_EXTENSION]);

    assert_eq!(limits(world), json!(["3600000", 3660]));
    assert!(!Report::of(world, &[]).with("warning").contains(&"pi"));
}

#[test]
fn the_timeout_follows_a_limit_that_the_person_chose_and_is_never_lowered() {
    let world = bare();
    for (limit, timeout) in [("50000", 900), ("7200500", 7261), ("60000", 7261)] {
        world.roomd(&["setup", "pi", "--env", &format!("ROOMD_MAX_WAIT_MS={limit}")]).ok();
        world.roomd(&["setup", "pi"]).ok();
        assert_eq!(limits(&world), json!([limit, timeout]));
    }
}

#[test]
fn a_limit_in_the_settings_file_is_not_overridden() {
    let world = bare();
    world.write(".config/roomd/env", "ROOMD_MAX_WAIT_MS=7200000\n");
    world.roomd(&["setup", "pi"]).ok();
    assert_eq!(limits(&world), json!([null, 7260]));
}

#[test]
fn doctor_finds_a_limit_that_the_client_would_cut_short() {
    let Cloud { world, .. } = &isolate_cloud(Cloud::new());
    world.roomd(&["setup", "cursor", "vscode"]).ok();
    world.write(".config/roomd/env", "ROOMD_MAX_WAIT_MS=900000\n");
    write_entry(world, ".gemini/settings.json", json!({"command": shim()}));
    write_entry(
        world,
        ".claude.json",
        json!({"command": shim(), "type": "stdio", "timeout": 30_000}),
    );

    let report = Report::of(world, &[]);

    report.expect("gemini", "warning", &["900 s", "timeout is 600 s", "roomd setup gemini"]);
    report.expect("claude", "warning", &["900 s", "timeout is 30 s"]);
    report.expect("cursor", "warning", &["timeout is 60 s", "ROOMD_MAX_WAIT_MS=50000"]);
    assert!(!report.with("warning").contains(&"vscode"));
}

#[test]
fn remove_takes_the_extensions_out_and_leaves_the_persons_own() {
    let world = bare();
    let theirs = world.write(".pi/agent/extensions/mine.ts", "");
    world.roomd(&["setup", "pi", "opencode"]).ok();
    assert_says(&read(&world, PI_EXTENSION), &["pi.sendMessage"]);
    assert_says(&read(&world, ".config/opencode/plugins/roomd.ts"), &["promptAsync"]);

    world.roomd(&["setup", "pi", "opencode", "--remove"]).ok();

    let is_typescript = |file: &std::path::PathBuf| file.extension().is_some_and(|it| it == "ts");
    assert_eq!(Vec::from_iter(snapshot(&world).into_keys().filter(is_typescript)), [theirs]);
}

#[test]
fn an_extension_that_the_person_has_taken_over_is_kept_whole() {
    let world = bare();
    world.roomd(&["setup", "pi"]).ok();
    let stamped = read(&world, PI_EXTENSION);
    let (_, edited) = stamped.split_once('\n').unwrap();
    world.write(PI_EXTENSION, edited);

    assert_says(&world.roomd(&["setup", "pi"]).ok(), &["kept"]);
    world.roomd(&["setup", "pi", "--remove"]).ok();

    assert_eq!(read(&world, PI_EXTENSION), edited);
    assert!(world.home().join(".pi/agent/extensions/roomd/wake-up.ts").exists());
}
