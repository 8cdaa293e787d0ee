//! What survives in a client's file when `roomd setup` edits it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::machine::{assert_says, bare, read, shim, snapshot};

const JSONC: &str = "// mine\n{\n\t\"zeta\": 1.50,\n\t\"mcpServers\": {\n\t\t// why\n\t\t\
    \"other\": {\"command\": \"x\", \"env\": {\"K\": \"$KEY\"}}, /* é */\n\t},\n\t\"alpha\": []\n}\n";
const TOML: &str = "# mine\nmodel = 'x'   # why\n\n[mcp_servers.other]\n# é\ncommand = \"x\"\n\n\
    [projects.\"/a b\"]\nsince = 2020-01-01\n";

#[test]
fn adding_and_removing_gives_back_the_same_bytes_however_the_file_was_saved() {
    for (client, file, clean) in
        [("gemini", ".gemini/settings.json", JSONC), ("codex", ".codex/config.toml", TOML)]
    {
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        for text in [clean, &windows] {
            let world = bare();
            world.write(file, text);

            world.roomd(&["setup", client]).ok();
            let edited = read(&world, file);
            let mut lines = edited.split_inclusive('\n');
            assert!(text.split_inclusive('\n').all(|old| lines.any(|new| new == old)), "{edited}");
            assert_says(&edited, &[&shim()]);
            let all_crlf = edited.matches('\n').count() == edited.matches("\r\n").count();
            assert_eq!(all_crlf, text.contains('\r'), "{edited:?}");

            world.roomd(&["setup", client, "--remove"]).ok();
            assert_eq!(read(&world, file), text);
        }
    }
}

#[test]
fn servers_written_as_an_inline_table_get_an_inline_entry() {
    let world = bare();
    world.write(".codex/config.toml", "mcp_servers = { other = { command = \"x\" } }\n");
    world.roomd(&["setup", "codex"]).ok();

    assert_says(&read(&world, ".codex/config.toml"), &["other = { command = \"x\" }", "room = {"]);
    assert_says(&world.roomd(&["setup", "codex"]).ok(), &["unchanged"]);
}

#[test]
fn half_an_emoji_that_javascript_wrote_is_kept() {
    let world = bare();
    let history = r#""history": ["cut \ud83d", "\ude00", "whole \ud83d\ude00", "C:\\ud83d"]"#;
    world.write(".claude.json", format!("{{{history}}}"));

    world.roomd(&["setup", "claude"]).ok();
    assert_says(&read(&world, ".claude.json"), &[history, &shim()]);
}

#[test]
fn a_null_in_place_of_the_servers_is_filled() {
    let world = bare();
    world.write(".cursor/mcp.json", r#"{"mcpServers": null}"#);
    world.roomd(&["setup", "cursor"]).ok();
    assert_says(&read(&world, ".cursor/mcp.json"), &[&shim()]);
}

#[test]
fn an_empty_file_is_filled() {
    let world = bare();
    world.write(".cursor/mcp.json", "\n");
    world.roomd(&["setup", "cursor"]).ok();
    assert_says(&read(&world, ".cursor/mcp.json"), &[&shim()]);
}

#[test]
fn a_link_and_its_targets_mode_survive() {
    let world = bare();
    let target = world.write("dotfiles/claude.json", "{}");
    fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
    let link = world.home().join(".claude.json");
    symlink("dotfiles/claude.json", &link).unwrap();

    world.roomd(&["setup", "claude"]).ok();

    assert!(link.is_symlink());
    assert_says(&read(&world, "dotfiles/claude.json"), &[&shim()]);
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_read_only_file_is_left_alone() {
    let world = bare();
    let file = world.write(".cursor/mcp.json", "{}");
    fs::set_permissions(file, Permissions::from_mode(0o444)).unwrap();

    assert_says(&world.roomd(&["setup", "cursor"]).failed(), &["read-only", "--print"]);
    assert_eq!(read(&world, ".cursor/mcp.json"), "{}");
}

#[test]
fn a_malformed_file_is_left_alone_and_its_message_quotes_nothing() {
    for (client, file, text, named) in [
        ("cursor", ".cursor/mcp.json", "{\n\"a\": \"hunter2\"\n\"b\": 1}", "line 2"),
        ("cursor", ".cursor/mcp.json", "{\n\"a\": hunter2}", "line 2"),
        ("cursor", ".cursor/mcp.json", "[\"hunter2\"]", "expected an object"),
        ("cursor", ".cursor/mcp.json", "{\"mcpServers\": [\"hunter2\"]}", "not a table"),
        ("cursor", ".cursor/mcp.json", "{\"mcpServers\": {}, \"mcpServers\": {}}", "repeated"),
        ("pi", ".pi/agent/mcp.json", "{\n\n// hunter2\n}", "line 3: comments are not allowed"),
        ("codex", ".codex/config.toml", "a = 1\nkey = \"hunter2\n", "line 2"),
        ("codex", ".codex/config.toml", "mcp_servers = \"hunter2\"\n", "not a table"),
    ] {
        let world = bare();
        world.write(file, text);
        let before = snapshot(&world);

        let said = world.roomd(&["setup", client]).failed();

        assert_says(&said, &[file, named]);
        assert!(!said.contains("hunter2"), "{said}");
        assert_eq!(snapshot(&world), before, "{text}");
    }
}

#[test]
fn one_clients_bad_file_does_not_stop_the_others() {
    let world = bare();
    world.write(".pi/agent/mcp.json", "{");
    world.roomd(&["setup", "pi", "cursor"]).failed();
    assert_says(&read(&world, ".cursor/mcp.json"), &[&shim()]);
}

#[test]
fn the_entry_joins_the_file_that_the_person_already_uses() {
    let world = bare();
    world.write(".config/opencode/opencode.jsonc", "{\n  // mine\n}\n");
    world.roomd(&["setup", "opencode"]).ok();

    assert_says(&read(&world, ".config/opencode/opencode.jsonc"), &["// mine", &shim()]);
    assert!(!world.home().join(".config/opencode/opencode.json").exists());
}
