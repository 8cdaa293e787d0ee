//! A thread whose unpushed work is checked out may be archived.

use roomd_tests::cloudroom::GitReads;
use roomd_tests::{Run, programs};

use crate::Scene;

fn is_archived_on_request(scene: &Scene) -> bool {
    let mut roomd = scene.cloud.world.command(programs::roomd());
    Run::of(roomd.current_dir(&scene.repo.clone).args(["archive", &scene.thread.id]));
    !scene.thread.json()["archivedAt"].is_null()
}

#[test]
fn work_counts_as_saved_only_while_a_branch_has_all_of_it() {
    let scene = Scene::with_sandbox(&[]);
    scene.thread.checkout().write("draft", "first\n");
    assert!(!is_archived_on_request(&scene));
    scene.assert_comes_back();
    scene.thread.checkout().write("draft", "second\n");
    assert!(!is_archived_on_request(&scene));

    scene.assert_comes_back();
    scene.git_there(&["commit", "--amend", "--message", "In my own words"]);
    assert!(is_archived_on_request(&scene));
}

#[test]
fn an_old_copy_of_a_clean_status_does_not_pass_for_saved_work() {
    let scene = Scene::with_sandbox(&[]);
    scene.cloud.world.roomd(&["diff", &scene.thread.id]).ok();
    scene.thread.checkout().write("draft", "unseen\n");
    scene.thread.set_git_reads(GitReads::Fail);
    assert!(!is_archived_on_request(&scene));
}
