//! Fetching branches together with the remote's default branch, against which they are judged.
//!
//! The usual case takes one connection. A branch that is missing, or a clone whose remote-tracking
//! refs are out of date, takes a few more.

use std::collections::{BTreeSet, HashMap};

use super::command::{self, Git};
use super::remote;
use crate::core::Result;

/// Without `--refmap=`, the remote's own refspecs could move a local branch as well.
const FETCH: [&str; 6] =
    ["fetch", "--quiet", "--refmap=", "--no-tags", "--no-prune", "--no-write-fetch-head"];

/// What has been fetched from one remote during this call.
#[derive(Clone, Default)]
pub struct Tips {
    default_branch: Option<String>,
    /// Whether the remote named it. Otherwise it is what the clone remembers.
    is_default_confirmed: bool,
    /// `None` for a branch that the remote lacks.
    commits: HashMap<String, Option<String>>,
}

impl Tips {
    pub fn of(git: &Git, remote: &str) -> Self {
        git.fetched.lock().get(remote).cloned().unwrap_or_default()
    }

    pub fn commit(&self, branch: &str) -> Option<&str> {
        self.commits.get(branch)?.as_deref()
    }

    pub fn default_branch(&self) -> Option<&str> {
        self.default_branch.as_deref()
    }

    pub fn default_commit(&self) -> Option<&str> {
        self.commit(self.default_branch()?)
    }

    async fn ask_for_default_branch(&mut self, git: &Git, remote: &str) -> Result<()> {
        let listing = git.text(["ls-remote", "--symref", "--", remote, "HEAD"]).await?;
        let mut targets = listing.lines().filter_map(|line| line.strip_prefix("ref: refs/heads/"));
        let name = targets.find_map(|target| target.strip_suffix("\tHEAD"));
        (self.default_branch, self.is_default_confirmed) = (name.map(str::to_owned), true);
        Ok(())
    }
}

/// Fetches those of the branches that this call has not fetched yet.
pub async fn branches(git: &Git, remote: &str, names: &[&str]) -> Result<Tips> {
    let _turn = git.fetching.lock().await;
    let mut tips = Tips::of(git, remote);
    let mut wanted: BTreeSet<String> = names.iter().map(|name| (*name).to_owned()).collect();
    if tips.commits.is_empty() {
        tips.default_branch = remote::default_branch(git, remote).await?;
        if tips.default_branch.is_none() {
            tips.ask_for_default_branch(git, remote).await?;
        }
        wanted.extend(tips.default_branch.clone());
    }
    wanted.retain(|name| !tips.commits.contains_key(name));
    if wanted.is_empty() {
        return Ok(tips);
    }

    let mut found = match into_tracking_refs(git, remote, &wanted).await? {
        Some(found) => found,
        None => {
            let mut listed = list(git, remote).await?;
            // The clone may remember a default branch that has since been renamed.
            if tips.default_branch().is_some_and(|name| !listed.contains_key(name)) {
                tips.ask_for_default_branch(git, remote).await?;
                wanted.extend(tips.default_branch.clone());
            }
            listed.retain(|name, _| wanted.contains(name));
            fetch_listed(git, remote, listed).await?
        }
    };
    for name in wanted {
        let commit = found.remove(&name);
        tips.commits.insert(name, commit);
    }
    git.fetched.lock().insert(remote.to_owned(), tips.clone());
    Ok(tips)
}

/// Asks the remote for its default branch, and fetches that if the clone remembers another. Returns
/// whether it did.
pub async fn correct_default_branch(git: &Git, remote: &str) -> Result<bool> {
    let mut tips = Tips::of(git, remote);
    if tips.is_default_confirmed {
        return Ok(false);
    }
    let remembered = tips.default_branch.take();
    tips.ask_for_default_branch(git, remote).await?;
    git.fetched.lock().insert(remote.to_owned(), tips.clone());
    match tips.default_branch() {
        Some(name) if Some(name) != remembered.as_deref() => {
            branches(git, remote, &[name]).await.map(|_| true)
        }
        _ => Ok(false),
    }
}

/// The commit of each of the remote's branches. Fetches nothing.
pub async fn list(git: &Git, remote: &str) -> Result<HashMap<String, String>> {
    let listing = git.text(["ls-remote", "--heads", "--", remote]).await?;
    let heads = listing.lines().filter_map(|line| line.split_once("\trefs/heads/"));
    Ok(heads.map(|(commit, name)| (name.to_owned(), commit.to_owned())).collect())
}

/// Adds this many older commits of the default branch to a shallow clone.
pub async fn deepen(git: &Git, remote: &str, commits: u32) -> Result<()> {
    let tips = Tips::of(git, remote);
    let Some(branch) = tips.default_branch() else { return Ok(()) };
    let (depth, branch) = (format!("--deepen={commits}"), format!("refs/heads/{branch}"));
    git.run(FETCH.into_iter().chain([&depth, "--", remote, &branch])).await.map(drop)
}

/// The commit of each branch. `None` if one of them is missing, or its ref cannot be written.
async fn into_tracking_refs(
    git: &Git,
    remote: &str,
    names: &BTreeSet<String>,
) -> Result<Option<HashMap<String, String>>> {
    let tracking = |name: &String| format!("refs/remotes/{remote}/{name}");
    let refspecs: Vec<String> =
        names.iter().map(|name| format!("+refs/heads/{name}:{}", tracking(name))).collect();
    let args = FETCH.into_iter().chain(["--", remote]).chain(refspecs.iter().map(String::as_str));
    let output = git.output(Vec::from_iter(args)).await?;
    if !output.status.success() {
        let reasons = ["couldn't find remote ref", "cannot lock ref", "could not be updated"];
        let is_expected = reasons.iter().any(|reason| output.stderr.contains(reason));
        return if is_expected { Ok(None) } else { Err(command::failure(&output)) };
    }
    let args =
        Vec::from_iter(["rev-parse".to_owned()].into_iter().chain(names.iter().map(tracking)));
    let commits = git.text(args).await?;
    Ok(Some(names.iter().cloned().zip(commits.lines().map(str::to_owned)).collect()))
}

async fn fetch_listed(
    git: &Git,
    remote: &str,
    listed: HashMap<String, String>,
) -> Result<HashMap<String, String>> {
    if listed.is_empty() {
        return Ok(listed);
    }
    if let Some(found) = into_tracking_refs(git, remote, &listed.keys().cloned().collect()).await? {
        return Ok(found);
    }
    // A leftover is in the way: `origin/fix` blocks `origin/fix/login`, as does a lock file from a
    // crash. Removing it is up to the person, and the commits can be had without a ref.
    let args = FETCH.into_iter().chain(["--", remote]).chain(listed.values().map(String::as_str));
    git.run(Vec::from_iter(args)).await?;
    Ok(listed)
}
