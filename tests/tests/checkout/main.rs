//! Bringing a thread's work back: `thread_checkout` and `thread_diff`, with real git.

mod again;
mod base;
mod callers;
mod clean;
mod contents;
mod diff;
mod failures;
mod file;
mod first;
mod group;
mod hostile;
mod layouts;
mod paging;
mod patch;
mod remotes;
mod repo_sync;
mod unpushed;

use std::fs;
use std::path::{Path, PathBuf};

use roomd_tests::agent::Launch;
use roomd_tests::cloudroom::{CloudThread, Workspace};
use roomd_tests::git::Entry::{self, File};
use roomd_tests::git::{REPO, Repository};
use roomd_tests::{Agent, Cloud, Reply, Run, programs};
use serde_json::{Value, json};

const BRANCH: &str = "room/fix-the-build-ab12";

/// A thread on a repository that the person has cloned.
struct Scene {
    cloud: Cloud,
    repo: Repository,
    thread: CloudThread,
}

impl Scene {
    fn new() -> Self {
        Self::with(Cloud::new(), &[])
    }

    /// `more` are on `main` besides a README.
    fn with(cloud: Cloud, more: &[Entry]) -> Self {
        cloud.world.set("CLOUDROOM_ALLOWED_GITHUB_REPOS", REPO);
        let repo =
            Repository::new(&cloud.world, &[&[File("README.md", "Widgets\n")], more].concat());
        let thread = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project(REPO));
        Self { cloud, repo, thread }
    }

    /// The thread's sandbox is a real clone, on [`BRANCH`].
    fn with_sandbox(more: &[Entry]) -> Self {
        let mut scene = Self::with(Cloud::new(), more);
        let cloudroom = &scene.cloud.cloudroom;
        cloudroom.add_origin(REPO, &scene.repo.remote);
        scene.thread = cloudroom.add_thread(&cloudroom.projects()[0].id);
        scene.thread.checkout().git(&["branch", "--move", BRANCH]);
        scene
    }

    /// The remote agent commits on top of `parent`, and pushes with force.
    fn push(&self, parent: &str, entries: &[Entry]) -> String {
        self.push_to(BRANCH, parent, entries)
    }

    fn push_to(&self, branch: &str, parent: &str, entries: &[Entry]) -> String {
        let commit = self.repo.push(branch, Some(parent), entries);
        self.thread.set_workspace(Workspace::new(branch, &commit));
        commit
    }

    fn push_a_fix(&self) -> String {
        self.push("main", &[File("src/fix.rs", "fn fix() {}\n")])
    }

    fn launch(&self) -> Launch<'_> {
        self.cloud.world.launch().directory(&self.repo.clone)
    }

    fn arguments(&self) -> Value {
        json!({"thread_id": self.thread.id})
    }

    /// From a new agent without forms.
    fn checkout(&self) -> Reply {
        self.checkout_by(&mut self.launch().start())
    }

    fn checkout_by(&self, agent: &mut Agent) -> Reply {
        agent.call("thread_checkout", self.arguments())
    }

    /// Accepts the form that must come. Gives its text and the call's reply.
    fn checkout_with_yes(&self) -> (String, Reply) {
        let mut agent = self.launch().forms().start();
        let call = agent.start("thread_checkout", self.arguments());
        let form = agent.form(call);
        agent.accept(&form, json!({"confirm": true}));
        (form.message, agent.finish(call))
    }

    fn worktree(&self) -> PathBuf {
        self.repo.clone.with_file_name(format!("widgets.{}", self.thread.id))
    }

    fn git_there(&self, arguments: &[&str]) -> String {
        self.repo.git_in(&self.worktree(), arguments)
    }

    fn read_there(&self, path: &str) -> String {
        fs::read_to_string(self.worktree().join(path)).unwrap()
    }

    /// All that is the person's own, to compare before and after.
    fn own_state(&self) -> (Vec<u8>, [String; 3]) {
        let git = |arguments: &[&str]| self.repo.git(arguments);
        let status = git(&[
            "--no-optional-locks",
            "status",
            "--porcelain=v2",
            "--branch",
            "--no-ahead-behind",
        ]);
        let index = fs::read(self.repo.clone.join(".git/index")).unwrap();
        (index, [status, git(&["diff-files", "-p"]), git(&["tag"])])
    }

    #[track_caller]
    fn assert_nothing_made(&self) {
        assert!(self.worktree().symlink_metadata().is_err());
        assert_eq!(self.repo.git(&["worktree", "list"]).lines().count(), 1);
        assert_eq!(self.repo.git(&["branch", "--format=%(refname:short)"]), "main");
        assert!(!self.repo.git(&["config", "--list"]).contains("roomd-thread"));
    }

    /// Runs a shell script as the person, with the repository's GitHub address in `URL`.
    #[track_caller]
    fn sh(&self, folder: &Path, script: &str) {
        let mut shell = self.cloud.world.command("sh");
        shell.env("URL", format!("https://github.com/{REPO}.git"));
        Run::of(shell.args(["-ec", script]).current_dir(folder)).ok();
    }

    /// Runs `roomd` in the clone.
    fn roomd(&self, arguments: &[&str]) -> Run {
        self.roomd_in(&self.repo.clone, arguments)
    }

    fn roomd_in(&self, folder: &Path, arguments: &[&str]) -> Run {
        Run::of(self.cloud.world.command(programs::roomd()).args(arguments).current_dir(folder))
    }

    /// A `PATH` that starts with `~/bin`.
    fn path_with_own_programs(&self) -> String {
        format!("{}/bin:{}", self.cloud.world.home().display(), std::env::var("PATH").unwrap())
    }

    /// Writes a shell script under the home folder.
    fn script(&self, relative: &str, body: &str) -> String {
        self.cloud.world.write_script(relative, body).to_str().unwrap().to_owned()
    }
}

#[track_caller]
fn assert_code(reply: &Reply, code: &str) -> Value {
    let error = reply.error();
    assert_eq!(error["code"], code, "{error:#}");
    assert_eq!(error["outcome_unknown"], false, "{error:#}");
    error
}
