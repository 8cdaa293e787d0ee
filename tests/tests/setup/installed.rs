//! The main job, with programs that `cargo install` made. `.ci/install` runs this.

use std::env;
use std::path::PathBuf;

use roomd_tests::cloudroom::answer_to;
use roomd_tests::{Cloud, Run, new_request_id};
use serde_json::json;

use crate::machine::{assert_says, read_json};

#[test]
#[ignore = "needs INSTALLED_PROGRAMS, a folder that `cargo install` filled"]
fn manual_the_installed_programs_run_the_main_job() {
    let folder = PathBuf::from(env::var_os("INSTALLED_PROGRAMS").expect("INSTALLED_PROGRAMS"));
    let Cloud { world, .. } = &Cloud::new();
    world.set("PATH", &folder);
    let roomd = |arguments: &[&str]| Run::of(world.command("roomd").args(arguments)).ok();

    roomd(&["setup", "cursor"]);
    let entry = read_json(world, ".cursor/mcp.json")["mcpServers"]["room"].take();
    assert_eq!(entry["command"], json!(folder.canonicalize().unwrap().join("room-mcp")));

    let mut agent = world.launch().program(entry["command"].as_str().unwrap()).start();
    let id = new_request_id();
    agent.call("thread_spawn", json!({"request_id": id, "prompt": "Count the tests"})).ok();
    let waited = agent.call("thread_wait", json!({"ids": [id]})).ok();
    assert_eq!(waited["results"][0]["answer"]["text"], answer_to("Count the tests"));

    roomd(&["doctor"]);
    for manager in ["systemd", "launchd"] {
        assert_says(
            &roomd(&["service", "install", "--print", "--manager", manager]),
            &["--managed"],
        );
    }
}
