//! What a fetched commit is compared with.
//!
//! Only history that the person has pulled is trusted. The thread may have pushed to the remote's
//! default branch, and its agent chooses the dates of its commits and the base that it reports.

use super::command::Git;
use super::fetch::{self, Tips};
use crate::core::Result;

/// How many older commits a shallow clone is given, in turn, until the base is among them.
const DEEPENINGS: [u32; 3] = [50, 500, 5000];

/// Each base is a commit, or the empty tree if there is no shared history.
pub struct Base {
    /// Where it left the remote's default branch or the person's `HEAD`.
    pub base: String,
    /// Where it left the person's `HEAD` or their own copy of the default branch.
    pub trusted: String,
    /// The files that the person's `HEAD` has deleted since.
    pub deleted_locally: Vec<String>,
}

impl Base {
    pub async fn find(git: &Git, remote: &str, commit: &str) -> Result<Self> {
        let (head, tips) = (git.commit("HEAD").await?, Tips::of(git, remote));
        let (head, default) = (head.as_deref(), tips.default_commit());
        let mut base = fork_point(git, commit, head, default).await?;
        for commits in DEEPENINGS {
            if base.is_some() || !is_shallow(git).await? {
                break;
            }
            fetch::deepen(git, remote, commits).await?;
            base = fork_point(git, commit, head, default).await?;
        }
        let (trusted, deleted_locally) = if base.as_deref() == head {
            (base.clone(), Vec::new())
        } else {
            tokio::try_join!(
                last_pulled(git, commit, head, tips.default_branch()),
                deleted_locally(git, commit, head)
            )?
        };
        let (base, trusted) = (or_empty_tree(git, base).await?, or_empty_tree(git, trusted).await?);
        Ok(Self { base, trusted, deleted_locally })
    }
}

async fn or_empty_tree(git: &Git, commit: Option<String>) -> Result<String> {
    match commit {
        Some(commit) => Ok(commit),
        None => git.text(["hash-object", "-t", "tree", "--stdin"]).await,
    }
}

/// The newest commit that `commit` shares with `head` or with the local default branch.
async fn last_pulled(
    git: &Git,
    commit: &str,
    head: Option<&str>,
    default_branch: Option<&str>,
) -> Result<Option<String>> {
    let local = match default_branch {
        Some(name) => git.commit(&format!("refs/heads/{name}")).await?,
        None => None,
    };
    merge_base(git, commit, &[head, local.as_deref()]).await
}

async fn fork_point(
    git: &Git,
    commit: &str,
    head: Option<&str>,
    default: Option<&str>,
) -> Result<Option<String>> {
    let base = merge_base(git, commit, &[head, default]).await?;
    // The agent or RepoSync has pushed the work to the default branch, so it would look empty.
    if base.as_deref() == Some(commit) { merge_base(git, commit, &[head]).await } else { Ok(base) }
}

/// The newest commit that `commit` shares with any of the others.
async fn merge_base(git: &Git, commit: &str, others: &[Option<&str>]) -> Result<Option<String>> {
    let others: Vec<&str> = others.iter().flatten().copied().collect();
    if others.is_empty() {
        return Ok(None);
    }
    git.query([&["merge-base", commit], &others[..]].concat()).await
}

async fn is_shallow(git: &Git) -> Result<bool> {
    Ok(git.text(["rev-parse", "--is-shallow-repository"]).await? == "true")
}

async fn deleted_locally(git: &Git, commit: &str, head: Option<&str>) -> Result<Vec<String>> {
    let (Some(head), Some(start)) = (head, merge_base(git, commit, &[head]).await?) else {
        return Ok(Vec::new());
    };
    let listing = git.diff_tree("--name-status", &start, head).await?;
    let fields: Vec<&str> = listing.split_terminator('\0').collect();
    let deletions = fields.chunks_exact(2).filter(|record| record[0] == "D");
    Ok(deletions.map(|record| record[1].to_owned()).collect())
}
