//! roomd as package managers install it: each release in a folder of its own, behind links.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use roomd_tests::{Run, World, programs};

use crate::machine::{assert_says, bare, read, read_json, snapshot};

const RELEASE: &str = "store/roomd/1.0";
const PROGRAMS: [&str; 2] = ["roomd", "room-mcp"];

fn install_release(world: &World) -> PathBuf {
    let folder = world.home().join(RELEASE).join("bin");
    fs::create_dir_all(&folder).unwrap();
    for name in PROGRAMS {
        programs::install(programs::named(name), &folder.join(name));
    }
    folder
}

fn link_each(from: &Path, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    for name in PROGRAMS {
        symlink(from.join(name), folder.join(name)).unwrap();
    }
}

/// Checks that all that `roomd` writes, started in this way, names the programs in `stable`.
fn assert_writes(world: &World, roomd: &Path, stable: &Path) {
    let run = |arguments: &[&str]| Run::of(world.command(roomd).args(arguments)).ok();
    run(&["setup", "pi", "opencode"]);
    let command = &read_json(world, ".pi/agent/mcp.json")["mcpServers"]["room"]["command"];
    assert_eq!(command, stable.join("room-mcp").to_str().unwrap());

    for manager in ["systemd", "launchd"] {
        let files = run(&["service", "install", "--print", "--manager", manager]);
        assert_says(&files, &[stable.join("roomd").to_str().unwrap()]);
        assert!(!files.contains(RELEASE), "{files}");
    }
}

#[test]
fn an_entry_outlives_the_release_that_wrote_it() {
    let world = bare();
    let (release, stable) = (install_release(&world), world.home().join("brew/bin"));
    link_each(&release, &stable);

    assert_writes(&world, &stable.join("roomd"), &stable);

    fs::remove_dir_all(world.home().join("store")).unwrap();
    fs::remove_dir_all(&stable).unwrap();
    link_each(programs::directory(), &stable);
    assert!(!world.launch().program(stable.join("room-mcp")).start().tool_names().is_empty());

    fs::remove_dir_all(&stable).unwrap();
    let written = snapshot(&world);
    assert!(written.keys().any(|file| file.ends_with("plugins/roomd.ts")));
    for (file, (_, _, bytes)) in written {
        assert!(!String::from_utf8_lossy(&bytes).contains(RELEASE), "{}", file.display());
    }
}

#[test]
fn a_link_is_found_even_if_roomd_was_not_started_through_it() {
    let world = bare();
    let release = install_release(&world);
    let (roomd, latest) = (release.join("roomd"), world.home().join("store/roomd/latest"));
    Run::of(world.command(&roomd).args(["setup", "pi"])).ok();
    assert_says(&read(&world, ".pi/agent/mcp.json"), &[RELEASE]);

    symlink("1.0", &latest).unwrap();
    let checks = Run::of(world.command(&roomd).arg("doctor")).stdout;
    assert_says(&checks, &["an upgrade may delete"]);
    assert_writes(&world, &roomd, &latest.join("bin"));

    let on_path = world.home().join("bin");
    link_each(&release, &on_path);
    assert_writes(&world, &roomd, &on_path);
}
