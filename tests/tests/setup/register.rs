//! What `roomd setup` registers, and where.

use std::fs;

use roomd_tests::{Run, programs};
use serde_json::json;

use crate::machine::{assert_says, bare, read, read_json, shim, snapshot, stand_in};

const ALL: [&str; 9] =
    ["setup", "pi", "devin", "claude", "codex", "gemini", "opencode", "cursor", "vscode"];

#[test]
fn each_client_gets_the_shim_by_absolute_path_with_what_it_needs() {
    let world = bare();
    world.roomd(&ALL).ok();

    let command = shim();
    let hour = json!({"ROOMD_MAX_WAIT_MS": "3600000"});
    let pi = json!({"command": command, "exposure": "direct", "env": hour, "timeout": 3660});
    let claude = json!({"command": command, "type": "stdio", "env": hour, "timeout": 3_660_000});
    let gemini = json!({"command": command, "env": hour, "timeout": 3_660_000});
    let opencode =
        json!({"command": [command], "type": "local", "environment": hour, "timeout": 3_660_000});
    let vscode = json!({"command": command, "type": "stdio", "env": hour});
    let editors = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    for (file, table, entry) in [
        (".pi/agent/mcp.json", "mcpServers", pi),
        (".config/devin/mcp_config.json", "mcpServers", json!({"command": command})),
        (".claude.json", "mcpServers", claude),
        (".gemini/settings.json", "mcpServers", gemini),
        (".config/opencode/opencode.json", "mcp", opencode),
        (".cursor/mcp.json", "mcpServers", json!({"command": command, "type": "stdio"})),
        (&format!("{editors}/Code/User/mcp.json"), "servers", vscode),
    ] {
        assert_eq!(read_json(&world, file), json!({table: {"room": entry}}), "{file}");
    }
    let codex = "env_vars = [\"SSH_AUTH_SOCK\"]\n\
        env = { ROOMD_MAX_WAIT_MS = \"3600000\" }\ntool_timeout_sec = 3660\n";
    assert_eq!(
        read(&world, ".codex/config.toml"),
        format!("[mcp_servers.room]\ncommand = \"{command}\"\n{codex}")
    );
}

#[test]
fn a_second_run_changes_nothing() {
    let world = bare();
    let arguments = [&ALL[..], &["--env", "CLOUDROOM_GITHUB_REPO=acme/widgets"]].concat();
    world.roomd(&arguments).ok();
    let before = snapshot(&world);

    assert_eq!(world.roomd(&arguments).ok().matches("unchanged").count(), 8);
    world.roomd(&ALL).ok();
    assert_eq!(snapshot(&world), before);
}

#[test]
fn with_no_name_it_sets_up_the_clients_that_it_finds() {
    let world = bare();
    assert_says(&world.roomd(&["setup"]).failed(), &["found no", "pi, devin, claude"]);

    stand_in(&world, "gemini", "");
    fs::create_dir(world.home().join(".cursor")).unwrap();
    let said = world.roomd(&["setup"]).ok();

    assert_says(
        &said,
        &["~/.gemini/settings.json", "~/.cursor/mcp.json", "folders that you trust"],
    );
    assert_eq!(said.matches("added").count(), 3, "two entries and a skill: {said}");
}

#[test]
fn claude_code_is_found_by_its_folder_alone() {
    let world = bare();
    fs::create_dir(world.home().join(".claude")).unwrap();
    world.roomd(&["setup"]).ok();
    assert_eq!(read_json(&world, ".claude.json")["mcpServers"]["room"]["command"], shim());
}

#[test]
fn an_unknown_client_is_answered_with_the_known_ones() {
    assert_says(&bare().roomd(&["setup", "emacs"]).failed(), &["emacs", "opencode"]);
}

#[test]
fn project_scope_writes_in_the_current_folder_only() {
    let world = bare();
    let project = world.home().join("app");
    fs::create_dir(&project).unwrap();
    Run::of(world.command(programs::roomd()).args(ALL).arg("--project").current_dir(&project)).ok();

    let written: Vec<_> = snapshot(&world).into_keys().collect();
    let expected = [
        ".agents/skills/cloudroom-handoff/SKILL.md",
        ".claude/skills/cloudroom-handoff/SKILL.md",
        ".codex/config.toml",
        ".cursor/mcp.json",
        ".devin/mcp_config.json",
        ".gemini/settings.json",
        ".mcp.json",
        ".opencode/plugins/roomd/wake-up.ts",
        ".opencode/plugins/roomd.ts",
        ".pi/extensions/roomd/wake-up.ts",
        ".pi/extensions/roomd.ts",
        ".pi/mcp.json",
        ".vscode/mcp.json",
        "opencode.json",
    ];
    assert_eq!(written, expected.map(|file| project.join(file)));
}

#[test]
fn a_client_whose_folder_was_moved_is_set_up_there() {
    let world = bare();
    world.set("CODEX_HOME", world.home().join("work/codex"));
    world.set("CLAUDE_CONFIG_DIR", world.home().join("work/claude"));
    world.roomd(&["setup", "codex", "claude"]).ok();

    assert_says(&read(&world, "work/codex/config.toml"), &["room-mcp", "CODEX_HOME"]);
    assert_says(&read(&world, "work/claude/.claude.json"), &["room-mcp"]);
    assert_says(&read(&world, "work/claude/skills/cloudroom-handoff/SKILL.md"), &["thread_wait"]);
}

#[test]
fn print_shows_the_entry_and_changes_nothing() {
    let world = bare();
    let old = json!({"command": "room-mcp", "env": {"CLOUDRON_API_TOKEN": "hunter2"}});
    world.write(".pi/agent/mcp.json", json!({"mcpServers": {"room": old}}).to_string());
    stand_in(&world, "codex", "");
    let before = snapshot(&world);

    let said = world.roomd(&["setup", "pi", "codex", "--print"]).ok();

    assert_says(&said, &["~/.pi/agent/mcp.json", "\"direct\"", "[mcp_servers.room]", &shim()]);
    assert!(!said.contains("hunter2"), "{said}");
    assert_eq!(snapshot(&world), before);
}

#[test]
fn variables_and_toolsets_reach_the_agent_through_its_entry() {
    let world = bare();
    let variable = "CLOUDROOM_GITHUB_REPO=acme/widgets";
    world.roomd(&["setup", "cursor", "--env", variable, "--toolsets", "threads"]).ok();

    let entry = read_json(&world, ".cursor/mcp.json")["mcpServers"]["room"].take();
    let variables = json!({"CLOUDROOM_GITHUB_REPO": "acme/widgets", "ROOMD_TOOLSETS": "threads"});
    assert_eq!(entry["env"], variables);
    let launch = world.launch().program(entry["command"].as_str().unwrap());
    let tools = launch.env("ROOMD_TOOLSETS", "threads").start().tool_names();
    assert_eq!(tools, ["thread_spawn", "thread_tell", "thread_get", "thread_stop"]);

    world.roomd(&["setup", "cursor", "--env", "CLOUDROOM_GITHUB_REPO="]).ok();
    let entry = read_json(&world, ".cursor/mcp.json")["mcpServers"]["room"].take();
    assert_eq!(entry["env"], json!({"ROOMD_TOOLSETS": "threads"}));
}

#[test]
fn a_state_folder_chosen_in_the_shell_is_written_down_for_clients_that_strip_it() {
    let world = bare();
    let state = world.home().join("elsewhere");
    world.set("ROOMD_STATE_DIR", &state);
    world.roomd(&["setup", "codex"]).ok();

    let expected = format!("ROOMD_STATE_DIR = \"{}\"", state.display());
    assert_says(&read(&world, ".codex/config.toml"), &[&expected]);
}

#[test]
fn a_setting_that_would_stop_the_shim_is_refused_before_any_change() {
    let world = bare();
    for (option, value, named) in [
        ("--env", "CLOUDROOM_TIMEOUT_MS=soon", "CLOUDROOM_TIMEOUT_MS"),
        ("--env", "ROOMD_TOOLSET=threads", "ROOMD_TOOLSET"),
        ("--env", "no equals sign", "NAME=VALUE"),
        ("--toolsets", "threads,folow", "ROOMD_TOOLSETS"),
    ] {
        assert_says(&world.roomd(&["setup", "cursor", option, value]).failed(), &[named]);
    }
    assert!(snapshot(&world).is_empty());
}

#[test]
fn no_secret_is_copied_into_a_client_file() {
    let world = bare();
    for secret in [
        "CLOUDRON_API_TOKEN=hunter2",
        "OPENAI_API_KEY=hunter2",
        "db_password=hunter2",
        "HTTPS_PROXY=http://me:hunter2@localhost:3128",
    ] {
        let said = world.roomd(&["setup", "cursor", "--env", secret]).failed();
        assert_says(&said, &[".config/roomd/env"]);
        assert!(!said.contains("hunter2"), "{said}");
    }
    assert!(snapshot(&world).is_empty());

    world.write(".config/roomd/env", "GH_TOKEN=hunter2\n");
    world.set("CLOUDRON_API_TOKEN", "hunter2");
    world.roomd(&["setup", "cursor"]).ok();
    assert!(!read(&world, ".cursor/mcp.json").contains("hunter2"));
}
