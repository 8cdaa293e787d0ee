//! What a thread's worktree lacks, because roomd runs no filter and fetches no submodule.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::command::Git;
use super::lfs;
use super::repository::exists;
use super::risk_scan::RiskScan;
use super::worktree::{Plan, Step};
use crate::core::Result;

const SPARSE: &str = "core.sparsecheckout";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Missing {
    pub what: String,
    /// To be run in the worktree.
    pub command: String,
}

/// `plan` has been applied.
pub async fn find(git: &Git, plan: &Plan, scan: &RiskScan) -> Result<Vec<Missing>> {
    let Plan { path, step, .. } = plan;
    let mut missing = Vec::new();
    let mut add = |what: &str, command: &str| {
        missing.push(Missing { what: what.to_owned(), command: command.to_owned() });
    };
    let mut lacks_submodules =
        !matches!(step, Step::Keep | Step::Create { .. }) && scan.changes_submodules;
    for submodule in &scan.submodules {
        lacks_submodules |= !exists(&path.join(submodule).join(".git")).await;
    }
    if lacks_submodules {
        add("Submodules are empty or out of date", "git submodule update --init --recursive");
    }
    if scan.has_case_clash {
        add("Some names differ only in case, and this disk holds one file for both", "git status");
    }
    // A new worktree is sparse only if the one that it was made from is.
    if scan.has_attributes || git.config.is_on(SPARSE) {
        let inside = git.enter(path).await?;
        if lfs::count_unfilled(&inside, path).await? > 0 {
            add("Git LFS files are only pointers", "git lfs pull");
        }
        // The command would undo the edits that a worktree from an earlier call may have.
        if !matches!(step, Step::Keep) {
            for filter in skipped_filters(&inside).await? {
                let files = format!("':(attr:filter={filter})'");
                add(
                    &format!("Files have not been through your {filter} filter"),
                    &format!("git ls-files -z {files} | xargs -0 rm -- && git restore {files}"),
                );
            }
        }
        if inside.config.is_on(SPARSE) {
            add("It is a sparse checkout, like your clone", "git sparse-checkout disable");
        }
    }
    Ok(missing)
}

/// The person's filters other than LFS, such as git-crypt, that would have rewritten some file.
async fn skipped_filters(inside: &Git) -> Result<BTreeSet<&str>> {
    let config = &inside.config;
    let mut skipped = BTreeSet::new();
    for (name, command) in config.named("filter", "smudge").chain(config.named("filter", "process"))
    {
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if name == "lfs" || command == "cat" || !is_plain {
            continue;
        }
        if !inside.run(["ls-files", "--", &format!(":(attr:filter={name})")]).await?.is_empty() {
            skipped.insert(name);
        }
    }
    Ok(skipped)
}
