//! One daemon per state folder, whatever the race, path or environment.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Stdio;

use roomd_tests::process::Process;
use roomd_tests::{World, eventually, eventually_some, programs};

use crate::{assert_serves, clients, refusal};

#[test]
fn thirty_two_shims_on_a_stale_socket_get_one_daemon() {
    let world = World::new();
    drop(UnixListener::bind(world.paths().socket()).unwrap());
    let mut agents: Vec<_> = (0..32).map(|_| world.launch().spawn()).collect();
    for agent in &mut agents {
        agent.handshake().result();
        assert_serves(agent);
        assert_eq!(agent.stderr(), "");
    }
    assert_eq!(clients(&world), Some(32));

    // They all notice a crash at the same moment, which is the harder race.
    world.kill_daemon();
    eventually("all are on the next daemon", || clients(&world) == Some(32));
    agents.iter_mut().for_each(assert_serves);
    let starts = || fs::read_to_string(world.paths().log()).unwrap().matches("serving").count();
    eventually("the second start is logged", || starts() >= 2);
    assert_eq!(starts(), 2);
}

#[test]
fn of_daemons_started_together_by_hand_one_stays() {
    let world = World::new();
    let serve = || world.spawn(world.command(programs::roomd()).arg("serve").stderr(Stdio::null()));
    let daemons: Vec<_> = (0..8).map(|_| serve()).collect();
    let winner = eventually_some("one serves", || world.daemon_pid());
    for loser in daemons.iter().filter(|daemon| daemon.pid() != winner) {
        assert!(!loser.exit_status().success());
    }
    assert_eq!(world.daemon(), Process::find(winner));
    assert_serves(&mut world.agent());
}

#[test]
fn a_plain_file_in_the_sockets_place_is_replaced() {
    let world = World::new();
    fs::write(world.paths().socket(), "left by a backup").unwrap();
    assert_serves(&mut world.agent());
}

#[test]
fn a_very_long_home_path_gets_a_short_private_socket() {
    let world = World::with_home_named(&"long name/".repeat(30));
    let _agents = [world.agent(), world.agent()];
    assert_eq!(clients(&world), Some(2));

    let printed = world.roomd(&["socket"]).ok();
    let socket = Path::new(printed.trim_end());
    assert_eq!(socket, world.paths().socket());
    assert!(socket.as_os_str().len() < 104);
    assert_eq!(socket.parent().unwrap().metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn agents_that_differ_in_xdg_tmpdir_or_the_spelling_of_home_share_a_daemon() {
    let world = World::with_home_named(&"h".repeat(100));
    let (elsewhere, alias) = (world.home().join("elsewhere"), world.home().with_file_name("h"));
    fs::create_dir(&elsewhere).unwrap();
    symlink(world.home(), &alias).unwrap();

    let names = ["XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "TMPDIR"];
    let moved = names.into_iter().fold(world.launch(), |launch, name| launch.env(name, &elsewhere));
    let _agents = [moved.start(), world.launch().env("HOME", alias).start(), world.agent()];
    assert_eq!(clients(&world), Some(3));
    assert_eq!(fs::read_dir(elsewhere).unwrap().count(), 0);
}

#[test]
fn a_state_folder_that_others_can_write_to_is_refused() {
    let world = World::new();
    fs::create_dir_all(world.state()).unwrap();
    for mode in [0o770, 0o707] {
        fs::set_permissions(world.state(), Permissions::from_mode(mode)).unwrap();
        assert!(refusal(&world.launch().spawn()).contains("chmod 700"));
        assert!(world.roomd(&["serve"]).failed().contains("chmod 700"));
        assert_eq!(fs::read_dir(world.state()).unwrap().count(), 0);
    }
}

#[test]
fn a_state_folder_that_others_can_only_read_is_closed_to_them() {
    let world = World::new();
    fs::create_dir_all(world.state()).unwrap();
    fs::set_permissions(world.state(), Permissions::from_mode(0o755)).unwrap();
    assert_serves(&mut world.agent());
    assert_eq!(world.state().metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn a_state_folder_of_another_user_is_refused() {
    let world = World::new();
    let given = world.home().join("given");
    fs::create_dir(&given).unwrap();
    // Only root can give a folder away, and anybody else does not own `/`.
    let foreign = if chown(&given, Some(65534), None).is_ok() { &given } else { Path::new("/") };
    let said = refusal(&world.launch().env("ROOMD_STATE_DIR", foreign).spawn());
    assert!(said.contains("not a folder that this user owns"), "{said}");
}
