//! When `roomd setup` uses a client's own command. The `clients` tests run the real ones.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::machine::{assert_says, bare, calls, read_json, shim, stand_in};

const DEVIN: &str = r#"mkdir -p .config/devin
echo "{\"mcpServers\": {\"room\": {\"command\": \"$7\"}}}" >.config/devin/config.json"#;

#[test]
fn the_entry_is_finished_wherever_the_clients_command_put_it() {
    let world = bare();
    stand_in(&world, "devin", DEVIN);
    let arguments = ["setup", "devin", "--toolsets", "threads"];

    assert_says(&world.roomd(&arguments).ok(), &["~/.config/devin/config.json"]);
    world.roomd(&arguments).ok();

    assert_eq!(calls(&world, "devin"), [format!("mcp add -s user room -- {}", shim())]);
    assert_eq!(
        read_json(&world, ".config/devin/config.json")["mcpServers"]["room"],
        json!({"command": shim(), "env": {"ROOMD_TOOLSETS": "threads"}})
    );
}

#[test]
fn a_command_that_fails_is_reported_in_its_own_words() {
    let world = bare();
    stand_in(&world, "pi", "echo 'unknown command: mcp' >&2; exit 2");

    assert_says(&world.roomd(&["setup", "pi"]).failed(), &["unknown command: mcp"]);
    assert!(!world.home().join(".pi").exists());
}

#[test]
fn a_command_that_leaves_no_entry_is_not_called_a_success() {
    let world = bare();
    stand_in(&world, "code", "");

    assert_says(&world.roomd(&["setup", "vscode"]).failed(), &["mcp.json", "--print"]);
    let entry = json!({"name": "room", "command": shim()});
    assert_eq!(calls(&world, "code"), [format!("--add-mcp {entry}")]);
}

#[test]
fn no_command_is_let_at_a_malformed_or_linked_file() {
    let world = bare();
    stand_in(&world, "pi", "");
    stand_in(&world, "claude", "");
    world.write(".pi/agent/mcp.json", "{\"mcpServers\": 1}");
    symlink(world.write("dotfiles/claude.json", "{}"), world.home().join(".claude.json")).unwrap();

    world.roomd(&["setup", "pi"]).failed();
    world.roomd(&["setup", "claude"]).ok();

    assert!(calls(&world, "pi").is_empty() && calls(&world, "claude").is_empty());
}
