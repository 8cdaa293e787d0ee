//! The real git repository in a sandbox. A test works in it as the remote agent would.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, fs};

use tempfile::TempDir;

use crate::git::Entry;
use crate::{Run, programs};

/// A clone of the thread's repository. Its folder lasts as long as any copy of this handle.
#[derive(Clone, Debug)]
pub struct Checkout(Arc<TempDir>);

/// Making one.
impl Checkout {
    /// As in Cloudroom, a `base` that the origin lacks leaves the clone at the default branch.
    pub(in crate::cloudroom) fn clone_of(origin: &Path, base: Option<&str>, branch: &str) -> Self {
        let checkout = Self::empty();
        let mut clone = checkout.command("git");
        clone.args(["clone", "--quiet", "--template=", "-c", "gc.auto=0"]);
        clone.args(["-c", "user.name=Agent", "-c", "user.email=agent@example.com"]);
        Run::of(clone.arg(origin).arg(".")).ok();
        checkout.write(".git/info/exclude", ".cloudroom/\n");
        let start = base.and_then(|base| checkout.resolve(&format!("origin/{base}")));
        let start = start.as_deref().unwrap_or("HEAD");
        checkout.git(&["checkout", "--quiet", "--no-track", "-b", branch, start]);
        checkout
    }

    /// A copy with everything in it, committed or not, on a new branch.
    pub(in crate::cloudroom) fn fork(&self, branch: &str) -> Self {
        let copy = Self::empty();
        Run::of(copy.command("cp").arg("-Rp").arg(self.path().join(".")).arg(".")).ok();
        copy.git(&["checkout", "--quiet", "--no-track", "-b", branch]);
        // Records the copied files in the index, so that they do not pass for changed ones.
        copy.git(&["status", "--short"]);
        copy
    }

    fn empty() -> Self {
        let folder = tempfile::Builder::new().prefix("sandbox-").tempdir().expect("a folder");
        Self(Arc::new(folder))
    }
}

/// Working in it.
impl Checkout {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, and makes its folders.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.with_folders(path), content).expect("a writable sandbox");
    }

    /// Makes these changes on disk, and commits nothing.
    pub fn apply(&self, entries: &[Entry]) {
        for entry in entries {
            match *entry {
                Entry::File(path, text) => self.write(path, text),
                Entry::Script(path, text) => {
                    self.write(path, text);
                    let executable = fs::Permissions::from_mode(0o755);
                    fs::set_permissions(self.path().join(path), executable).expect("the file");
                }
                Entry::Link(path, target) => {
                    symlink(target, self.with_folders(path)).expect("a free path");
                }
                Entry::Submodule(path) => {
                    fs::create_dir_all(self.path().join(path)).expect("a free path");
                    let entry = format!("160000,{},{path}", "1".repeat(40));
                    self.git(&["update-index", "--add", "--cacheinfo", &entry]);
                }
                Entry::Deleted(path) => fs::remove_file(self.path().join(path)).expect("the file"),
            }
        }
    }

    /// Runs a shell script that has to succeed, and gives what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Run::of(self.command("sh").args(["-ec", script])).ok()
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        Run::of(self.command("git").args(arguments)).ok().trim_end().to_owned()
    }

    /// Commits every change, and gives the commit's id.
    pub fn commit(&self, message: &str) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
        self.head()
    }

    /// Pushes the current branch under its own name, with force.
    pub fn push(&self) {
        self.git(&["push", "--quiet", "--force", "--set-upstream", "origin", "HEAD"]);
    }

    pub fn head(&self) -> String {
        self.git(&["rev-parse", "HEAD"])
    }

    /// `None` for a detached head.
    pub fn branch(&self) -> Option<String> {
        Some(self.git(&["branch", "--show-current"])).filter(|name| !name.is_empty())
    }

    /// The id of the tree that committing every change would give. The index does not change.
    pub fn tree(&self) -> String {
        let script = "cp -p .git/index .git/tree-index; export GIT_INDEX_FILE=.git/tree-index; \
            git add --all; git write-tree";
        self.sh(script).trim_end().to_owned()
    }

    pub(in crate::cloudroom) fn resolve(&self, revision: &str) -> Option<String> {
        let run = Run::of(self.command("git").args(["rev-parse", "-q", "--verify", revision]));
        run.status.success().then(|| run.stdout.trim_end().to_owned())
    }

    /// A program that runs here, with none of this machine's git settings and no network.
    pub(in crate::cloudroom) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(programs::on_path(program));
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_ALLOW_PROTOCOL", "file");
        command.current_dir(self.path()).stdin(Stdio::null());
        command
    }

    fn with_folders(&self, path: &str) -> PathBuf {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().expect("a folder")).expect("a writable sandbox");
        path
    }
}
