//! Releases meeting each other. A newer one is the built programs with their label patched.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use roomd_tests::cloud::Cloud;
use roomd_tests::{Agent, Era, Run, World, eventually, programs};
use serde_json::json;

use crate::{assert_serves, clients, tell_in_flight};

const BUILT: &str = env!("CARGO_PKG_VERSION");
const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// As long as the built version, so that it fits in its place.
static NEWER: LazyLock<String> = LazyLock::new(|| format!("9{}", &BUILT[1..]));

/// A folder that holds both programs.
pub struct Install(PathBuf);

impl Install {
    /// Puts the built release there, replacing any earlier one as an installer does.
    pub fn built(world: &World, folder: &str) -> Self {
        Self::copied_from(world, folder, programs::directory())
    }

    /// Like [`Self::built`], for the programs in `source`.
    pub fn copied_from(world: &World, folder: &str, source: &Path) -> Self {
        Self::with(world, folder, source, |_| {})
    }

    fn newer(world: &World, folder: &str) -> Self {
        Self::with(world, folder, programs::directory(), relabel)
    }

    pub fn shim(&self) -> PathBuf {
        self.0.join("room-mcp")
    }

    pub fn daemon(&self) -> PathBuf {
        self.0.join("roomd")
    }

    fn with(world: &World, folder: &str, source: &Path, edit: fn(&mut [u8])) -> Self {
        let install = Self(world.home().join(folder));
        for (from, to) in
            [(source.join("roomd"), install.daemon()), (source.join("room-mcp"), install.shim())]
        {
            let mut program = fs::read(from).unwrap();
            edit(&mut program);
            move_into_place(&world.write(&format!("{folder}/draft"), program), &to);
        }
        install
    }
}

fn relabel(program: &mut [u8]) {
    let [old, new] = [BUILT, &NEWER].map(|version| format!("roomd-release:{version}"));
    let offsets: Vec<_> = memchr::memmem::find_iter(program, &old).collect();
    assert!(!offsets.is_empty());
    for at in offsets {
        program[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
}

fn move_into_place(draft: &Path, program: &Path) {
    if cfg!(target_os = "macos") {
        Run::of(Command::new("codesign").args(["--force", "--sign", "-"]).arg(draft)).ok();
    }
    programs::install(draft, program);
}

fn release(world: &World) -> String {
    world.get("/v1/status").json()["version"].as_str().unwrap().to_owned()
}

/// No agent disturbs the running daemon any more.
#[track_caller]
fn assert_one_stable_daemon(world: &World, agents: &mut [Agent]) {
    let daemon = world.daemon();
    for _ in 0..3 {
        agents.iter_mut().for_each(assert_serves);
    }
    assert_eq!(clients(world), Some(agents.len() as u64));
    assert_eq!(world.daemon(), daemon);
}

#[test]
fn an_older_shim_just_uses_a_newer_daemon() {
    let world = World::new();
    let newer = world.launch().program(Install::newer(&world, "new").shim()).start();
    let daemon = world.daemon();
    assert_one_stable_daemon(&world, &mut [newer, world.agent()]);
    assert_eq!((world.daemon(), release(&world)), (daemon, NEWER.clone()));
}

#[test]
fn a_newer_shim_replaces_the_daemon_and_older_agents_hear_of_it() {
    let world = World::new();
    let mut legacy = world.agent();
    let mut modern = world.launch().era(Era::Modern).start();
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let feed = modern.start_request("subscriptions/listen", filter);
    modern.receive(|message| message["method"] == "notifications/subscriptions/acknowledged");

    let newer = world.launch().program(Install::newer(&world, "new").shim()).start();
    assert_eq!(release(&world), *NEWER);
    assert_serves(&mut legacy);
    legacy.receive(|message| message["method"] == TOOLS_CHANGED);
    assert_serves(&mut modern);
    let heard = modern.receive(|message| message["method"] == TOOLS_CHANGED);
    assert_eq!(heard["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], feed.0);
    assert!(legacy.unclaimed().is_empty() && modern.unclaimed().is_empty());
    assert_one_stable_daemon(&world, &mut [legacy, modern, newer]);
}

#[test]
fn a_handover_waits_for_a_write_in_flight_and_loses_no_call() {
    let cloud = Cloud::new();
    let world = &cloud.world;
    let install = Install::newer(world, "new");
    let mut older = cloud.agent();
    let (call, gate) = tell_in_flight(&cloud, &mut older, "Across");

    let mut newer = world.launch().program(install.shim()).spawn();
    let log = || fs::read_to_string(world.paths().log()).unwrap();
    eventually("the daemon is closing", || log().contains("closing"));
    let meanwhile = older
        .start("thread_spawn", json!({"prompt": "Meanwhile", "request_id": uuid::Uuid::new_v4()}));
    assert_eq!(release(world), BUILT);
    gate.release();

    newer.handshake().result();
    older.finish(call).ok();
    older.finish(meanwhile).ok();
    assert_eq!(release(world), *NEWER);
    assert_eq!(["Across", "Meanwhile"].map(|text| cloud.cloudroom.times_ran(text)), [1, 1]);
}

#[test]
fn shims_whose_programs_were_replaced_start_the_new_daemon() {
    let world = World::new();
    let shim = Install::built(&world, "bin").shim();
    let mut agents = [(); 3].map(|()| world.launch().program(&shim).start());
    Install::newer(&world, "bin");
    assert_one_stable_daemon(&world, &mut agents);

    world.kill_daemon();
    eventually("all are back", || clients(&world) == Some(3));
    assert_eq!(release(&world), *NEWER);
    assert_one_stable_daemon(&world, &mut agents);
}

#[test]
fn a_reinstall_of_the_same_version_takes_effect_with_the_next_agent() {
    let world = World::new();
    let shim = Install::built(&world, "bin").shim();
    let first = world.launch().program(&shim).start();
    let daemon = world.daemon().unwrap();
    let status = Run::of(world.command(Install::built(&world, "bin").daemon()).arg("status")).ok();
    assert!(status.contains(&daemon.pid.to_string()), "a look must change nothing: {status}");

    let second = world.launch().program(&shim).start();
    daemon.await_exit();
    assert_one_stable_daemon(&world, &mut [first, second]);
}

#[test]
fn a_newer_shim_beside_an_older_daemon_asks_only_once() {
    let world = World::new();
    let older = world.agent();
    let mixed = Install::newer(&world, "mixed");
    fs::rename(Install::built(&world, "old").daemon(), mixed.daemon()).unwrap();

    let newer = world.launch().program(mixed.shim()).start();
    assert_eq!(release(&world), BUILT);
    assert_one_stable_daemon(&world, &mut [older, newer]);
}

#[test]
fn a_shim_without_its_daemon_leaves_the_running_one_alone() {
    let world = World::new();
    let older = world.agent();
    let daemon = world.daemon();
    let half = Install::newer(&world, "half");
    fs::remove_file(half.daemon()).unwrap();

    assert_one_stable_daemon(&world, &mut [older, world.launch().program(half.shim()).start()]);
    assert_eq!(world.daemon(), daemon);
}
