//! Where a fetched commit left the history that the person trusts: the remote's default branch, and
//! their own `HEAD`. The base that the sandbox reports plays no part, since its agent can choose it.

use super::command::Git;
use super::fetch::{self, Tips};
use crate::core::Result;
use crate::core::clock::Millis;

/// How many older commits a shallow clone is given, in turn, until the base is among them.
const DEEPENINGS: [u32; 3] = [50, 500, 5000];

pub struct Base {
    /// A commit, or the empty tree if there is no shared history.
    pub base: String,
    /// Like `base`, but before anything that the default branch gained after the thread began.
    /// RepoSync may have put the thread's own commits there.
    pub trusted: String,
    /// The files that the person's own commits delete.
    pub deleted_locally: Vec<String>,
}

impl Base {
    pub async fn find(git: &Git, remote: &str, commit: &str, began_at: Millis) -> Result<Self> {
        let (head, tips) = (git.commit("HEAD").await?, Tips::of(git, remote));
        let (head, default) = (head.as_deref(), tips.default_commit());
        let base = async {
            let mut base = fork_point(git, commit, head, default).await?;
            for commits in DEEPENINGS {
                if base.is_some() || !is_shallow(git).await? {
                    break;
                }
                fetch::deepen(git, remote, commits).await?;
                base = fork_point(git, commit, head, default).await?;
            }
            Ok(base)
        };
        let (base, deleted_locally) = tokio::try_join!(base, deleted_locally(git, head, default))?;
        let trusted = match (base.as_deref(), default) {
            (Some(base), Some(default)) if Some(base) != head => {
                let earlier = tip_at(git, default, began_at).await?;
                merge_base(git, base, &[head, earlier.as_deref()]).await?
            }
            _ => base.clone(),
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

/// Where the branch that is now at `tip` was at that time, going by the dates of its commits.
async fn tip_at(git: &Git, tip: &str, time: Millis) -> Result<Option<String>> {
    let no_later = format!("--min-age={}", time / 1000);
    let commit = git.text(["rev-list", "-1", "--first-parent", &no_later, tip, "--"]).await?;
    Ok(Some(commit).filter(|commit| !commit.is_empty()))
}

async fn fork_point(
    git: &Git,
    commit: &str,
    head: Option<&str>,
    default: Option<&str>,
) -> Result<Option<String>> {
    let base = merge_base(git, commit, &[head, default]).await?;
    // The agent or RepoSync has pushed the work to the default branch, which so cannot vouch for it.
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

async fn deleted_locally(
    git: &Git,
    head: Option<&str>,
    default: Option<&str>,
) -> Result<Vec<String>> {
    let Some(head) = head.filter(|head| Some(*head) != default) else { return Ok(Vec::new()) };
    let Some(start) = merge_base(git, head, &[default]).await? else { return Ok(Vec::new()) };
    let listing = git.diff_tree("--name-status", &start, head).await?;
    let fields: Vec<&str> = listing.split_terminator('\0').collect();
    let deletions = fields.chunks_exact(2).filter(|record| record[0] == "D");
    Ok(deletions.map(|record| record[1].to_owned()).collect())
}
