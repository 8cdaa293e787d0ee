//! Callers that differ from the daemon: in their folder, their umask and their rights.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use roomd_tests::git::Entry::File;
use roomd_tests::{Agent, Run, programs};
use serde_json::{Value, json};

use crate::{Scene, assert_code};

fn list_roots(editor: &mut Agent, folders: &[&Path]) {
    let asked = editor.receive(|message| message["method"] == "roots/list");
    let root = |folder: &&Path| json!({"uri": format!("file://{}", folder.display())});
    let roots = Vec::from_iter(folders.iter().map(root));
    editor.send(&json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"roots": roots}}));
}

#[test]
fn an_editor_that_starts_the_shim_at_home_is_asked_for_its_folders() {
    let scene = Scene::new();
    scene.push_a_fix();
    let home = scene.cloud.world.home();
    scene.sh(home, "git init other");
    let mut editor = scene.cloud.world.launch().roots().start();

    let call = editor.start("thread_checkout", scene.arguments());
    list_roots(&mut editor, &[&home.join("other")]);
    assert_code(&editor.finish(call), "wrong_repository");

    editor.send(&json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}));
    editor.request("ping", json!({}));
    let call = editor.start("thread_checkout", scene.arguments());
    list_roots(&mut editor, &[&home.join("other"), &scene.repo.clone]);
    assert_eq!(editor.finish(call).ok()["path"], json!(scene.worktree()));
}

#[test]
fn a_variable_can_name_the_workspace_unless_it_was_left_unexpanded() {
    let scene = Scene::new();
    scene.push_a_fix();
    let at_home = scene.cloud.world.launch().env("ROOMD_WORKSPACE", &scene.repo.clone);
    let in_clone = scene.launch().env("ROOMD_WORKSPACE", "${workspaceFolder}");
    for launch in [at_home, in_clone] {
        assert_eq!(scene.checkout_by(&mut launch.start()).ok()["path"], json!(scene.worktree()));
    }
}

#[test]
fn files_get_the_callers_umask_and_not_the_daemons() {
    let scene = Scene::new();
    let agent_with = |umask: &str| {
        let launch = scene.launch().program("sh").arg("-c");
        launch.arg(format!("umask {umask}; exec \"$0\"")).arg(programs::room_mcp()).start()
    };
    let mode = |path: &str| scene.worktree().join(path).metadata().unwrap().permissions().mode();
    let _starts_the_daemon = agent_with("077");

    let first = scene.push_a_fix();
    scene.checkout_by(&mut agent_with("002")).ok();
    assert_eq!([mode("src") & 0o777, mode("src/fix.rs") & 0o777], [0o775, 0o664]);

    scene.push(&first, &[File("src/more.rs", "\n")]);
    let roomd = programs::roomd().display();
    scene.sh(&scene.repo.clone, &format!("umask 027; '{roomd}' checkout {}", scene.thread.id));
    assert_eq!(mode("src/more.rs") & 0o777, 0o640);
}

#[test]
fn a_refusal_that_git_meets_is_put_down_to_the_daemons_rights() {
    let scene = Scene::new();
    scene.push_a_fix();
    // What git prints on macOS in a folder such as Documents.
    let refusal = "Unable to read current working directory: Operation not permitted";
    scene.script("bin/git", &format!("echo 'fatal: {refusal}' >&2; exit 128"));
    let mut agent = scene.launch().env("PATH", scene.path_with_own_programs()).start();
    let error = assert_code(&scene.checkout_by(&mut agent), "git_failed");
    assert!(error["message"].as_str().unwrap().contains("daemon was denied"), "{error}");
    assert!(error["guidance"].as_str().unwrap().contains("roomd shutdown"), "{error}");
}

/// Root may read anything, so it gives that up for the daemon. Only root's own terminal then has
/// rights that the daemon lacks.
#[test]
#[ignore = "needs setpriv when it runs as root"]
fn checkout_and_doctor_say_when_the_daemon_may_not_read_the_clone() {
    let scene = Scene::new();
    scene.push_a_fix();
    let is_root = rustix::process::geteuid().is_root();
    let folder_access = |prefix: &str| {
        let mut doctor = scene.cloud.world.command("sh");
        doctor.args(["-c", &format!("{prefix} \"$0\" doctor --json")]).arg(programs::roomd());
        let run = Run::of(doctor.current_dir(&scene.repo.clone));
        let report: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
        let mut checks = report["checks"].as_array().unwrap().iter();
        checks.find(|check| check["name"] == "folder access").unwrap().to_string()
    };
    let restricted =
        if is_root { "setpriv --bounding-set=-dac_override,-dac_read_search" } else { "" };
    assert!(folder_access(restricted).contains("may read this folder"));

    scene.sh(&scene.repo.clone, "chmod 0 .git");
    let error = assert_code(&scene.checkout(), "git_failed");
    assert!(error["message"].as_str().unwrap().contains("daemon may not read"), "{error}");
    assert!(folder_access(restricted).contains("neither this terminal nor the daemon"));
    if is_root {
        assert!(folder_access("").contains("roomd shutdown"));
    }
    fs::set_permissions(scene.repo.clone.join(".git"), fs::Permissions::from_mode(0o755)).unwrap();
}
