//! Whether a thread's work would outlive its sandbox.

use super::sandbox::Sandbox;
use super::unpushed::{self, Unpushed};
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::work::{self, ReadMode};
use crate::backends::git::{Git, Repository, branch_name, objects};
use crate::core::{Caller, Result};

#[derive(Debug, PartialEq)]
pub enum Saved {
    /// The thread works in no repository, so git cannot tell.
    NoRepository,
    /// It has changed nothing since its base branch.
    Unchanged,
    Pushed,
    /// A branch that roomd made in the caller's clone has all of it.
    CheckedOut,
    /// Why it is not saved, or why that cannot be shown.
    No(String),
}

/// Judges the sandbox's latest commit and its uncommitted changes. It may fetch, and changes no
/// branch or worktree. Fails only if the thread itself cannot be read.
pub async fn is_saved(
    session: &CloudroomSession,
    caller: &Caller,
    thread: &ThreadId,
) -> Result<Saved> {
    let (details, home) = session.inspect(thread).await?;
    if home.github_repo.is_none() {
        return Ok(Saved::NoRepository);
    }
    if !details.is_awake() && !was_read_after_last_turn(session, thread).await? {
        let why = "Its sandbox is asleep, and roomd did not see what its last turn left there.";
        return Ok(Saved::No(why.to_owned()));
    }
    let judged = judge(session, caller, thread, ReadMode::live_if(details.is_awake())).await;
    Ok(judged.unwrap_or_else(|error| Saved::No(error.message().to_owned())))
}

/// For a sleeping sandbox, Cloudroom repeats its last answer, however old that is.
async fn was_read_after_last_turn(session: &CloudroomSession, thread: &ThreadId) -> Result<bool> {
    let snapshot = session.open_fresh(thread).await?.tracked.git_snapshot().await;
    Ok(snapshot.is_some_and(|snapshot| snapshot.read_at.is_some()))
}

async fn judge(
    session: &CloudroomSession,
    caller: &Caller,
    thread: &ThreadId,
    mode: ReadMode,
) -> Result<Saved> {
    let work = work::read(&*session.transport, thread).await?;
    let looks_unchanged = work.uncommitted.is_none() && work.diffstat.files == 0;
    // A status counts no commits if the base was not found either, and is an old copy if the git of
    // a sandbox that is awake fails. In both cases this read fails.
    if looks_unchanged || mode == ReadMode::Live {
        let changed = session.transport.changed_files(thread, &work.base, mode).await?;
        if looks_unchanged && changed.files.is_empty() {
            return Ok(Saved::Unchanged);
        }
    }
    let sandbox = Sandbox::read(session, thread).await?;
    let mut repository = Repository::for_repo(caller, &sandbox.repo).await?;
    repository.git.read_config().await?;
    let fetched = unpushed::fetch(&sandbox, &repository.git).await?;
    Ok(match fetched.unpushed {
        Unpushed::Nothing => Saved::Pushed,
        Unpushed::LeftOut(why) => Saved::No(format!("Its sandbox has uncommitted work. {why}")),
        _ if is_on_a_branch(&repository.git, thread, &fetched.commit).await? => Saved::CheckedOut,
        Unpushed::Included { .. } => {
            Saved::No("Its sandbox has work that is neither pushed nor checked out.".to_owned())
        }
    })
}

/// The person may have committed on top of roomd's commit, or have reworded it.
async fn is_on_a_branch(git: &Git, thread: &str, commit: &str) -> Result<bool> {
    for branch in branch_name::local_branches(git).await? {
        if branch.thread.as_deref() == Some(thread)
            && (git.contains(&branch.commit, commit).await?
                || objects::have_same_files(git, &branch.commit, commit).await?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
