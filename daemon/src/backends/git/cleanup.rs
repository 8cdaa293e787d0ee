//! The worktrees and branches that roomd made: what removing them would lose, and removing them.

use std::collections::BTreeMap;
use std::path::Path;

use super::branch_name::{self, LocalBranch};
use super::command::Git;
use super::own_commit;
use super::repository::{Repository, Worktree, exists};
use super::status::{self, Status};
use super::worktree::UNFINISHED;
use crate::core::Result;

/// Ignored files and folders that a build or the system makes again. Any other, such as `.env`, may
/// be the only copy.
const REGENERATED: &str = ".DS_Store .cache .gradle .mypy_cache .next .nuxt .pytest_cache
    .ruff_cache .tox .turbo .venv __pycache__ build coverage dist node_modules target";

/// All that roomd made for one thread in this clone.
#[derive(Default)]
pub struct Made {
    pub worktree: Option<Worktree>,
    pub branches: Vec<LocalBranch>,
}

/// Why it should stay. The text continues "It …".
pub enum Obstacle {
    InUse(String),
    WouldLose(String),
}

/// The clone's branches and worktrees.
pub struct Inventory<'a> {
    repository: &'a Repository,
    trees: Vec<Worktree>,
    pub by_thread: BTreeMap<String, Made>,
}

impl<'a> Inventory<'a> {
    pub async fn take(repository: &'a Repository) -> Result<Self> {
        let (trees, branches) =
            tokio::try_join!(repository.worktrees(), branch_name::local_branches(&repository.git))?;
        let mut by_thread = BTreeMap::<String, Made>::new();
        for branch in branches {
            if let Some(thread) = branch.thread.clone() {
                by_thread.entry(thread).or_default().branches.push(branch);
            }
        }
        // The name of a folder alone does not show that roomd made it.
        for (thread, made) in &mut by_thread {
            made.worktree = trees.iter().find(|tree| tree.thread() == Some(thread)).cloned();
        }
        Ok(Self { repository, trees, by_thread })
    }

    pub async fn obstacle(&self, made: &Made) -> Result<Option<Obstacle>> {
        if let Some(why) = self.use_of(made) {
            return Ok(Some(Obstacle::InUse(why)));
        }
        let mut losses = Vec::new();
        if let Some(tree) = &made.worktree {
            losses.extend(self.loss_in_worktree(tree, made).await?);
        }
        for branch in &made.branches {
            if !self.is_elsewhere(branch).await? && !self.was_squashed(branch).await? {
                losses.push(self.loss_in_branch(branch).await?.to_owned());
                break;
            }
        }
        Ok(if losses.is_empty() { None } else { Some(Obstacle::WouldLose(losses.join(", and "))) })
    }

    pub async fn remove(&self, made: &Made) -> Result<()> {
        if let Some(tree) = &made.worktree {
            self.repository.remove(&tree.path).await?;
        }
        for branch in &made.branches {
            self.repository.git.run(["branch", "-D", "--", &branch.name]).await?;
        }
        Ok(())
    }

    fn use_of(&self, made: &Made) -> Option<String> {
        let own_path = made.worktree.as_ref().map(|tree| &tree.path);
        if let Some(tree) = &made.worktree {
            if self.repository.root.starts_with(&tree.path) {
                return Some("is the current folder".to_owned());
            }
            if tree.lock.as_deref().is_some_and(|reason| reason != UNFINISHED) {
                return Some("is locked".to_owned());
            }
        }
        let mut others = self.trees.iter().filter(|tree| Some(&tree.path) != own_path);
        others.find_map(|tree| {
            let is_nested = own_path.is_some_and(|own| tree.path.starts_with(own));
            let path = tree.path.display();
            match tree {
                _ if is_nested => Some(format!("contains the worktree {path}")),
                _ if made.has_branch_of(tree) => Some(format!("is checked out in {path}")),
                _ => None,
            }
        })
    }

    async fn loss_in_worktree(&self, tree: &Worktree, made: &Made) -> Result<Option<String>> {
        if !made.has_branch_of(tree) {
            return Ok(Some("is no longer on the branch that roomd made".to_owned()));
        }
        if tree.lock.as_deref() == Some(UNFINISHED) || !exists(&tree.path).await {
            return Ok(None);
        }
        let inside = self.repository.git.enter(&tree.path).await?;
        if matches!(status::read(&inside, &tree.path).await?, Status::Changed) {
            return Ok(Some("has uncommitted changes".to_owned()));
        }
        if let Some(path) = unwatched_file(&inside, &tree.path).await? {
            return Ok(Some(format!(
                "has files in which git does not look for changes, such as {path}"
            )));
        }
        let submodules = ["rev-parse", "--path-format=absolute", "--git-path", "modules"];
        if exists(Path::new(&inside.text(submodules).await?)).await {
            return Ok(Some("has submodules, which may hold work of their own".to_owned()));
        }
        let ignored = irreplaceable_file(&inside).await?;
        Ok(ignored.map(|path| format!("has ignored files, such as {path}")))
    }

    async fn loss_in_branch(&self, branch: &LocalBranch) -> Result<&'static str> {
        let (git, thread) = (&self.repository.git, branch.thread.as_deref().unwrap_or_default());
        Ok(match own_commit::parents_if_own(git, thread, &branch.commit).await? {
            Some(_) => "has work that the thread never pushed, and its sandbox may be gone",
            None => "has commits that are on no remote and no branch of yours",
        })
    }

    /// Other threads' branches do not count, since they may be removed too.
    async fn is_elsewhere(&self, branch: &LocalBranch) -> Result<bool> {
        let ours = self.by_thread.values().flat_map(|made| &made.branches);
        let excluded: Vec<_> = ours.map(|ours| format!("--exclude={}", ours.name)).collect();
        let mut args = vec!["rev-list", "-1", &branch.commit, "--not", "--remotes", "--tags"];
        args.extend(excluded.iter().map(String::as_str));
        args.push("--branches");
        Ok(self.repository.git.text(args).await?.is_empty())
    }

    /// Whether the default branch or `HEAD` has every file that the branch changed, as it left it.
    async fn was_squashed(&self, branch: &LocalBranch) -> Result<bool> {
        let git = &self.repository.git;
        let key = format!("branch.{}.remote", branch.name);
        let default =
            git.config.values(&key).last().map(|name| format!("refs/remotes/{name}/HEAD"));
        for target in default.as_deref().into_iter().chain(["HEAD"]) {
            let Some(target) = git.commit(target).await? else { continue };
            let Some(fork) = git.query(["merge-base", &target, &branch.commit]).await? else {
                continue;
            };
            let changed = git.changed_paths(&fork, &branch.commit).await?;
            let differing = git.changed_paths(&target, &branch.commit).await?;
            if !changed.is_empty() && changed.is_disjoint(&differing) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Made {
    fn has_branch_of(&self, tree: &Worktree) -> bool {
        self.branches.iter().any(|branch| tree.branch.as_ref() == Some(&branch.name))
    }
}

async fn irreplaceable_file(inside: &Git) -> Result<Option<String>> {
    let options = ["--ignored=matching", "--untracked-files=normal", "--ignore-submodules=all"];
    let listing = inside.text(["status", "--porcelain", "-z"].into_iter().chain(options)).await?;
    let mut ignored = listing.split('\0').filter_map(|record| record.strip_prefix("!! "));
    Ok(ignored.find(|path| !is_regenerated(path)).map(str::to_owned))
}

/// Only the last name counts: `build/.env` is listed when `build` itself is not ignored.
fn is_regenerated(path: &str) -> bool {
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or(path);
    name.ends_with(".pyc") || REGENERATED.split_whitespace().any(|known| known == name)
}

/// A file that is marked `assume-unchanged` or `skip-worktree`. A sparse checkout marks the files
/// that it leaves out.
async fn unwatched_file(inside: &Git, folder: &Path) -> Result<Option<String>> {
    let listing = inside.text(["ls-files", "-v", "-z"]).await?;
    for (tag, path) in listing.split('\0').filter_map(|record| record.split_once(' ')) {
        if tag != "H" && exists(&folder.join(path)).await {
            return Ok(Some(path.to_owned()));
        }
    }
    Ok(None)
}
