//! The adapter's `CLOUDROOM_*` variables.

use crate::support::*;

/// Checks that the shim prints one line that names the variable, and exits 1.
#[track_caller]
fn assert_fatal(cloud: &Cloud, name: &str, value: &str) {
    let mut agent = cloud.world.launch().env(name, value).spawn();
    agent.start_request("ping", json!({}));
    let answer =
        agent.try_receive(roomd_tests::DEADLINE, |message| message.get("result").is_some());
    assert!(answer.is_err(), "{name}={value:?} was accepted");
    assert_eq!(agent.exit_status().code(), Some(1), "{name}={value:?}");
    let stderr = agent.stderr();
    assert!(stderr.contains(name) && stderr.lines().count() == 1, "{name}={value:?}: {stderr}");
}

#[test]
fn a_bad_setting_is_fatal_and_named() {
    let cloud = Cloud::new();
    let url = cloud.cloudroom.url();
    let bad_urls = [
        String::new(),
        url.replace("http:", "https:"),
        url.replace("//", "//user:secret@"),
        url.replace("127.0.0.1", "cloudroom.invalid"),
        format!("{url}/api"),
        format!("{url}/?a=b"),
        format!("{url}/#a"),
    ];
    for (name, values) in [
        ("CLOUDROOM_GITHUB_REPO", &["widgets", "acme/widgets.git"][..]),
        ("CLOUDROOM_ALLOWED_GITHUB_REPOS", &["acme/widgets,nonsense", "*"]),
        ("CLOUDROOM_DEFAULT_BASE_BRANCH", &["-b", "a..b"]),
        ("CLOUDROOM_DEFAULT_PROVIDER", &["", " codex", "Codex"]),
        ("CLOUDROOM_DEFAULT_MODEL", &["", "demo ", "--help"]),
        ("CLOUDROOM_DEFAULT_REASONING_LEVEL", &["", "extreme"]),
        ("CLOUDROOM_SERVER_URL", &bad_urls.each_ref().map(String::as_str)),
        ("CLOUDROOM_TIMEOUT_MS", &["", "99", "120001", "100.5", "soon"]),
        ("CLOUDROOM_PROJECT_ID", &["proj_a"]),
        ("CLOUDROOM_ALLOWED_PROJECT_IDS", &["proj_a"]),
        ("ROOMD_TRANSPORT", &["pigeon"]),
    ] {
        values.iter().for_each(|value| assert_fatal(&cloud, name, value));
    }
    assert_eq!(cloud.cloudroom.count_all(), 0);
}

#[test]
fn lenient_spellings_are_accepted() {
    let cloud = Cloud::new();
    cloud.cloudroom.add_project(REPO);
    for (name, value) in [
        ("CLOUDROOM_GITHUB_REPO", "  "),
        ("CLOUDROOM_ALLOWED_GITHUB_REPOS", " a/b ,, Acme/Widgets,"),
        ("CLOUDROOM_DEFAULT_BASE_BRANCH", " "),
        ("CLOUDROOM_SERVER_URL", &format!("{}/", cloud.cloudroom.url())),
        ("CLOUDROOM_TIMEOUT_MS", "1e5"),
        ("CLOUDROOM_PROJECT_ID", " "),
        ("CLOUDROOM_ALLOWED_PROJECT_IDS", ""),
    ] {
        cloud.world.set(name, value);
    }
    let mut agent = cloud.agent();
    assert_eq!(agent.spawn(json!({})).ok()["requested_execution"]["project"], PERSONAL);
    assert_eq!(
        spawned(&cloud, &agent.spawn(json!({"github_repo": REPO})).ok()).base_branch(),
        None
    );
    assert_eq!(agent.stderr(), "");
}

#[test]
fn the_lock_folder_has_no_effect() {
    let cloud = Cloud::new();
    let locks = cloud.world.home().join("locks");
    cloud.world.set("CLOUDROOM_LOCK_DIR", &locks);
    cloud.agent().tell(&idle_thread(&cloud), json!({})).ok();
    assert!(!locks.exists());
}

#[test]
fn only_the_cli_transport_needs_room_cli() {
    let cloud = Cloud::new();
    let missing = cloud.world.home().join("no-such-cli");
    cloud.world.launch().env("CLOUDROOM_CLI_PATH", &missing).start().spawn(json!({})).ok();

    cloud.world.set("ROOMD_TRANSPORT", "cli");
    let not_executable = cloud.world.write("plain-file", "");
    for path in ["", "room-cli", missing.to_str().unwrap(), not_executable.to_str().unwrap()] {
        assert_fatal(&cloud, "CLOUDROOM_CLI_PATH", path);
    }
}

#[test]
fn room_cli_is_looked_for_in_the_home_folder() {
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    let folder = cloud.world.home().join(".local/bin");
    std::fs::create_dir_all(&folder).unwrap();
    std::os::unix::fs::symlink(roomd_tests::programs::room_cli(), folder.join("room-cli")).unwrap();
    cloud.world.unset("CLOUDROOM_CLI_PATH");
    cloud.agent().spawn(json!({})).ok();
    assert!(!cloud.cli_runs().is_empty());
}
