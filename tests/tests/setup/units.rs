//! The service's files, with awkward paths in them.

use std::fs;
use std::path::{Path, PathBuf};

use roomd_tests::{Run, World, programs};
use serde_json::{Value, json};

use crate::machine::assert_says;

const AWKWARD: &str = "a b%h&<c>$d@STATE@";

/// Installs `roomd` under an awkward name, and has it use a state folder there.
pub fn awkward_roomd(world: &World) -> PathBuf {
    let folder = world.home().join(AWKWARD);
    fs::create_dir(&folder).unwrap();
    programs::install(programs::roomd(), &folder.join("roomd"));
    world.set("ROOMD_STATE_DIR", folder.join("s"));
    folder.join("roomd")
}

/// Writes what `--print` shows where it says, and gives those paths.
pub fn printed(world: &World, roomd: &Path, manager: &str) -> Vec<PathBuf> {
    let arguments = ["service", "install", "--print", "--json", "--manager", manager];
    let files = Run::of(world.command(roomd).args(arguments)).json();
    let write = |file: &Value| {
        let path = file["path"].as_str().unwrap().trim_start_matches("~/");
        world.write(path, file["text"].as_str().unwrap())
    };
    files["files"].as_array().unwrap().iter().map(write).collect()
}

#[test]
#[ignore = "needs Python"]
fn the_plist_reads_back_with_its_paths_intact() {
    let world = World::new();
    let roomd = awkward_roomd(&world);
    let script =
        "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let file = &printed(&world, &roomd, "launchd")[0];

    let plist =
        Run::of(std::process::Command::new("python3").args(["-c", script]).arg(file)).json();

    assert_eq!(plist["ProgramArguments"], json!([roomd, "serve", "--managed"]));
    assert_eq!(plist["EnvironmentVariables"], json!({"ROOMD_STATE_DIR": world.state()}));
    assert_eq!(plist["Label"], file.file_stem().unwrap().to_str().unwrap());
    assert_eq!(
        plist["StandardErrorPath"],
        json!(world.home().join("Library/Logs/roomd-stderr.log"))
    );
    assert_eq!(plist["KeepAlive"], true);
}

#[test]
fn a_path_that_systemd_cannot_take_is_refused() {
    let world = World::with_home_named("it's");
    let said = world.roomd(&["service", "install", "--print", "--manager=systemd"]).failed();
    assert_says(&said, &["quote", "it's"]);
}
