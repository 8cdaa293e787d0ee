//! A world whose `PATH` holds nothing but stand-ins, so that no real client or service manager of
//! whoever runs the tests is ever started.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use roomd_tests::{Cloud, World, programs};
use serde_json::Value;

pub fn bare() -> World {
    isolate(World::new())
}

pub fn isolate_cloud(cloud: Cloud) -> Cloud {
    Cloud { world: isolate(cloud.world), ..cloud }
}

fn isolate(world: World) -> World {
    world.set("PATH", world.home().join("bin"));
    world
}

pub fn shim() -> String {
    let path = programs::room_mcp().canonicalize().unwrap();
    path.to_str().unwrap().to_owned()
}

/// Puts a shell script on the `PATH`. It records its arguments for [`calls`], then runs `body`.
pub fn stand_in(world: &World, name: &str, body: &str) {
    let script = format!("PATH=/usr/bin:/bin\nprintf '%s\\n' \"$*\" >>\"$0.calls\"\n{body}");
    world.write_script(&format!("bin/{name}"), &script);
}

pub fn calls(world: &World, name: &str) -> Vec<String> {
    let log = fs::read_to_string(world.home().join(format!("bin/{name}.calls")));
    log.unwrap_or_default().lines().map(str::to_owned).collect()
}

pub fn read(world: &World, relative: &str) -> String {
    fs::read_to_string(world.home().join(relative)).unwrap()
}

pub fn read_json(world: &World, relative: &str) -> Value {
    serde_json::from_str(&read(world, relative)).unwrap()
}

/// Every file outside the state folder, with enough to tell if it was so much as rewritten.
pub fn snapshot(world: &World) -> BTreeMap<PathBuf, (u64, i64, Vec<u8>)> {
    let mut files = BTreeMap::new();
    let mut folders = vec![world.home().to_owned()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let file = fs::metadata(&path).unwrap();
            if file.is_dir() && path != world.state() {
                folders.push(path);
            } else if file.is_file() {
                let contents = fs::read(&path).unwrap();
                files.insert(path, (file.ino(), file.mtime_nsec(), contents));
            }
        }
    }
    files
}

/// Asserts that the text has each of these parts.
#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}
