//! What survives in a settings file when `roomd setup` goes through the real agent's own command.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use roomd_tests::World;

use crate::agents::{self, CodingAgent};

/// `text` has another server, `other`, whose entry mentions `$HOME` or `{env:HOME}`.
fn keeps_the_rest_of(agent: &CodingAgent, file: &str, text: &str) {
    let world = World::new();
    agents::prepare(&world, agent);
    let path = world.write(file, text);
    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    let check = |arguments: &[&str], registered: bool| {
        world.roomd(arguments).ok();
        let now = fs::read_to_string(&path).unwrap();
        assert_eq!(now.contains("room-mcp"), registered, "{now}");
        for part in ["other", "HOME", "my note"] {
            assert_eq!(now.contains(part), text.contains(part), "{part}: {now}");
        }
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
        now
    };

    let first = check(&["setup", agent.name], true);
    assert_eq!(check(&["setup", agent.name], true), first);
    check(&["setup", agent.name, "--remove"], false);
}

const JSON: &str = r#"{"mcpServers": {"other": {"command": "x", "env": {"A": "${HOME}"}}}}"#;

#[test]
#[ignore = "needs Pi"]
fn pi_keeps_the_rest_of_its_file() {
    keeps_the_rest_of(&agents::PI, ".pi/agent/mcp.json", JSON);
}

#[test]
#[ignore = "needs Codex"]
fn codex_keeps_the_rest_of_its_file() {
    let text = "# my note\n[mcp_servers.other]\ncommand = 'x'\nenv = { A = '$HOME' }\n";
    keeps_the_rest_of(&agents::CODEX, ".codex/config.toml", text);
}

#[test]
#[ignore = "needs Claude Code"]
fn manual_claude_code_keeps_the_rest_of_its_file() {
    keeps_the_rest_of(&agents::CLAUDE, ".claude.json", JSON);
}

#[test]
#[ignore = "needs Gemini CLI"]
fn manual_gemini_cli_keeps_the_rest_of_its_file() {
    keeps_the_rest_of(&agents::GEMINI, ".gemini/settings.json", &format!("// my note\n{JSON}"));
}

#[test]
#[ignore = "needs OpenCode"]
fn manual_opencode_keeps_the_rest_of_its_file() {
    let text = "{\"mcp\": {\n// my note\n\"other\": {\"type\": \"local\", \"command\": [\"{env:HOME}\"]}}}";
    keeps_the_rest_of(&agents::OPENCODE, ".config/opencode/opencode.json", text);
}
