//! A real repository for a world: a bare one on disk that stands in for GitHub, and the person's
//! clone of it.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::{Run, World, programs};

pub const REPO: &str = "acme/widgets";

pub struct Repository {
    home: PathBuf,
    pub remote: PathBuf,
    pub clone: PathBuf,
}

/// One change in a commit. Each starts with its path.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    File(&'a str, &'a str),
    Script(&'a str, &'a str),
    Link(&'a str, &'a str),
    Submodule(&'a str),
    Deleted(&'a str),
}

impl Repository {
    /// [`REPO`] with these files on `main`, cloned to `~/work/widgets`. The world's git reaches it
    /// under its GitHub URL, and can reach nothing but the disk.
    pub fn new(world: &World, files: &[Entry]) -> Self {
        Self::named(world, REPO, files)
    }

    /// The same for another `owner/name`.
    pub fn named(world: &World, repo: &str, files: &[Entry]) -> Self {
        let folder = format!("work/{}", repo.rsplit('/').next().unwrap_or(repo));
        let home = world.home().to_owned();
        let settings = format!(
            "[user]\nname = Test\nemail = test@example.com\n\
             [protocol]\nallow = never\n[protocol \"file\"]\nallow = always\n\
             [url \"file://{}/github/\"]\ninsteadOf = https://github.com/\n",
            home.display()
        );
        world.write(".gitconfig", settings);
        let (remote, clone) = (home.join(format!("github/{repo}.git")), home.join(&folder));
        let repository = Self { home, remote, clone };
        let (home, remote) = (&repository.home, &repository.remote);
        fs::create_dir_all(remote).expect("a writable home");
        repository.git_in(remote, &["init", "--quiet", "--bare", "--initial-branch=main"]);
        repository.push("main", None, files);
        let url = format!("https://github.com/{repo}.git");
        repository.git_in(home, &["clone", "--quiet", &url, &folder]);
        repository
    }

    /// Makes a commit on the remote and forces `branch` to it. Gives its id. The commit is dated
    /// before any thread began.
    pub fn push(&self, branch: &str, parent: Option<&str>, entries: &[Entry]) -> String {
        let data = |text: &str| format!("data {}\n{text}\n", text.len());
        let committer = "committer Test <test@example.com> 1700000000 +0000";
        let reference = format!("refs/heads/{branch}");
        let mut stream = format!("reset {reference}\ncommit {reference}\nmark :1\n{committer}\n");
        stream += &data("Work");
        if let Some(parent) = parent {
            stream += &format!("from {}\n", self.git_in(&self.remote, &["rev-parse", parent]));
        }
        for entry in entries {
            stream += &match entry {
                Entry::File(path, text) => format!("M 100644 inline {path}\n{}", data(text)),
                Entry::Script(path, text) => format!("M 100755 inline {path}\n{}", data(text)),
                Entry::Link(path, target) => format!("M 120000 inline {path}\n{}", data(target)),
                Entry::Submodule(path) => format!("M 160000 {} {path}\n", "1".repeat(40)),
                Entry::Deleted(path) => format!("D {path}\n"),
            };
        }
        stream += "\nget-mark :1\n";

        let mut import = self.command(&self.remote, ["fast-import", "--quiet", "--force"]);
        let mut import = import.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("git");
        import.stdin.take().expect("a pipe").write_all(stream.as_bytes()).expect("git reads");
        let output = import.wait_with_output().expect("git ends");
        assert!(output.status.success(), "git fast-import failed");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Runs git in the person's clone.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        self.git_in(&self.clone, arguments)
    }

    #[track_caller]
    pub fn git_in(&self, folder: &Path, arguments: &[&str]) -> String {
        Run::of(&mut self.command(folder, arguments)).ok().trim_end().to_owned()
    }

    fn command(&self, folder: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut git = Command::new(programs::on_path("git"));
        git.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        git.env("HOME", &self.home).env("GIT_CONFIG_NOSYSTEM", "1");
        git.current_dir(folder).stdin(Stdio::null()).args(arguments);
        git
    }
}
