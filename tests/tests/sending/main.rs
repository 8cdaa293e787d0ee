//! Sending files and local changes with a job, with real git on both sides.

mod attachments;
mod batches;
mod consent;
mod crashes;
mod local_changes;
mod returning;
mod start;
mod terminal;

use std::fs;
use std::path::PathBuf;

use roomd_tests::agent::Launch;
use roomd_tests::cloudroom::{CloudThread, Instruction, Kind};
use roomd_tests::git::Entry::{self, File};
use roomd_tests::git::{REPO, Repository};
use roomd_tests::{Agent, Cloud, Reply, Run, eventually, programs};
use serde_json::{Value, json};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

/// A person's clone, and a Cloudroom whose agents run the commands that they are given.
struct Scene {
    cloud: Cloud,
    repo: Repository,
    project: String,
}

impl Scene {
    fn new() -> Self {
        Self::with(Cloud::new(), &[])
    }

    /// `more` are on `main` besides a README.
    fn with(cloud: Cloud, more: &[Entry]) -> Self {
        cloud.world.set("CLOUDROOM_ALLOWED_GITHUB_REPOS", REPO);
        let files = [&[File("README.md", "Widgets\n")], more].concat();
        let repo = Repository::new(&cloud.world, &files);
        let project = cloud.cloudroom.add_project(REPO);
        cloud.cloudroom.add_origin(REPO, &repo.remote);
        cloud.cloudroom.follow_instructions();
        Self { cloud, repo, project }
    }

    /// With default settings, in the clone.
    fn launch(&self) -> Launch<'_> {
        self.cloud.world.launch().directory(&self.repo.clone)
    }

    /// With the `files` toolset, and the repository as its default.
    fn launch_sender(&self) -> Launch<'_> {
        let launch = self.launch().env("ROOMD_TOOLSETS", "threads,follow,batch,files");
        launch.env("CLOUDROOM_GITHUB_REPO", REPO)
    }

    fn sender(&self) -> Agent {
        self.launch_sender().start()
    }

    /// Writes a file in the clone.
    fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.cloud.world.write(&format!("work/widgets/{path}"), content)
    }

    fn commit(&self, message: &str) -> String {
        self.repo.git(&["add", "--all"]);
        self.repo.git(&["commit", "--quiet", "--message", message]);
        self.repo.git(&["rev-parse", "HEAD"])
    }

    /// The tree that `git add --all` would give.
    fn tree(&self) -> String {
        let script =
            "cp -p .git/index ~/index; export GIT_INDEX_FILE=~/index; git add -A; git write-tree";
        self.sh(script).ok().trim().to_owned()
    }

    /// Runs a script in the clone.
    fn sh(&self, script: &str) -> Run {
        Run::of(self.cloud.world.command("sh").current_dir(&self.repo.clone).args(["-ec", script]))
    }

    fn roomd(&self, arguments: &[&str]) -> Run {
        let mut roomd = self.cloud.world.command(programs::roomd());
        Run::of(roomd.current_dir(&self.repo.clone).args(arguments))
    }

    fn idle_thread(&self) -> CloudThread {
        self.cloud.cloudroom.add_thread(&self.project)
    }

    /// The thread of a result, once it has done all that it was told.
    fn finished(&self, result: &Value) -> CloudThread {
        let thread = self.cloud.cloudroom.thread(text(&result["thread_id"]));
        eventually("the thread's turns end", || {
            thread.instructions().iter().all(|told| told.fate.has_ended())
        });
        thread
    }

    /// roomd's instructions whose text starts with `prompt`.
    fn delivered(&self, prompt: &str) -> Vec<Instruction> {
        let mut all = self.cloud.cloudroom.instructions();
        all.retain(|told| told.kind != Kind::Foreign && told.text.starts_with(prompt));
        all
    }

    fn outbox_is_empty(&self) -> bool {
        fs::read_dir(self.cloud.world.state().join("outbox")).unwrap().next().is_none()
    }

    #[track_caller]
    fn assert_nothing_sent(&self) {
        assert_eq!(self.cloud.cloudroom.count_writes(), 0);
    }
}

/// Made up, and put together here so that no scanner trips on this file.
fn token() -> String {
    format!("ghp_{}", "q7ZkP2mX9vR4tB8nW3yL6cJ1hF5dG0sAeUoI")
}

fn with_files(files: &[&str]) -> Value {
    json!({"prompt": "Look", "files": files})
}

fn with_changes(prompt: &str) -> Value {
    json!({"prompt": prompt, "local_changes": true})
}

/// A spawn's arguments as those of a tell.
fn to(thread: &CloudThread, mut arguments: Value) -> Value {
    arguments["thread_id"] = json!(thread.id);
    arguments
}

fn contents(told: &Instruction) -> Vec<&[u8]> {
    told.attachments.iter().map(|file| &file.content[..]).collect()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// Checks for an error after which nothing has happened, whose message holds `words`.
#[track_caller]
fn refused(reply: Reply, code: &str, words: &str) -> Value {
    let error = reply.error();
    assert_eq!(
        (text(&error["code"]), &error["outcome_unknown"]),
        (code, &json!(false)),
        "{error:#}"
    );
    assert!(text(&error["message"]).contains(words), "no {words:?} in {error:#}");
    error
}
