//! A thread's worktree: where it goes, what has to be done to get it, and doing that.
//!
//! roomd moves only what it made. Its worktree is the one whose folder ends in the thread's id, and
//! its branches carry that id in their configuration.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command::{self, Git};
use super::worktree_lock::WorktreeLock;
use super::{GitCode, risky_paths};
use crate::core::{Caller, Error, Result};

const OWNER_VARIABLE: &str = "roomd-thread";
/// The reason on a worktree's lock until it is complete.
const UNFINISHED: &str = "roomd has not finished making it";

pub struct Repository {
    pub git: Git,
    /// The top of the caller's working tree.
    pub root: PathBuf,
    /// The git directory that all of its worktrees share.
    pub common: PathBuf,
}

/// The commit to bring in, and where it came from.
pub struct Source<'a> {
    pub thread: &'a str,
    pub remote: &'a str,
    pub branch: &'a str,
    pub commit: &'a str,
}

pub struct Plan {
    pub path: PathBuf,
    /// The local branch.
    pub branch: String,
    pub step: Step,
}

pub enum Step {
    /// It is at the commit already.
    Keep,
    FastForward {
        from: String,
    },
    Create {
        new_branch: bool,
        /// An unfinished or missing worktree of this thread, which is removed first.
        leftover: Option<PathBuf>,
    },
}

#[derive(Default)]
struct Worktree {
    path: PathBuf,
    head: String,
    branch: Option<String>,
    lock: Option<String>,
}

impl Repository {
    pub async fn of(caller: &Caller) -> Result<Self> {
        let git = Git::of(caller);
        let args = ["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"];
        let output = git.output(args).await?;
        let mut paths = output.stdout.split(|byte| *byte == b'\n').map(OsStr::from_bytes);
        match (output.status.success(), paths.next(), paths.next()) {
            (true, Some(root), Some(common)) => {
                Ok(Self { git, root: root.into(), common: common.into() })
            }
            _ => {
                let (directory, why) = (caller.directory.display(), command::failure(&output));
                let message = format!("{directory} is in no git working tree: {why}");
                Err(Error::new(GitCode::WrongRepository, message))
            }
        }
    }

    /// Changes nothing.
    pub async fn plan(&self, source: &Source<'_>) -> Result<Plan> {
        let (mut others, suffix) = (self.worktrees().await?, format!(".{}", source.thread));
        let is_ours =
            |tree: &Worktree| tree.path.as_os_str().as_bytes().ends_with(suffix.as_bytes());
        let ours = others.iter().skip(1).position(is_ours).map(|index| others.remove(index + 1));

        let mut leftover = None;
        if let Some(ours) = ours {
            let is_unfinished = ours.lock.as_deref() == Some(UNFINISHED);
            if !is_unfinished && exists(&ours.path).await {
                return self.plan_update(ours, source).await;
            }
            if !is_unfinished && ours.lock.is_some() {
                return Err(path_taken(&ours.path, "is a locked worktree whose folder is missing"));
            }
            leftover = Some(ours.path);
        }
        let path = self.beside(&suffix);
        if leftover.as_ref() != Some(&path) && exists(&path).await {
            return Err(path_taken(&path, "exists, and is not this thread's worktree"));
        }
        let (branch, new_branch) = self.choose_branch(source, &others).await?;
        Ok(Plan { path, branch, step: Step::Create { new_branch, leftover } })
    }

    /// On failure, undoes what it did and nothing else.
    pub async fn apply(&self, plan: &Plan, source: &Source<'_>) -> Result<()> {
        match &plan.step {
            Step::Keep => Ok(()),
            Step::FastForward { from } => self.fast_forward(&plan.path, from, source.commit).await,
            Step::Create { new_branch, leftover } => {
                if let Some(leftover) = leftover {
                    self.remove(leftover).await?;
                }
                if !new_branch {
                    return self.add(plan, source).await;
                }
                let reference = format!("refs/heads/{}", plan.branch);
                self.git.run(["update-ref", &reference, source.commit, ""]).await?;
                let added = async {
                    self.describe_branch(&plan.branch, source).await?;
                    self.add(plan, source).await
                };
                let added = added.await;
                if added.is_err() {
                    // Also drops its configuration, and refuses if anything has it checked out.
                    if let Err(error) = self.git.run(["branch", "-D", "--", &plan.branch]).await {
                        tracing::warn!(
                            code = error.code(),
                            "cannot delete a failed checkout's branch"
                        );
                    }
                }
                added
            }
        }
    }

    async fn plan_update(&self, ours: Worktree, source: &Source<'_>) -> Result<Plan> {
        let Worktree { path, head, branch, .. } = ours;
        let Some(branch) = branch.filter(|branch| self.owns(branch, source)) else {
            return Err(changed(&path, "is no longer on the branch that roomd made for it"));
        };
        if head == source.commit {
            return Ok(Plan { path, branch, step: Step::Keep });
        }
        if !self.git.contains(source.commit, &head).await? {
            let why =
                "has commits that the pushed branch lacks: your own, or from before a force-push";
            return Err(changed(&path, why));
        }
        self.enter_clean(&path).await?;
        Ok(Plan { path, branch, step: Step::FastForward { from: head } })
    }

    async fn enter_clean(&self, path: &Path) -> Result<Git> {
        let inside = self.git.enter(path).await?;
        if is_clean(&inside).await? {
            Ok(inside)
        } else {
            Err(changed(path, "has uncommitted changes"))
        }
    }

    /// Beside the main worktree, since a linked one may itself lie inside it.
    fn beside(&self, suffix: &str) -> PathBuf {
        let main = match self.common.parent() {
            Some(parent) if self.common.ends_with(".git") => parent,
            _ => &self.root,
        };
        let mut path = main.as_os_str().to_owned();
        path.push(suffix);
        path.into()
    }

    /// The pushed branch's own name if it is free, else one made from the thread's id. Also says
    /// whether the branch has to be created.
    async fn choose_branch(
        &self,
        source: &Source<'_>,
        others: &[Worktree],
    ) -> Result<(String, bool)> {
        let format = "--format=%(refname:lstrip=2) %(objectname)";
        let listing = self.git.text(["for-each-ref", format, "refs/heads"]).await?;
        let branches: Vec<_> = listing.lines().filter_map(|line| line.split_once(' ')).collect();
        let by_thread = format!("roomd/{}", source.thread);
        let by_commit = format!("{by_thread}-{:.12}", source.commit);

        for name in [source.branch, &by_thread, &by_commit] {
            let is_on_it = |tree: &Worktree| tree.branch.as_deref() == Some(name);
            if others.iter().any(is_on_it) || self.would_shadow(name) {
                continue;
            }
            // Names that differ in case, or where one is a folder of the other, share a file.
            let Some((found, at)) =
                branches.iter().find(|(other, _)| risky_paths::overlap(name, other))
            else {
                return Ok((name.to_owned(), true));
            };
            let is_ours = *found == name && self.owns(name, source);
            if is_ours && self.git.contains(source.commit, at).await? {
                return Ok((name.to_owned(), false));
            }
        }
        let message =
            format!("No branch name is free: {by_commit} is taken too. Nothing was made.");
        Err(Error::new(GitCode::PathTaken, message))
    }

    /// A local `origin/main` would win over the remote's whenever the person typed that name, and
    /// one in hex over a commit id.
    fn would_shadow(&self, name: &str) -> bool {
        let remotes = self.git.config.named("remote", "url").map(|(remote, _)| remote);
        let mut reserved = remotes.chain(["refs", "heads", "tags", "remotes"]);
        reserved.any(|prefix| risky_paths::is_within(name, prefix))
            || name.bytes().all(|byte| byte.is_ascii_hexdigit())
            || name.to_ascii_uppercase().ends_with("_HEAD")
    }

    fn owns(&self, branch: &str, source: &Source) -> bool {
        self.git.config.named("branch", OWNER_VARIABLE).any(|pair| pair == (branch, source.thread))
    }

    async fn describe_branch(&self, branch: &str, source: &Source<'_>) -> Result<()> {
        let upstream = format!("refs/heads/{}", source.branch);
        let settings =
            [(OWNER_VARIABLE, source.thread), ("remote", source.remote), ("merge", &upstream)];
        for (variable, value) in settings {
            let key = format!("branch.{branch}.{variable}");
            self.git.run(["config", "--local", "--", &key, value]).await?;
        }
        Ok(())
    }

    /// The files are written in a second step, when the new worktree's own filters are known.
    async fn add(&self, plan: &Plan, source: &Source<'_>) -> Result<()> {
        let add = ["add", "--quiet", "--no-checkout", "--lock", "--reason", UNFINISHED];
        self.git.run(worktree_args(&add, &plan.path).chain([plan.branch.as_ref()])).await?;
        let filled = async {
            let inside = self.git.enter(&plan.path).await?;
            inside.run(["reset", "--quiet", "--hard", source.commit, "--"]).await?;
            self.git.run(worktree_args(&["unlock"], &plan.path)).await
        };
        let filled = filled.await;
        if filled.is_err() {
            // If this fails too, the next call sees the lock's reason and removes the worktree.
            if let Err(error) = self.remove(&plan.path).await {
                tracing::warn!(code = error.code(), "cannot remove a failed checkout's worktree");
            }
        }
        filled.map(drop)
    }

    async fn fast_forward(&self, path: &Path, from: &str, to: &str) -> Result<()> {
        let inside = self.enter_clean(path).await?;
        let merge = ["merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash"];
        let output = inside.output([&merge[..], &["--no-overwrite-ignore", to]].concat()).await?;
        if output.status.success() {
            return Ok(());
        }
        // Git checks before it writes, and ends a refusal with this word.
        if output.stderr.contains("Aborting") {
            return Err(changed(path, "has files that the new commits would overwrite"));
        }
        if !is_clean(&inside).await? {
            // Roll back the partial merge. Loading the new commit into the index first makes the
            // second command delete the added files. It writes only the paths in which the two
            // commits differ, so other edits are kept.
            inside.run(["read-tree", "--reset", to]).await?;
            inside.run(["read-tree", "--reset", "-u", to, from]).await?;
        }
        Err(command::failure(&output))
    }

    async fn remove(&self, path: &Path) -> Result<()> {
        let _lock = WorktreeLock::acquire(path, command::TIMEOUT).await;
        self.git.run(worktree_args(&["remove", "--force", "--force"], path)).await.map(drop)
    }

    /// The main one comes first.
    async fn worktrees(&self) -> Result<Vec<Worktree>> {
        let listing = self.git.run(["worktree", "list", "--porcelain", "-z"]).await?;
        let mut trees = Vec::new();
        for field in listing.split(|byte| *byte == 0) {
            if let Some(path) = field.strip_prefix(b"worktree ") {
                trees.push(Worktree { path: OsStr::from_bytes(path).into(), ..Default::default() });
            }
            let (field, Some(tree)) = (String::from_utf8_lossy(field), trees.last_mut()) else {
                continue;
            };
            match field.split_once(' ').unwrap_or((&field, "")) {
                ("HEAD", commit) => tree.head = commit.to_owned(),
                ("branch", name) => tree.branch = name.strip_prefix("refs/heads/").map(Into::into),
                ("locked", reason) => tree.lock = Some(reason.to_owned()),
                _ => {}
            }
        }
        Ok(trees)
    }
}

fn worktree_args<'a>(args: &'a [&str], path: &'a Path) -> impl Iterator<Item = &'a OsStr> {
    let words = ["worktree"].iter().chain(args).chain(&["--"]).map(OsStr::new);
    words.chain([path.as_os_str()]).collect::<Vec<_>>().into_iter()
}

async fn is_clean(inside: &Git) -> Result<bool> {
    let status = ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=all"];
    Ok(inside.run(status).await?.is_empty())
}

/// A dangling link counts.
async fn exists(path: &Path) -> bool {
    tokio::fs::symlink_metadata(path).await.is_ok()
}

fn path_taken(path: &Path, why: &str) -> Error {
    let path = path.to_string_lossy();
    Error::new(GitCode::PathTaken, format!("{path} {why}. Nothing was made.")).with("path", path)
}

fn changed(path: &Path, why: &str) -> Error {
    let path = path.to_string_lossy();
    let message = format!("The worktree {path} {why}, so it was left as it is.");
    Error::new(GitCode::WorktreeChanged, message).with("path", path)
}
