//! `roomd clean`.

use std::fs;

use roomd_tests::git::Entry::File;
use roomd_tests::terminal::Terminal;
use roomd_tests::{Cloud, programs};
use serde_json::Value;

use crate::{BRANCH, Scene};

fn checked_out() -> Scene {
    let ignored = File(".gitignore", ".env\nnode_modules/\n*.pyc\n");
    let scene = Scene::with(Cloud::new(), &[ignored, File("build/make.sh", "\n")]);
    scene.push_a_fix();
    scene.checkout().ok();
    scene
}

impl Scene {
    /// What `roomd clean` says of the only checkout.
    #[track_caller]
    fn clean(&self, options: &[&str]) -> Value {
        self.roomd(&[&["clean", "--json"], options].concat()).json()["checkouts"][0].take()
    }

    fn clean_on_terminal(&self) -> Terminal {
        let mut roomd = self.cloud.world.command(programs::roomd());
        Terminal::start(&self.cloud.world, roomd.arg("clean").current_dir(&self.repo.clone))
    }
}

#[test]
fn it_shows_its_list_and_removes_only_after_a_yes() {
    let scene = checked_out();
    scene.cloud.cloudroom.down();
    assert_eq!(scene.clean(&["--dry-run", "--yes"])["action"], "remove");
    assert!(scene.roomd(&["clean"]).failed().contains("--yes"));
    let mut terminal = scene.clean_on_terminal();
    assert!(terminal.answer("n").contains(scene.worktree().to_str().unwrap()));
    assert!(!terminal.finish().0.success());
    assert!(scene.worktree().exists());

    let mut terminal = scene.clean_on_terminal();
    terminal.answer("y");
    assert!(terminal.ok().contains("Removed"));
    scene.assert_nothing_made();
    assert!(scene.roomd(&["clean"]).ok().contains("no worktree or branch"));
}

#[test]
fn whatever_would_be_lost_keeps_the_checkout_until_it_is_forced() {
    for (script, reason) in [
        ("echo mine >README.md", "uncommitted changes"),
        ("echo mine >notes.txt", "uncommitted changes"),
        ("echo mine >.env", "ignored files, such as .env"),
        ("echo mine >build/.env", "ignored files, such as build/.env"),
        ("git update-index --assume-unchanged README.md; echo mine >README.md", "README.md"),
        ("git commit --allow-empty -m Mine", "on no remote"),
        ("git switch --detach; git commit --allow-empty -m Mine", "no longer on the branch"),
        ("git push origin --delete room/fix-the-build-ab12", "on no remote"),
    ] {
        let scene = checked_out();
        scene.sh(&scene.worktree(), script);
        let kept = scene.clean(&["--yes"]);
        assert_eq!(kept["action"], "keep", "{script}");
        assert!(kept["reason"].as_str().unwrap().contains(reason), "{script}: {kept}");
        assert!(scene.worktree().exists());

        assert_eq!(scene.clean(&["--yes", "--force"])["action"], "removed", "{script}");
        scene.assert_nothing_made();
    }
}

#[test]
fn what_can_be_had_again_is_no_obstacle() {
    let delete = format!("git push origin --delete {BRANCH}");
    for script in [
        "cd ../widgets.thr_*; mkdir node_modules; touch node_modules/a src/a.pyc".to_owned(),
        "rm -r ../widgets.thr_*".to_owned(),
        "git worktree remove ../widgets.thr_*".to_owned(),
        format!("git merge {BRANCH}; {delete}"),
        format!("git merge --squash {BRANCH}; git commit -m Squashed; {delete}"),
    ] {
        let scene = checked_out();
        scene.sh(&scene.repo.clone, &script);
        assert_eq!(scene.clean(&["--yes"])["action"], "removed", "{script}");
        scene.assert_nothing_made();
    }
}

#[test]
fn unpushed_work_stays_until_the_person_has_merged_it() {
    let scene = Scene::with_sandbox(&[]);
    scene.thread.checkout().write("src/fix.rs", "fn fix() {}\n");
    assert_eq!(scene.checkout().ok()["unpushed"], true);
    let kept = scene.clean(&["--yes"]);
    assert!(kept["reason"].as_str().unwrap().contains("never pushed"), "{kept}");
    assert!(scene.worktree().exists());

    scene.repo.git(&["merge", "--quiet", BRANCH]);
    assert_eq!(scene.clean(&["--yes"])["action"], "removed");
}

#[test]
fn a_checkout_that_is_in_use_stays_even_when_forced() {
    let scene = checked_out();
    let force = ["clean", "--yes", "--force", &scene.thread.id];
    assert!(scene.roomd_in(&scene.worktree(), &force).stdout.contains("current folder"));

    scene.sh(&scene.worktree(), "git worktree lock .");
    let run = scene.roomd(&force);
    assert!(run.stdout.contains("is locked") && !run.status.success(), "{run:?}");

    scene.sh(&scene.worktree(), "git worktree unlock .; git worktree remove .");
    scene.repo.git(&["switch", "--quiet", BRANCH]);
    assert!(scene.roomd(&force).stdout.contains("is checked out in"));
}

#[test]
fn a_change_made_while_the_question_is_open_is_not_lost() {
    let scene = checked_out();
    let mut terminal = scene.clean_on_terminal();
    terminal.expect("[y/N] ");
    fs::write(scene.worktree().join("notes.txt"), "mine\n").unwrap();
    terminal.type_text("y\n");
    assert!(!terminal.finish().0.success());
    assert_eq!(scene.read_there("notes.txt"), "mine\n");
}

#[test]
fn only_what_roomd_made_and_the_person_named_is_removed() {
    let mut scene = checked_out();
    let first = scene.worktree();
    scene.thread = scene.cloud.cloudroom.add_thread(&scene.cloud.cloudroom.projects()[0].id);
    scene.push_to("second", "main", &[File("second", "\n")]);
    scene.checkout().ok();
    scene.repo.git(&["worktree", "add", "--quiet", "-b", "roomd/thr_mine", "../widgets.thr_mine"]);

    assert!(scene.roomd(&["clean", "--yes", "thr_mine"]).failed().contains("no checkout of"));
    scene.roomd(&["clean", "--yes", &scene.thread.id[4..10]]).ok();
    assert!(first.exists() && !scene.worktree().exists());
    scene.roomd(&["clean", "--yes", "--force"]).ok();
    assert_eq!(scene.repo.git(&["branch", "--format=%(refname:short)"]), "main\nroomd/thr_mine");
    assert!(scene.repo.clone.with_file_name("widgets.thr_mine").exists());
}

#[test]
fn no_agent_can_clean() {
    let scene = checked_out();
    let keys = [scene.clean(&["--dry-run"])["key"].take()];
    let reply = scene.launch().start().call("checkout_remove", serde_json::json!({ "keys": keys }));
    assert!(reply.is_error() && scene.worktree().exists());
}
