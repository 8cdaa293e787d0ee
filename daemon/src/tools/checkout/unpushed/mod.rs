//! Brings back work that was not pushed, as one local commit on top of what was.
//!
//! Cloudroom lists a sandbox's changed files and gives their patches. From these, roomd rebuilds the
//! sandbox's files as git objects. The commit is then scanned and checked out like a fetched one.

mod layout;
mod reader;
mod rebuild;
mod recipe;

use self::reader::Reader;
use super::CheckoutCode;
use super::report::legible;
use super::sandbox::{CommitId, Fetched, Sandbox};
use crate::backends::cloudroom::Code;
use crate::backends::cloudroom::work::{ChangedFile, ReadMode};
use crate::backends::git::fetch::{self, Tips};
use crate::backends::git::{Git, objects};
use crate::core::{Error, Result};

const UNVERIFIED_PATHS_IN_NOTE: usize = 5;

/// What became of the work that only the sandbox has.
pub enum Unpushed {
    /// There is none.
    Nothing,
    /// The commit is roomd's own, and holds all of it.
    Included { notes: Vec<String> },
    /// The commit is the pushed one. The uncommitted work could not be rebuilt, for this reason.
    LeftOut(Error),
}

/// The files that differ between a commit that the clone has and the sandbox's disk.
struct Changes {
    /// The branch that Cloudroom was asked to compare with.
    branch: String,
    start: CommitId,
    files: Vec<ChangedFile>,
}

/// Like [`Sandbox::fetch`], but the commit also holds what was not pushed.
pub async fn fetch(sandbox: &Sandbox<'_>, git: &Git) -> Result<Fetched> {
    let pushed = sandbox.fetch(git).await;
    let has_unpushed = match &pushed {
        Ok(_) => sandbox.has_uncommitted,
        Err(error) => {
            error.is(CheckoutCode::BranchNotPushed) || error.is(CheckoutCode::BranchBehind)
        }
    };
    if !has_unpushed {
        return pushed;
    }
    match (commit_work(sandbox, git).await, pushed) {
        // Edits can cancel out, as when a file is staged and then changed back.
        (Ok(own), Ok(pushed)) => {
            let adds_nothing = git.changed_paths(&own.commit, &sandbox.head).await?.is_empty();
            Ok(if adds_nothing { pushed } else { own })
        }
        (Ok(own), Err(_)) => Ok(own),
        (Err(why), _) if !why.is(Code::GitUnavailable) => Err(why),
        (Err(why), Ok(pushed)) => Ok(Fetched { unpushed: Unpushed::LeftOut(why), ..pushed }),
        (Err(why), Err(not_pushed)) => {
            Err(not_pushed
                .preface(&format!("The unpushed work cannot be brought back whole. {why}")))
        }
    }
}

async fn commit_work(sandbox: &Sandbox<'_>, git: &Git) -> Result<Fetched> {
    let (thread, transport) = (sandbox.thread, &*sandbox.session.transport);
    let status = transport.git_status(thread).await?;
    let work = status.work();
    let reader = Reader::new(sandbox, &work).await?;

    let remote = sandbox.find_remote(git).await?;
    if let Some(base) = &sandbox.base {
        fetch::branches(git, &remote, &[&**base]).await?;
    }
    let pushed = Tips::of(git, &remote).commit(&sandbox.branch).map(str::to_owned);
    let changes = match changes_since_branch(sandbox, git, &reader).await? {
        Some(changes) => changes,
        None => changes_since(&work.base, git, &reader).await?,
    };
    // Besides pushed commits, the clone has those that were sent along as local changes.
    let mut ancestors: Vec<CommitId> =
        status.commits().iter().filter_map(|id| id.parse().ok()).collect();
    ancestors.push(changes.start.clone());
    let ancestors: Vec<&str> = ancestors.iter().map(|id| &**id).collect();
    let parents = objects::newest_known(git, &ancestors).await?;

    let rebuilt = rebuild::commit(git, &reader, &changes, &parents).await;
    // A sandbox that changes meanwhile explains any failure, and makes a success a mix of two states.
    if reader.mode == ReadMode::Live && reader.files(&changes.branch).await?.files != changes.files
    {
        return Err(refusal("The sandbox changed while it was read. Try again when it is idle."));
    }
    let rebuild::Rebuilt { commit, unverified } = rebuilt?;

    let mut notes = Vec::from_iter(unverified_note(&unverified));
    if let Some(pushed) = pushed
        && !git.contains(&commit, &pushed).await?
    {
        notes.push("The pushed branch has commits that the sandbox and this checkout lack.".into());
    }
    Ok(Fetched { remote, commit, found_on: None, unpushed: Unpushed::Included { notes } })
}

/// Leaves out what is pushed, and so more often fits Cloudroom's limits. A sleeping sandbox has only
/// been compared with its base.
async fn changes_since_branch(
    sandbox: &Sandbox<'_>,
    git: &Git,
    reader: &Reader<'_>,
) -> Result<Option<Changes>> {
    if reader.mode != ReadMode::Live {
        return Ok(None);
    }
    match changes_since(&sandbox.branch, git, reader).await {
        Err(error) if error.is(Code::GitUnavailable) => {
            tracing::debug!("comparing with the base branch, since the thread's own is of no use");
            Ok(None)
        }
        changes => changes.map(Some),
    }
}

/// Cloudroom takes the pushed branch of that name, or else the sandbox's own.
async fn changes_since(branch: &str, git: &Git, reader: &Reader<'_>) -> Result<Changes> {
    let listed = reader.files(branch).await?;
    if listed.truncated {
        let count = listed.files.len();
        return Err(refusal(format!("More files changed than the {count} that Cloudroom lists.")));
    }
    let start = listed.merge_base_ref.and_then(|id| id.parse::<CommitId>().ok());
    let start = start.ok_or_else(|| refusal("Cloudroom names no commit that it builds on."))?;
    if objects::newest_known(git, &[&*start]).await?.is_empty() {
        return Err(refusal(format!("It builds on {start}, which is not in this clone.")));
    }
    Ok(Changes { branch: branch.to_owned(), start, files: listed.files })
}

fn unverified_note(paths: &[String]) -> Option<String> {
    if paths.is_empty() {
        return None;
    }
    let named = paths.iter().take(UNVERIFIED_PATHS_IN_NOTE).map(|path| legible(path));
    let mut named = named.collect::<Vec<_>>().join(", ");
    if paths.len() > UNVERIFIED_PATHS_IN_NOTE {
        named += &format!(" and {} more", paths.len() - UNVERIFIED_PATHS_IN_NOTE);
    }
    Some(format!(
        "Cloudroom gives no blob id or mode for an untracked file over 1 MiB, so these were copied \
         unchecked and are not executable: {named}."
    ))
}

/// Why the work cannot be had whole. Any other error is a failure that may pass.
fn refusal(why: impl std::fmt::Display) -> Error {
    Error::new(Code::GitUnavailable, why)
}

fn refusal_of(path: &str, why: &str) -> Error {
    refusal(format!("\"{}\" {why}.", legible(path)))
}
