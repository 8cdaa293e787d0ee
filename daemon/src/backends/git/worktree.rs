//! A thread's worktree: where it goes, what has to be done to get it, and doing that.
//!
//! roomd moves only what it made. Its worktree is the one whose folder ends in the thread's id, and
//! its branches carry that id in their configuration.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::branch_name::{self, OWNER_VARIABLE};
use super::command::{self, Git};
use super::repository::{FOLDER_SETTING, Repository, Worktree, exists};
use super::status::{self, Status};
use super::worktree_lock::WorktreeLock;
use super::{GitCode, own_commit};
use crate::core::{Error, Result};

/// The reason on a worktree's lock until it is complete.
pub(super) const UNFINISHED: &str = "roomd has not finished making it";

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
    /// It is at the commit that roomd made of unpushed work, which gives way to the new one.
    Replace {
        from: String,
        /// The branch that is to keep `from`, if the new commit lacks some of its work.
        keep_on: Option<String>,
    },
    Create {
        new_branch: bool,
        /// An unfinished or missing worktree of this thread, which is removed first.
        leftover: Option<PathBuf>,
    },
}

impl Repository {
    /// Changes no branch or working file.
    pub async fn plan(&self, source: &Source<'_>) -> Result<Plan> {
        let mut others = self.worktrees().await?;
        let ours = others.iter().position(|tree| tree.thread() == Some(source.thread));
        let ours = ours.map(|index| others.remove(index));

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
        let path = self.path_for(source.thread, &others);
        if leftover.as_ref() != Some(&path) && exists(&path).await {
            return Err(path_taken(&path, "exists, and is not this thread's worktree"));
        }
        let (branch, new_branch) = branch_name::choose(&self.git, source, &others).await?;
        Ok(Plan { path, branch, step: Step::Create { new_branch, leftover } })
    }

    /// On failure, undoes what it did and nothing else.
    pub async fn apply(&self, plan: &Plan, source: &Source<'_>) -> Result<()> {
        match &plan.step {
            Step::Keep => Ok(()),
            Step::FastForward { from } => {
                let merge = ["merge", "--ff-only", "--no-squash", "--no-autostash"];
                self.update(&plan.path, &merge, from, source.commit).await
            }
            Step::Replace { from, keep_on } => {
                // The person may have committed while they were being asked for consent.
                if self.git.commit(&format!("refs/heads/{}", plan.branch)).await?.as_ref()
                    != Some(from)
                {
                    return Err(changed(&plan.path, "has a new commit"));
                }
                let switch = ["switch", "--force-create", &plan.branch];
                let replace = self.update(&plan.path, &switch, from, source.commit);
                match keep_on {
                    Some(branch) => self.with_new_branch(branch, from, source, replace).await,
                    None => replace.await,
                }
            }
            Step::Create { new_branch, leftover } => {
                if let Some(leftover) = leftover {
                    self.remove(leftover).await?;
                }
                let add = self.add(plan, source);
                if *new_branch {
                    self.with_new_branch(&plan.branch, source.commit, source, add).await
                } else {
                    add.await
                }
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
        let step = if self.git.contains(source.commit, &head).await? {
            Step::FastForward { from: head }
        } else if own_commit::is_replaceable(&self.git, source.thread, &head, source.commit).await?
        {
            Step::Replace { keep_on: self.branch_to_keep(&head, source).await?, from: head }
        } else {
            let why =
                "has commits that the thread's work lacks: your own, or from before a force-push";
            return Err(changed(&path, why));
        };
        self.enter_clean(&path).await?;
        Ok(Plan { path, branch, step })
    }

    /// A free name, unless nothing of roomd's commit would be lost.
    async fn branch_to_keep(&self, own: &str, source: &Source<'_>) -> Result<Option<String>> {
        if !own_commit::loses_work(&self.git, own, source.commit).await? {
            return Ok(None);
        }
        let branches = branch_name::local_branches(&self.git).await?;
        let is_free = |name: &String| branches.iter().all(|branch| branch.name != *name);
        let name = |number: usize| format!("roomd-{}-earlier-{number}", source.thread);
        Ok((1..=branches.len() + 1).map(name).find(is_free))
    }

    /// Makes a branch of the thread's at `commit`, and deletes it again if `next_step` fails.
    async fn with_new_branch(
        &self,
        branch: &str,
        commit: &str,
        source: &Source<'_>,
        next_step: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        self.git.run(["update-ref", &format!("refs/heads/{branch}"), commit, ""]).await?;
        let outcome = match self.describe_branch(branch, source).await {
            Ok(()) => next_step.await,
            Err(error) => Err(error),
        };
        // This also drops its configuration, and refuses if anything has it checked out.
        if outcome.is_err()
            && let Err(error) = self.git.run(["branch", "-D", "--", branch]).await
        {
            tracing::warn!(code = error.code(), "cannot delete a failed checkout's branch");
        }
        outcome
    }

    /// Also gives the files that only look modified.
    async fn enter_clean(&self, path: &Path) -> Result<(Git, Vec<String>)> {
        let inside = self.git.enter(path).await?;
        match status::read(&inside, path).await? {
            Status::Clean { lookalikes } => Ok((inside, lookalikes)),
            Status::Changed => Err(changed(path, "has uncommitted changes")),
        }
    }

    fn owns(&self, branch: &str, source: &Source) -> bool {
        branch_name::owner(&self.git, branch) == Some(source.thread)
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
        let added = self.git.run(worktree_args(&add, &plan.path).chain([plan.branch.as_ref()]));
        added.await.map_err(suggest_another_folder)?;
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

    /// Moves the worktree and its branch with `command`, which has to keep the person's changes.
    async fn update(&self, path: &Path, command: &[&str], from: &str, to: &str) -> Result<()> {
        let (inside, lookalikes) = self.enter_clean(path).await?;
        let deleted = delete_outdated(&inside, path, lookalikes, (from, to)).await?;
        let output =
            inside.output([command, &["--quiet", "--no-overwrite-ignore", to]].concat()).await?;
        if output.status.success() {
            return Ok(());
        }
        for file in deleted {
            inside.run(["checkout-index", "--force", "--index", "--", &file]).await?;
        }
        // Git checks before it writes, and ends a refusal with this word.
        if output.stderr.contains("Aborting") {
            return Err(changed(path, "has files that the new commits would overwrite"));
        }
        if matches!(status::read(&inside, path).await?, Status::Changed) {
            // Roll back the partial update. Loading the new commit into the index first makes the
            // second command delete the added files. It writes only the paths in which the two
            // commits differ, so other edits are kept.
            inside.run(["read-tree", "--reset", to]).await?;
            inside.run(["read-tree", "--reset", "-u", to, from]).await?;
        }
        Err(command::failure(&output))
    }

    pub(super) async fn remove(&self, path: &Path) -> Result<()> {
        let _lock = WorktreeLock::acquire(path, command::TIMEOUT).await;
        self.git.run(worktree_args(&["remove", "--force", "--force"], path)).await.map(drop)
    }
}

fn worktree_args<'a>(args: &'a [&str], path: &'a Path) -> impl Iterator<Item = &'a OsStr> {
    let words = ["worktree"].iter().chain(args).chain(&["--"]).map(OsStr::new);
    words.chain([path.as_os_str()]).collect::<Vec<_>>().into_iter()
}

/// Deletes those of the `lookalikes` that differ between the commits, since git would refuse to
/// replace them. Returns their paths.
async fn delete_outdated(
    inside: &Git,
    path: &Path,
    mut lookalikes: Vec<String>,
    (from, to): (&str, &str),
) -> Result<Vec<String>> {
    if lookalikes.is_empty() {
        return Ok(lookalikes);
    }
    let outdated = inside.changed_paths(from, to).await?;
    lookalikes.retain(|file| outdated.contains(file));
    for file in &lookalikes {
        // Git then names the file in its refusal.
        if let Err(error) = tokio::fs::remove_file(path.join(file)).await {
            tracing::warn!(%error, "cannot delete an outdated file");
        }
    }
    Ok(lookalikes)
}

/// A clone at `/app` in a container has no room beside it.
fn suggest_another_folder(error: Error) -> Error {
    if !error.message().contains("could not create leading directories") {
        return error;
    }
    let advice = format!(
        "To have worktrees made elsewhere, run `git config {FOLDER_SETTING} FOLDER`. {}",
        error.guidance().unwrap_or_default()
    );
    error.guide(advice.trim_end())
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
