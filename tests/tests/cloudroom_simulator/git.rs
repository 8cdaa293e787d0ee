//! Sandboxes with real repositories, and the limits of Cloudroom's reads of them.

use roomd_tests::World;
use roomd_tests::cloudroom::*;
use roomd_tests::git::Entry::File;
use roomd_tests::git::{REPO, Repository};
use serde_json::{Value, json};

use crate::Api;

const ALL_FILES: &str = "diff/files?target=all&mergeBaseBranch=main";

struct Scene {
    api: Api,
    repo: Repository,
    thread: CloudThread,
    _world: World,
}

impl Scene {
    fn new() -> Self {
        let (api, world) = (Api::new(Variant::Newer), World::new());
        let repo = Repository::new(&world, &[File("a.rs", "old\n")]);
        api.cloudroom.add_origin(REPO, &repo.remote);
        let thread = api.cloudroom.add_thread(&api.cloudroom.add_project(REPO));
        Self { api, repo, thread, _world: world }
    }

    fn read(&self, path: &str) -> Value {
        self.api.get(&format!("/environments/cloudgit_{}/{path}", self.thread.id)).1
    }
}

#[test]
fn a_sleeping_sandbox_has_only_the_diffs_that_were_read_before() {
    let scene = Scene::new();
    scene.thread.checkout().write("a.rs", "new\nmore\n");
    let awake = scene.read(ALL_FILES);
    assert_eq!(awake["shortstat"], "1 files changed, 2 insertions(+), 1 deletions(-)");

    scene.thread.checkout().write("a.rs", "unseen\n");
    scene.thread.set_sandbox(Sandbox::Asleep);
    assert_eq!(scene.read(ALL_FILES), awake);
    assert_eq!(scene.read("status")["outcome"], "unavailable");
}

#[test]
fn binary_and_large_untracked_files_have_no_content_in_a_patch() {
    let scene = Scene::new();
    scene.thread.checkout().write("binary", [0, 255]);
    scene.thread.checkout().write("large", "line\n".repeat(300_000));
    let target = json!({"type": "all", "mergeBaseBranch": "main"});
    let path = format!("/environments/cloudgit_{}/diff/patch", scene.thread.id);
    let (_, answer) =
        scene.api.post(&path, json!({"target": target, "paths": ["binary", "large"]}));

    let [binary, large] = [0, 1].map(|position| &answer["patches"][position]);
    assert!(binary["patch"].as_str().unwrap().ends_with("b/binary differ\n"));
    assert_eq!(binary["truncated"], false);
    assert_eq!(*large, json!({"path": "large", "patch": "", "truncated": true}));
    assert_eq!(scene.read("diff/file?target=uncommitted&side=new&path=binary")["content"], "AP8=");
}

#[test]
fn a_turn_can_edit_and_push_and_a_child_gets_a_copy() {
    let scene = Scene::new();
    scene.api.cloudroom.set_work(|checkout, prompt| checkout.write("prompt.txt", prompt));
    scene.thread.send("Write this down");
    let checkout = scene.thread.checkout();
    let commit = checkout.commit("Work");
    checkout.push();
    let pushed = format!("{}:prompt.txt", checkout.branch().unwrap());
    assert_eq!(scene.repo.git_in(&scene.repo.remote, &["show", &pushed]), "Write this down");

    checkout.write("draft", "not committed");
    let child = scene.api.cloudroom.add_thread_with(NewThread {
        project_id: scene.api.cloudroom.projects()[0].id.clone(),
        parent_id: Some(scene.thread.id.clone()),
        ..NewThread::default()
    });
    let copy = child.checkout();
    assert_eq!((copy.head(), copy.sh("cat draft")), (commit, "not committed".to_owned()));
    assert_ne!(copy.branch(), checkout.branch());
}
