//! Whether a thread's work would outlive its sandbox.

use super::sandbox::Sandbox;
use super::unpushed::{self, Unpushed};
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::{GithubRepo, ThreadId};
use crate::backends::cloudroom::work::{self, ReadMode};
use crate::backends::git::{Git, Repository, branch_name};
use crate::core::{Caller, Result};

/// Why the sandbox's latest commit and its uncommitted changes may be nowhere else. `None` if they
/// are on GitHub or in the caller's clone, or if nothing changed.
///
/// It may fetch, and changes no branch or worktree. Fails only if the thread itself cannot be read.
pub async fn why_unsaved(
    session: &CloudroomSession,
    caller: &Caller,
    thread: &ThreadId,
    repo: &GithubRepo,
    is_awake: bool,
) -> Result<Option<String>> {
    if !is_awake && !was_read_after_last_turn(session, thread).await? {
        let why = "Its sandbox is asleep, and roomd did not see what its last turn left there.";
        return Ok(Some(why.to_owned()));
    }
    let judged = judge(session, caller, thread, repo, is_awake).await;
    Ok(judged.unwrap_or_else(|error| Some(error.message().to_owned())))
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
    repo: &GithubRepo,
    is_awake: bool,
) -> Result<Option<String>> {
    let work = work::read(&*session.transport, thread).await?;
    let looks_unchanged = work.uncommitted.is_none() && work.diffstat.files == 0;
    // A status counts no commits if the base was not found either, and is an old copy if the git of
    // a sandbox that is awake fails. In both cases this read fails.
    if looks_unchanged || is_awake {
        let mode = ReadMode::live_if(is_awake);
        let changed = session.transport.changed_files(thread, &work.base, mode).await?;
        if looks_unchanged && changed.files.is_empty() {
            return Ok(None);
        }
    }
    let sandbox = Sandbox::of_inspected(session, thread, repo.clone(), is_awake).await?;
    let mut repository = Repository::for_repo(caller, &sandbox.repo).await?;
    repository.git.read_config().await?;
    let fetched = unpushed::fetch(&sandbox, &repository.git).await?;
    Ok(match fetched.unpushed {
        Unpushed::Nothing => None,
        Unpushed::LeftOut(why) => Some(format!("Some of it is uncommitted. {why}")),
        _ if is_on_a_branch(&repository.git, thread, &fetched.commit).await? => None,
        Unpushed::Included { .. } => Some("It is neither pushed nor checked out.".to_owned()),
    })
}

/// The person may have reworded roomd's commit, or have committed on top of it. A side chat's work
/// is checked out under the name of its source, whose sandbox it shares.
async fn is_on_a_branch(git: &Git, thread: &str, commit: &str) -> Result<bool> {
    let tree = git.text(["rev-parse", &format!("{commit}^{{tree}}")]).await?;
    for branch in branch_name::local_branches(git).await? {
        let is_its_own = branch.thread.as_deref() == Some(thread);
        if branch.tree == tree || (is_its_own && git.contains(&branch.commit, commit).await?) {
            return Ok(true);
        }
    }
    Ok(false)
}
