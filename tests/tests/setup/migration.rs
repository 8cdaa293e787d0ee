//! The migration page, followed word for word.

use std::fs;
use std::os::unix::fs::symlink;

use roomd_tests::{Cloud, Run, World, programs};
use serde_json::{Value, json};

use crate::doctor::Report;
use crate::machine::{
    assert_says, bare, calls, isolate_cloud, read_json, shim, snapshot, stand_in,
};

const PAGE: &str = include_str!("../../../docs/migrating.md");
const PI: &str = ".pi/agent/mcp.json";

/// The code blocks in this language, under this heading.
fn blocks(heading: &str, language: &str) -> Vec<&'static str> {
    let section = PAGE.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let fenced = section.split("```").skip(1).step_by(2);
    let blocks = Vec::from_iter(fenced.filter_map(|block| block.strip_prefix(language)));
    assert!(!blocks.is_empty(), "no {language} under {heading}");
    blocks
}

/// The page's example entry, from the lines of its diff that do not begin with `left_out`.
fn example_entry(world: &World, left_out: char) -> Value {
    let lines = blocks("Switch", "diff\n")[0].lines().filter(|line| !line.starts_with(left_out));
    let text = String::from_iter(lines.map(|line| &line[1..]))
        .replace("/home/me/.cargo/bin", "/home/me/bin")
        .replace("/home/me", world.home().to_str().unwrap());
    serde_json::from_str::<Value>(&format!("{{{text}}}")).unwrap()["room"].take()
}

fn follow(world: &World, heading: &str) {
    for commands in blocks(heading, "sh\n") {
        Run::of(world.command("/bin/sh").args(["-e", "-c", commands])).ok();
    }
}

/// Starts the shim as the entry says, and has it spawn in the repository that `.env` allows.
fn assert_entry_works(world: &World) {
    let entry = read_json(world, PI)["mcpServers"]["room"].take();
    let mut launch = world.launch().program(entry["command"].as_str().unwrap());
    for argument in entry["args"].as_array().unwrap() {
        launch = launch.arg(argument.as_str().unwrap());
    }
    for (name, value) in entry["env"].as_object().unwrap() {
        launch = launch.env(name, value.as_str().unwrap());
    }
    let job = json!({"prompt": roomd_tests::new_request_id()});
    let spawned = launch.start().call("thread_spawn", job).ok();
    assert_eq!(spawned["requested_execution"]["github_repo"], "acme/gadgets");
}

#[test]
fn the_agent_works_after_each_section_of_the_page() {
    let Cloud { world, cloudroom, .. } = &isolate_cloud(Cloud::new());
    cloudroom.add_project("acme/gadgets");
    world.write("cloudroom-mcp/server.mjs", "");
    world.write("cloudroom-mcp/.env", "app.profile=dev\nCLOUDROOM_GITHUB_REPO=acme/gadgets\n");
    world.write(".local/state/cloudroom-mcp/a.lock", "");
    world.write(PI, json!({"mcpServers": {"room": example_entry(world, '+')}}).to_string());
    // The programs are built already, so `cargo install` has nothing left to do.
    stand_in(world, "cargo", "");
    for program in [programs::roomd(), programs::room_mcp()] {
        symlink(program, world.home().join("bin").join(program.file_name().unwrap())).unwrap();
    }
    for name in ["mkdir", "mv", "chmod", "rm"] {
        stand_in(world, name, &format!("exec {name} \"$@\""));
    }

    follow(world, "Switch");
    assert_eq!(calls(world, "cargo").len(), 1);
    let (entry, shown) = (&read_json(world, PI)["mcpServers"]["room"], example_entry(world, '-'));
    assert_eq!((&entry["command"], &entry["args"]), (&shown["command"], &shown["args"]));
    assert_entry_works(world);

    follow(world, "Remove the adapter");
    fs::remove_dir_all(world.home().join("cloudroom-mcp")).unwrap();
    assert_entry_works(world);

    follow(world, "What is different");
    let variables = &read_json(world, PI)["mcpServers"]["room"]["env"];
    assert_eq!(variables["ROOMD_TOOLSETS"], "threads");
}

#[test]
fn a_file_that_is_gone_is_dropped_only_once_its_settings_have_another_place() {
    let world = bare();
    let gone = world.home().join("gone.env").display().to_string();
    let entry = json!({"command": shim(), "args": ["--env-file", gone]});
    world.write(PI, json!({"mcpServers": {"room": entry}}).to_string());
    let before = snapshot(&world);

    assert_says(&world.roomd(&["setup"]).failed(), &[&gone, "is gone", "~/.config/roomd/env"]);
    assert_eq!(snapshot(&world), before);
    Report::of(&world, &[]).expect("pi", "failed", &[&gone, "roomd setup"]);

    world.write(".config/roomd/env", "");
    assert_says(&world.roomd(&["setup"]).ok(), &[&gone, "now reads only ~/.config/roomd/env"]);
    assert_eq!(read_json(&world, PI)["mcpServers"]["room"]["args"], json!([]));
}
