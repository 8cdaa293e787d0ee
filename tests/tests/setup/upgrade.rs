//! What `roomd setup` does with a `room` entry that is already there.

use roomd_tests::World;
use serde_json::{Value, json};

use crate::machine::{assert_says, bare, read, read_json, shim, snapshot};

const PI: &str = ".pi/agent/mcp.json";
const SERVER: &str = "/src/cloudroom-mcp/server.mjs";

fn with_pi_entry(entry: Value) -> World {
    let world = bare();
    world.write(PI, json!({"mcpServers": {"room": entry}}).to_string());
    world
}

fn pi_entry(world: &World) -> Value {
    read_json(world, PI)["mcpServers"]["room"].take()
}

fn usual_entry(exposure: &str) -> Value {
    let variables = json!({"ROOMD_MAX_WAIT_MS": "3600000"});
    json!({"command": shim(), "exposure": exposure, "env": variables, "timeout": 3660})
}

#[test]
fn the_node_adapters_entry_keeps_its_variables_and_env_file() {
    let world = bare();
    let file = world.write("adapter/.env", "CLOUDROOM_GITHUB_REPO=acme/widgets\n");
    let option = format!("--env-file={}", file.display());
    let mut variables = json!({"CLOUDROOM_DEFAULT_MODEL": "demo", "CLOUDROOM_LOCK_DIR": "/locks"});
    let old = json!({"command": "node", "args": [option, SERVER], "env": variables, "timeout": 60});
    world.write(PI, json!({"mcpServers": {"room": old}}).to_string());

    assert_says(&world.roomd(&["setup", "pi"]).ok(), &["upgraded"]);

    variables["ROOMD_MAX_WAIT_MS"] = json!("3600000");
    let expected = json!({
        "command": shim(), "args": [option], "env": variables, "timeout": 3660, "exposure": "direct",
    });
    assert_eq!(pi_entry(&world), expected);
    let instructions = world.launch().arg(&option).spawn().handshake().result().to_string();
    assert_says(&instructions, &["acme/widgets"]);
}

#[test]
fn an_adapter_that_ran_in_its_own_clone_keeps_its_env_file_but_not_that_folder() {
    let world = bare();
    let file = world.write("clone/.env", "");
    world.write("clone/package.json", r#"{"name": "cloudroom-mcp"}"#);
    let arguments = ["--env-file=.env", "server.mjs"];
    let old = json!({"command": "node", "args": arguments, "cwd": file.parent()});
    world.write(PI, json!({"mcpServers": {"room": old}}).to_string());

    let said = world.roomd(&["setup", "pi"]).ok();

    assert!(said.contains("upgraded") && !said.contains("now reads"), "{said}");
    let mut expected = usual_entry("direct");
    expected["args"] = json!([format!("--env-file={}", file.display())]);
    assert_eq!(pi_entry(&world), expected);
}

#[test]
fn the_adapter_is_recognised_however_it_is_started() {
    for (command, args, kept) in [
        ("/opt/node/bin/node", json!(["--no-warnings", SERVER]), json!([])),
        ("node", json!(["--env-file", "a b.env", SERVER]), json!(["--env-file=a b.env"])),
        ("node", json!(["--env-file-if-exists=/absent", SERVER]), json!([])),
        ("node", json!(["-r", "dotenv/config", SERVER]), json!([])),
        ("npx", json!(["-y", "cloudroom-mcp@0.1.1"]), json!([])),
        ("/usr/local/bin/cloudroom-mcp", json!([]), json!([])),
        ("node", json!(["renamed/server.mjs"]), json!([])),
    ] {
        let world = with_pi_entry(json!({"command": command, "args": args}));
        world.write("renamed/package.json", r#"{"name": "cloudroom-mcp"}"#);
        world.write("a b.env", "");
        world.roomd(&["setup", "pi"]).ok();

        let entry = pi_entry(&world);
        assert_eq!((&entry["command"], &entry["args"]), (&json!(shim()), &kept), "{args}");
    }
}

#[test]
fn an_upgrade_keeps_the_comments_and_choices_inside_the_entry() {
    let world = bare();
    let old = format!(
        "[mcp_servers.room]\ncommand = \"node\" # mine\nargs = [\"{SERVER}\"]\n\
         tool_timeout_sec = 7200.0\nenv_vars = []\n\n[mcp_servers.room.env]\n# work\nA = 'b'\n"
    );
    world.write(".codex/config.toml", &old);
    world.roomd(&["setup", "codex"]).ok();

    let expected = old.replace(&format!("\"{SERVER}\""), "").replace("node", &shim());
    assert_eq!(read(&world, ".codex/config.toml"), expected + "ROOMD_MAX_WAIT_MS = \"3600000\"\n");
}

#[test]
fn an_adapter_that_claude_code_keeps_for_one_folder_is_upgraded_too() {
    let world = bare();
    let only = |command| json!({"mcpServers": {"room": {"command": command, "args": [SERVER]}}});
    let folders = json!({"projects": {"/a.b": only("node"), "/c": only("chat-room")}});
    world.write(".claude.json", folders.to_string());

    assert_says(&world.roomd(&["setup", "claude"]).ok(), &["added", "upgraded", "/a.b", "/c"]);

    let file = read_json(&world, ".claude.json");
    assert_eq!(file["mcpServers"]["room"]["command"], shim());
    assert_eq!(file["projects"]["/a.b"]["mcpServers"]["room"]["command"], shim());
    assert_eq!(file["projects"]["/c"], only("chat-room"));
}

#[test]
fn several_env_files_are_not_silently_cut_to_one() {
    let arguments = ["--env-file=/a", "--env-file=/b", SERVER];
    let world = with_pi_entry(json!({"command": "node", "args": arguments}));

    assert_says(&world.roomd(&["setup", "pi"]).failed(), &["merge them"]);
    assert_eq!(pi_entry(&world)["command"], "node");
}

#[test]
fn a_shim_that_moved_is_registered_at_its_new_path() {
    let world = with_pi_entry(json!({"command": "/old/room-mcp", "exposure": "deferred"}));
    assert_says(&world.roomd(&["setup", "pi"]).ok(), &["updated"]);

    let expected = usual_entry("deferred");
    assert_eq!(pi_entry(&world), expected);
}

#[test]
fn any_other_entry_is_neither_replaced_nor_removed_without_a_yes() {
    for other in [
        json!({"command": "chat-room", "env": {"CHAT_TOKEN": "hunter2"}}),
        json!({"url": "http://localhost/mcp"}),
        json!({"command": "ssh", "args": ["box", "node", SERVER]}),
        json!({"command": "node", "args": ["--env-file", "/cloudroom-mcp/.env", "/chat.mjs"]}),
        json!("chat-room"),
    ] {
        let world = with_pi_entry(other);
        let before = snapshot(&world);

        assert_says(&world.roomd(&["setup", "pi"]).failed(), &["--yes"]);
        assert_says(&world.roomd(&["setup", "pi", "--remove"]).ok(), &["kept"]);
        assert_eq!(snapshot(&world), before);

        assert_says(&world.roomd(&["setup", "pi", "--yes"]).ok(), &["replaced"]);
        let expected = usual_entry("direct");
        assert_eq!(pi_entry(&world), expected);
    }
}

#[test]
fn on_a_terminal_the_person_is_asked_before_another_server_is_replaced() {
    for (answer, command) in [("", "chat-room".to_owned()), ("y", shim())] {
        let world = with_pi_entry(json!({"command": "chat-room"}));
        let mut terminal = world.roomd_on_terminal(&["setup", "pi"]);

        assert_says(&terminal.answer(answer), &["another server"]);
        assert_eq!(terminal.finish().0.success(), answer == "y");
        assert_eq!(pi_entry(&world)["command"], command);
    }
}
