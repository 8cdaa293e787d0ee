//! The clone that a caller works in, and what it holds that GitHub does not.

use std::convert::identity;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Git, remote};
use crate::core::blocking::blocking;
use crate::core::child::Program;
use crate::core::{Caller, Result};

pub struct WorkingTree {
    pub git: Git,
    /// Its top folder, with no link in the path.
    pub root: PathBuf,
}

/// One row of `git status`.
pub struct Edit {
    pub path: PathBuf,
    pub kind: EditKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditKind {
    /// The index has the file as it is on disk.
    Staged,
    Written,
    Deleted,
    /// An untracked folder that git does not list file by file.
    Folder,
}

impl WorkingTree {
    /// The clones that the caller has open. Outside a clone, no process is started.
    pub async fn all_of(caller: &Caller) -> Result<Vec<Self>> {
        let folders = caller.workspaces();
        let search = move || Vec::from_iter(folders.iter().filter_map(|folder| root_of(folder)));
        let roots = blocking(move || Ok(search())).await?;
        let mut trees = Vec::new();
        for root in roots {
            let mut git = Git::at(caller, &root);
            git.read_config().await?;
            trees.push(Self { git, root });
        }
        Ok(trees)
    }

    /// The caller's clone of `repo`, and the name of its remote for that.
    pub async fn of_repo(caller: &Caller, repo: &str) -> Result<Option<(Self, String)>> {
        for tree in Self::all_of(caller).await? {
            if let Some(remote) = remote::find(&tree.git, repo).await {
                return Ok(Some((tree, remote)));
            }
        }
        Ok(None)
    }

    /// What differs from `HEAD`. An untracked folder counts once.
    pub async fn count_edits(&self) -> Result<usize> {
        Ok(self.edits("--untracked-files=normal", identity).await?.len())
    }

    /// The commits of `HEAD` that `branch` of the remote lacks. If the clone does not know that
    /// branch, those that none of the remote's branches has.
    pub async fn count_commits_beyond(&self, remote: &str, branch: Option<&str>) -> Result<usize> {
        let tracking = format!("refs/remotes/{remote}/{}", branch.unwrap_or("HEAD"));
        let pushed = self.git.commit(&tracking).await?.unwrap_or(format!("--remotes={remote}"));
        let count = self.git.text(["rev-list", "--count", "HEAD", "--not", &pushed, "--"]).await?;
        Ok(count.parse().unwrap_or(0))
    }

    /// Whether the clone has this branch, and has never seen it on the remote.
    pub async fn looks_unpushed(&self, remote: &str, branch: &str) -> Result<bool> {
        let (local, tracking) =
            (format!("refs/heads/{branch}"), format!("refs/remotes/{remote}/{branch}"));
        let found =
            self.git.text(["for-each-ref", "--format=%(refname)", &local, &tracking]).await?;
        Ok(found.lines().any(|name| name == local) && found.lines().all(|name| name != tracking))
    }

    /// Asks the remote.
    pub async fn remote_has(&self, remote: &str, branch: &str) -> Result<bool> {
        let listing =
            self.git.run(["ls-remote", "--", remote, &format!("refs/heads/{branch}")]).await;
        Ok(!listing?.is_empty())
    }

    pub(super) async fn edits(
        &self,
        untracked: &str,
        adjust: impl FnOnce(Program) -> Program,
    ) -> Result<Vec<Edit>> {
        // Looking inside a submodule would run git with that repository's own configuration.
        let options = ["--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", untracked];
        let status = [&["status"], &options[..]].concat();
        let listing = self.git.run_with(status, |git| adjust(self.confine(git))).await?;
        Ok(listing.split(|byte| *byte == 0).filter_map(Edit::parse).collect())
    }

    /// `core.worktree` could name a folder other than the one whose paths are checked.
    pub(super) fn confine(&self, git: Program) -> Program {
        git.env("GIT_WORK_TREE", &self.root)
    }
}

impl Edit {
    fn parse(row: &[u8]) -> Option<Self> {
        let [staged, unstaged, b' ', path @ ..] = row else { return None };
        let kind = match (staged, unstaged) {
            _ if path.ends_with(b"/") => EditKind::Folder,
            (_, b' ') => EditKind::Staged,
            // In a conflict the letters are about the two sides, and not about the disk.
            (b'U' | b'D', _) => EditKind::Written,
            (_, b'D') => EditKind::Deleted,
            _ => EditKind::Written,
        };
        Some(Self { path: OsStr::from_bytes(path).into(), kind })
    }
}

/// Blocks. The top of the working tree that holds `folder`.
fn root_of(folder: &Path) -> Option<PathBuf> {
    let folder = folder.canonicalize().ok()?;
    folder.ancestors().find(|above| above.join(".git").exists()).map(Path::to_owned)
}
