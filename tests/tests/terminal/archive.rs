//! `archive`, `unarchive` and `ls --archived`.

use roomd_tests::cloudroom::{CloudThread, Fault, Route, Sandbox, Turns};
use roomd_tests::git::Entry::File;
use roomd_tests::git::{REPO, Repository};
use roomd_tests::{Cloud, Run, Transport};
use serde_json::{Value, json};

use crate::{assert_in_order, roomd, running, text, titled};

fn is_archived(thread: &CloudThread) -> bool {
    !thread.json()["archivedAt"].is_null()
}

/// A person in their clone of a repository whose threads have real checkouts.
struct Scene {
    cloud: Cloud,
    repo: Repository,
}

impl Scene {
    fn new() -> Self {
        let cloud = Cloud::new();
        let repo = Repository::new(&cloud.world, &[File("README.md", "Widgets\n")]);
        cloud.cloudroom.add_origin(REPO, &repo.remote);
        cloud.cloudroom.set_turns(Turns::Hold);
        Self { cloud, repo }
    }

    fn run(&self, arguments: &[&str]) -> Run {
        Run::of(roomd(&self.cloud.world, arguments).current_dir(&self.repo.clone))
    }

    /// A thread whose job has ended after this script ran in its sandbox.
    fn finished(&self, script: &str) -> CloudThread {
        let id = self.run(&["spawn", "--repo", REPO, "--quiet", script]).ok();
        let thread = self.cloud.cloudroom.thread(id.trim());
        thread.checkout().sh(script);
        thread.complete("Done");
        self.run(&["wait", &thread.id]).ok();
        thread
    }
}

#[test]
fn an_archived_thread_is_listed_apart_and_can_be_restored() {
    Cloud::each_variant(Transport::Http, |cloud| {
        let (old, kept) = (titled(cloud, "Old"), titled(cloud, "Kept"));
        assert!(cloud.world.roomd(&["archive", &old.id[4..]]).ok().contains("Archived"));
        assert!(is_archived(&old) && !is_archived(&kept));

        let (open, archived) =
            (cloud.world.roomd(&["ls"]).ok(), cloud.world.roomd(&["ls", "--archived"]).ok());
        assert!(open.contains(&kept.id) && !open.contains(&old.id), "{open}");
        assert!(archived.contains(&old.id) && !archived.contains(&kept.id), "{archived}");
        assert!(cloud.world.roomd(&["archive", &old.id]).ok().contains("Nothing to archive"));

        cloud.world.roomd(&["unarchive", &old.id]).ok();
        assert!(cloud.world.roomd(&["ls"]).ok().contains(&old.id));
    });
}

#[test]
fn a_running_thread_is_archived_only_by_force() {
    let cloud = Cloud::new();
    let (thread, request) = running(&cloud, "Go");
    assert!(cloud.world.roomd(&["archive", &request]).failed().contains("still at work"));
    assert_eq!(cloud.cloudroom.count(Route::Archive), 0);
    cloud.world.roomd(&["archive", "--force", &request]).ok();
    assert!(is_archived(&thread));
}

#[test]
fn work_that_is_only_in_the_sandbox_is_not_archived() {
    let scene = Scene::new();
    let commit = "echo fix > fix.txt; git add fix.txt; git commit -qm Fix";
    for (script, is_safe) in [
        ("true", true),
        (&format!("{commit}; git push -qu origin HEAD"), true),
        (commit, false),
        ("echo draft > draft.txt", false),
    ] {
        let thread = scene.finished(script);
        let run = scene.run(&["archive", &thread.id]);
        assert_eq!((run.status.success(), is_archived(&thread)), (is_safe, is_safe), "{run:#?}");
        if !is_safe {
            assert!(run.stderr.contains("only in its sandbox"), "{run:#?}");
            scene.run(&["checkout", &thread.id]).ok();
            scene.run(&["archive", &thread.id]).ok();
        }
    }
}

#[test]
fn a_sleeping_sandbox_is_judged_by_what_its_last_turn_left() {
    let scene = Scene::new();
    let (clean, dirty) = (scene.finished("true"), scene.finished("echo draft > draft.txt"));
    clean.set_sandbox(Sandbox::Asleep);
    dirty.set_sandbox(Sandbox::Asleep);
    scene.run(&["archive", "--yes", &clean.id, &dirty.id]).failed();
    assert!(is_archived(&clean) && !is_archived(&dirty));
}

#[test]
fn force_also_archives_a_child_that_is_at_work() {
    let scene = Scene::new();
    let parent = scene.cloud.cloudroom.thread(scene.run(&["spawn", "--quiet", "Go"]).ok().trim());
    let child = parent.start_child("Helper");
    parent.finish();
    assert!(scene.run(&["archive", "--force", &parent.id]).ok().contains("with 1 child thread"));
    assert!(is_archived(&child));
}

#[test]
fn a_childs_work_keeps_its_parent() {
    let scene = Scene::new();
    let parent = scene.cloud.cloudroom.thread(scene.run(&["spawn", "--quiet", "Go"]).ok().trim());
    let child = parent.start_child("Helper");
    parent.finish();
    child.checkout().write("draft.txt", "Draft\n");
    child.finish();
    child.report_to_parent();
    parent.finish();
    let refusal = scene.run(&["archive", &parent.id]).failed();
    assert!(refusal.contains(&format!("Its child {} would go with it", child.id)), "{refusal}");

    assert!(scene.run(&["archive", "--force", &parent.id]).ok().contains("with 1 child thread"));
    scene.run(&["unarchive", &parent.id]).ok();
    assert!(!is_archived(&child));
}

#[test]
fn a_side_chat_at_work_keeps_its_source_and_an_ordinary_fork_does_not() {
    let scene = Scene::new();
    let source = scene.finished("true");
    let (chat, fork) = (source.start_side_chat("Tidy up"), source.fork("Review"));
    let refusal = scene.run(&["archive", &source.id]).failed();
    assert!(refusal.contains(&format!("Its side chat {} would go", chat.id)), "{refusal}");

    chat.checkout().write("draft.txt", "Draft\n");
    chat.finish();
    scene.run(&["checkout", &source.id]).ok();
    scene.run(&["archive", &source.id]).ok();
    assert!(is_archived(&chat) && !is_archived(&fork));
}

#[test]
fn a_thread_without_a_repository_is_kept_if_its_agent_may_have_written_files() {
    let cloud = Cloud::new();
    for (tool, is_safe) in [("Read", true), ("Write", false), ("Bash", false)] {
        let (thread, _) = running(&cloud, tool);
        thread.call_tool(tool, json!({"file_path": "report.md"}), "Done");
        thread.complete("Done");
        let run = cloud.world.roomd(&["archive", &thread.id]);
        assert_eq!(is_archived(&thread), is_safe, "{run:#?}");
        assert_eq!(run.stderr.contains("may have written files"), !is_safe, "{run:#?}");
    }
}

#[test]
fn a_bulk_action_shows_its_list_and_asks_first() {
    let cloud = Cloud::new();
    let done = titled(&cloud, "Done long ago");
    let (busy, _) = running(&cloud, "Busy");
    let everything = ["archive", "--older-than", "0s"];
    assert!(cloud.world.roomd(&everything).failed().contains("Add --yes"));
    let listed = cloud.world.roomd(&["archive", "--older-than", "0s", "--dry-run"]).ok();
    assert_in_order(&listed, &[&busy.id, "Done long ago", "still at work", "leaves out 1 thread"]);

    let mut terminal = cloud.world.roomd_on_terminal(&everything);
    assert!(terminal.answer("n").contains("Archive 1 of these 2"));
    assert!(!terminal.finish().0.success());
    assert_eq!(cloud.cloudroom.count(Route::Archive), 0);

    let mut terminal = cloud.world.roomd_on_terminal(&everything);
    terminal.expect("[y/N] ");
    // The person did not agree to this one, so it stays although it is safe by now.
    busy.complete("Done");
    terminal.type_text("y\n");
    assert!(!terminal.finish().0.success());
    assert!(is_archived(&done) && !is_archived(&busy));
}

#[test]
fn a_thread_that_starts_while_the_person_reads_the_list_is_left() {
    let cloud = Cloud::new();
    let (first, second) = (titled(&cloud, "First"), titled(&cloud, "Second"));
    let mut terminal = cloud.world.roomd_on_terminal(&["archive", &first.id, &second.id]);
    terminal.expect("[y/N] ");
    second.set_turns(Turns::Hold);
    second.send("One more thing");
    terminal.type_text("y\n");
    assert!(terminal.finish().1.contains("still at work"));
    assert!(is_archived(&first) && !is_archived(&second));
}

#[test]
fn filters_and_groups_choose_the_threads() {
    let cloud = Cloud::new();
    let done = titled(&cloud, "Done");
    let (failed, _) = running(&cloud, "Fail");
    failed.fail("Out of memory");
    cloud.world.roomd(&["archive", "--older-than", "1d", "--yes"]).ok();
    assert_eq!(cloud.cloudroom.count(Route::Archive), 0);
    cloud.world.roomd(&["archive", "--state", "failed", "--yes"]).ok();
    assert!(is_archived(&failed) && !is_archived(&done));
    cloud.world.roomd(&["unarchive", "--state", "failed", "--yes"]).ok();
    assert!(!is_archived(&failed));

    cloud.cloudroom.set_turns(Turns::Instant);
    let jobs = json!([{"name": "a", "prompt": "One"}, {"name": "b", "prompt": "Two"}]);
    let group = text(&cloud.agent().call("thread_batch", json!({"jobs": jobs})).ok()["group"]);
    cloud.world.roomd(&["wait", &group]).ok();
    let count = |command| {
        let done: Value = crate::json(&cloud.world, &[command, &group, "--yes"]);
        done["results"].as_array().unwrap().len()
    };
    assert_eq!((count("archive"), count("unarchive")), (2, 2));
    assert!(!is_archived(&done));
}

#[test]
fn a_thread_that_a_batch_will_follow_up_is_kept() {
    let cloud = Cloud::new();
    let done = titled(&cloud, "Done");
    cloud.cloudroom.set_turns(Turns::Hold);
    let jobs = json!([
        {"name": "review", "prompt": "Review"},
        {"name": "fix", "prompt": "Fix", "tell": done.id, "after": ["review"]},
    ]);
    let batch = cloud.agent().call("thread_batch", json!({"jobs": jobs})).ok();
    assert!(cloud.world.roomd(&["archive", &done.id]).failed().contains("The job fix"));
    cloud.world.roomd(&["stop", "--cancel-request", &text(&batch["jobs"][1]["request_id"])]).ok();
    cloud.world.roomd(&["archive", &done.id]).ok();
}

#[test]
fn a_lost_answer_is_reported_and_a_repeat_changes_nothing_more() {
    let cloud = Cloud::new();
    let thread = titled(&cloud, "Old");
    cloud.cloudroom.inject(Route::Archive, Fault::DropReply);
    let run = Run::of(&mut roomd(&cloud.world, &["archive", &thread.id, "--json"]));
    let results: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(results["results"][0]["error"]["outcome_unknown"], true, "{run:#?}");
    cloud.world.roomd(&["archive", &thread.id]).ok();
    assert_eq!(cloud.cloudroom.count(Route::Archive), 1);
}

#[test]
fn no_agent_can_archive() {
    let cloud = Cloud::new();
    let thread = titled(&cloud, "Kept");
    let mut agent = cloud.agent();
    let arguments = json!({"thread_id": thread.id, "archived": true, "force": true});
    let call = json!({"name": "thread_archive", "arguments": arguments});
    assert!(agent.request("tools/call", call).rpc_error().is_object());
    assert_eq!(cloud.cloudroom.count(Route::Archive), 0);
}
