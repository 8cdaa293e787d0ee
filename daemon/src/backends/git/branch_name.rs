//! Naming a thread's local branch, so that it takes or hides nothing of the person's.

use super::command::Git;
use super::repository::Worktree;
use super::worktree::Source;
use super::{GitCode, risky_paths};
use crate::core::{Error, Result};

/// In the configuration of each branch that roomd made. Its value is the thread's id.
pub(super) const OWNER_VARIABLE: &str = "roomd-thread";

/// A ref is a file, and its name has to leave room for `.lock`.
const NAME_BYTES: usize = 240;

pub struct LocalBranch {
    pub name: String,
    pub commit: String,
    pub tree: String,
    /// The thread for which roomd made it.
    pub thread: Option<String>,
}

pub async fn local_branches(git: &Git) -> Result<Vec<LocalBranch>> {
    let format = "--format=%(refname:lstrip=2) %(objectname) %(tree)";
    let listing = git.text(["for-each-ref", format, "refs/heads"]).await?;
    let branch = |line: &str| {
        let [name, commit, tree] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let thread = owner(git, name).map(str::to_owned);
        Some(LocalBranch { name: name.into(), commit: commit.into(), tree: tree.into(), thread })
    };
    Ok(listing.lines().filter_map(branch).collect())
}

pub(super) fn owner<'a>(git: &'a Git, branch: &str) -> Option<&'a str> {
    let mut owners = git.config.named("branch", OWNER_VARIABLE);
    owners.find(|(name, _)| *name == branch).map(|(_, thread)| thread)
}

/// The pushed branch's own name if it is free, else one made from the thread's id. Also says
/// whether the branch has to be created.
pub(super) async fn choose(
    git: &Git,
    source: &Source<'_>,
    others: &[Worktree],
) -> Result<(String, bool)> {
    let tags = git.text(["for-each-ref", "--format=%(refname:lstrip=2)", "refs/tags"]);
    let (branches, tags) = tokio::try_join!(local_branches(git), tags)?;
    let by_thread = format!("roomd/{}", source.thread);
    let by_commit = format!("{by_thread}-{:.12}", source.commit);
    // A branch called `roomd` leaves no room for the names above.
    let without_folder = format!("roomd-{}", source.thread);

    for name in [source.branch, &by_thread, &by_commit, &without_folder] {
        let is_checked_out = others.iter().any(|tree| tree.branch.as_deref() == Some(name));
        let is_tag = tags.lines().any(|tag| tag.eq_ignore_ascii_case(name));
        if is_checked_out || is_tag || would_shadow(git, name) || !is_legible(name) {
            continue;
        }
        // Names that differ in case, or where one is a folder of the other, share a file.
        let Some(found) = branches.iter().find(|other| risky_paths::overlap(name, &other.name))
        else {
            return Ok((name.to_owned(), true));
        };
        let is_ours = found.name == name && found.thread.as_deref() == Some(source.thread);
        if is_ours && git.contains(source.commit, &found.commit).await? {
            return Ok((name.to_owned(), false));
        }
    }
    let message = format!("No branch name is free: {by_commit} is taken too. Nothing was made.");
    Err(Error::new(GitCode::PathTaken, message))
}

/// A local `origin/main` would win over the remote's whenever the person typed that name, and one
/// in hex over a commit id.
fn would_shadow(git: &Git, name: &str) -> bool {
    let remotes = git.config.named("remote", "url").map(|(remote, _)| remote);
    let mut reserved = remotes.chain(["refs", "heads", "tags", "remotes"]);
    reserved.any(|prefix| risky_paths::is_within(name, prefix))
        || name.bytes().all(|byte| byte.is_ascii_hexdigit())
        || name.to_ascii_uppercase().ends_with("_HEAD")
}

/// The name ends up in the person's prompt, where an invisible character would disguise it.
fn is_legible(name: &str) -> bool {
    let is_plain = |character: char| character.is_ascii() || character.is_alphanumeric();
    name.len() <= NAME_BYTES && name.chars().all(is_plain)
}
