//! The main job, with installed programs and nothing else on the `PATH`. `.ci/install` and
//! `.ci/package` run this.

use std::env;
use std::os::unix::fs::chown;
use std::path::PathBuf;

use roomd_tests::cloudroom::answer_to;
use roomd_tests::{Cloud, Run, new_request_id};
use serde_json::json;

use crate::machine::{assert_says, read_json};

const NOBODY: u32 = 65534;

#[test]
#[ignore = "needs INSTALLED_PROGRAMS, a folder that holds both programs"]
fn manual_the_installed_programs_run_the_main_job() {
    let folder = PathBuf::from(env::var_os("INSTALLED_PROGRAMS").expect("INSTALLED_PROGRAMS"));
    let Cloud { world, cloudroom, .. } = &Cloud::new();
    if rustix::process::getuid().is_root() {
        world.run_as(NOBODY);
        let proofs = cloudroom.proof_directory();
        for folder in proofs.ancestors().take_while(|folder| *folder != env::temp_dir()) {
            chown(folder, Some(NOBODY), None).unwrap();
        }
    }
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
    drop(agent);
    roomd(&["shutdown"]);
}
