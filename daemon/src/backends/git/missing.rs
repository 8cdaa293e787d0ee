//! What a thread's worktree lacks, because roomd runs no filter and fetches no submodule.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::command::Git;
use super::lfs;
use super::repository::exists;
use super::risk_scan::RiskScan;
use crate::core::Result;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Missing {
    pub what: String,
    /// To be run in the worktree.
    pub command: String,
}

/// `has_moved` says whether the worktree was just moved from an earlier commit.
pub async fn find(
    git: &Git,
    path: &Path,
    scan: &RiskScan,
    has_moved: bool,
) -> Result<Vec<Missing>> {
    let mut missing = Vec::new();
    let mut add = |what: &str, command: &str| {
        missing.push(Missing { what: what.to_owned(), command: command.to_owned() });
    };
    let mut lacks_submodules = has_moved && scan.changes_submodules;
    for submodule in &scan.submodules {
        lacks_submodules |= !exists(&path.join(submodule).join(".git")).await;
    }
    if lacks_submodules {
        add("Submodules are empty or out of date", "git submodule update --init --recursive");
    }
    // A new worktree is sparse only if the one that it was made from is.
    if scan.has_attributes || is_sparse(git) {
        let inside = git.enter(path).await?;
        if lfs::count_unfilled(&inside, path).await? > 0 {
            add("Git LFS files are only pointers", "git lfs pull");
        }
        if is_sparse(&inside) {
            add("It is a sparse checkout, like your clone", "git sparse-checkout disable");
        }
    }
    Ok(missing)
}

fn is_sparse(git: &Git) -> bool {
    git.config.values("core.sparsecheckout").last() == Some("true")
}
