//! Entries that start roomd or the adapter, and are not called `room`.

use roomd_tests::World;
use serde_json::{Value, json};

use crate::doctor::Report;
use crate::machine::{assert_says, bare, calls, read, read_json, shim, stand_in};

const PI: &str = ".pi/agent/mcp.json";

fn adapter() -> Value {
    json!({"command": "node", "args": ["/src/cloudroom-mcp/server.mjs"], "env": {"A": "b"}})
}

fn with_servers(servers: Value) -> World {
    let world = bare();
    world.write(PI, json!({ "mcpServers": servers }).to_string());
    world
}

fn servers(world: &World) -> Value {
    read_json(world, PI)["mcpServers"].take()
}

#[test]
fn the_adapter_is_found_upgraded_and_removed_under_its_own_name() {
    let chat = json!({"command": "chat-room"});
    let world = with_servers(json!({"cloudroom": adapter(), "room": chat}));
    stand_in(&world, "pi", "");
    Report::of(&world, &[]).expect("pi", "warning", &["`cloudroom`", "Node adapter"]);

    assert_says(&world.roomd(&["setup"]).ok(), &["upgraded", "`cloudroom`"]);
    let upgraded = servers(&world);
    assert_eq!(upgraded.as_object().unwrap().len(), 2);
    assert_eq!(upgraded["cloudroom"]["command"], shim());
    assert_eq!(upgraded["cloudroom"]["env"]["A"], "b");
    assert_says(&read(&world, ".pi/agent/extensions/roomd/wake-up.ts"), &["\"cloudroom\""]);
    Report::of(&world, &[]).expect("pi", "ok", &["`cloudroom`"]);

    world.roomd(&["setup", "--remove"]).ok();
    assert_eq!(servers(&world), json!({ "room": chat }));
    assert!(calls(&world, "pi").is_empty());
}

#[test]
fn doctor_warns_of_two_entries_with_the_same_tools() {
    let world = with_servers(json!({"cloudroom": adapter(), "room": {"command": shim()}}));
    world.roomd(&["setup"]).ok();
    Report::of(&world, &[]).expect("pi", "warning", &["`cloudroom`", "same tools as `room`"]);
}

#[test]
fn a_second_entry_keeps_its_own_settings() {
    let second = json!({"command": "/old/room-mcp", "env": {"ROOMD_TOOLSETS": "follow"}});
    let world = with_servers(json!({"watcher": second, "room": {"command": shim()}}));

    world.roomd(&["setup", "--toolsets", "threads"]).ok();

    let servers = servers(&world);
    assert_eq!(servers["room"]["env"]["ROOMD_TOOLSETS"], "threads");
    assert_eq!(servers["watcher"]["env"]["ROOMD_TOOLSETS"], "follow");
    assert_eq!(servers["watcher"]["command"], shim());
    assert!(!Report::of(&world, &[]).text().contains("same tools"));
}

#[test]
fn a_spare_that_is_turned_off_is_left_alone() {
    let mut spare = adapter();
    spare["enabled"] = json!(false);
    let world = with_servers(json!({ "old": spare }));

    world.roomd(&["setup"]).ok();

    assert_eq!(servers(&world)["old"], spare);
    assert_eq!(servers(&world)["room"]["command"], shim());
}
