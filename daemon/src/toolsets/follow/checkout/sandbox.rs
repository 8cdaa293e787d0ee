//! Where a thread's sandbox stands, and whether what it has pushed is all of that.

use serde::{Deserialize, Serialize};

use super::git::Git;
use super::{CheckoutCode, remote};
use crate::checked_text;
use crate::core::input::keep_if;
use crate::core::{Error, Result};
use crate::toolsets::cloudroom::names::{Branch, GithubRepo, ThreadId};
use crate::toolsets::cloudroom::work::{self, Position};
use crate::toolsets::cloudroom::{Code, Room};

checked_text!(CommitId, |text| {
    let holds = matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    keep_if(holds, text.to_ascii_lowercase(), "must be a full commit id")
});

pub struct Sandbox<'a> {
    thread: &'a ThreadId,
    pub repo: GithubRepo,
    pub branch: Branch,
    pub head: CommitId,
    pub has_uncommitted: bool,
    pub is_awake: bool,
}

/// The arguments of the `thread_tell` that gets missing work pushed. Its prompt quotes nothing that
/// the remote agent chose.
#[derive(Serialize, Deserialize)]
pub struct Tell {
    thread_id: ThreadId,
    prompt: String,
}

impl<'a> Sandbox<'a> {
    pub async fn read(room: &Room, thread: &'a ThreadId) -> Result<Self> {
        let (shown, home) = room.inspect(thread).await?;
        let repo = home.github_repo.ok_or_else(work::no_repository)?;
        let (Position { branch, head }, has_uncommitted) = position(room, thread).await?;
        let Some(head) = head.and_then(|head| head.parse().ok()) else {
            return Err(Error::new(
                Code::GitUnavailable,
                "Cloudroom names no commit for the thread.",
            ));
        };
        // Fetching `HEAD` would overwrite the branch that the remote's own `HEAD` points to.
        let is_usable = |branch: &Branch| branch.is_ascii() && !branch.eq_ignore_ascii_case("HEAD");
        let Some(branch) = branch.and_then(|branch| branch.parse().ok()).filter(is_usable) else {
            let message = "The sandbox is on no branch, or on one whose name is not safe to use.";
            let prompt = "Commit all your work on a new branch with a plain ASCII name, and push it \
                with `git push -u origin HEAD`.";
            let tell = Tell { thread_id: thread.clone(), prompt: prompt.to_owned() };
            return Err(tell.mends(CheckoutCode::BranchUnusable, message));
        };
        Ok(Self { thread, repo, branch, head, has_uncommitted, is_awake: shown.is_awake() })
    }

    /// Gives the remote's name and the branch's commit, which holds all that the sandbox committed.
    pub async fn fetch(&self, git: &Git) -> Result<(String, String)> {
        let Self { thread, repo, branch, head, .. } = self;
        let Some(remote) = remote::find(git, repo).await else {
            let message = format!("No remote of this repository is {repo} on GitHub.");
            return Err(self.suggest_clone(Error::new(CheckoutCode::WrongRepository, message)));
        };
        let Some(commit) = remote::fetch(git, &remote, branch).await? else {
            let message =
                format!("{repo} has no branch {branch}: it was never pushed, or was deleted.");
            return Err(Tell::to_push(thread).mends(CheckoutCode::BranchNotPushed, &message));
        };
        if !git.contains(&commit, head).await? {
            let message =
                format!("{branch} is at {commit} on GitHub, without the sandbox's {head}.");
            return Err(Tell::to_push(thread).mends(CheckoutCode::BranchBehind, &message));
        }
        Ok((remote, commit))
    }

    pub fn suggest_clone(&self, error: Error) -> Error {
        match error.is(CheckoutCode::WrongRepository) {
            true => error.guide(format!(
                "Run `roomd checkout {}` in a clone, such as `gh repo clone {}` makes.",
                self.thread, self.repo
            )),
            false => error,
        }
    }
}

/// Also says whether work is known to be uncommitted. Of a sleeping sandbox, Cloudroom may remember
/// the position and not the whole status.
async fn position(room: &Room, thread: &ThreadId) -> Result<(Position, bool)> {
    match work::read(&*room.transport, thread).await {
        Ok(work) => {
            Ok((Position { branch: work.branch, head: work.head }, work.uncommitted.is_some()))
        }
        Err(error) if error.is(Code::GitUnavailable) => {
            let position = room.transport.position(thread).await.unwrap_or_default();
            Ok((position.ok_or(error)?, false))
        }
        Err(error) => Err(error),
    }
}

impl Tell {
    pub fn to_push(thread: &ThreadId) -> Self {
        let prompt = "Commit all your work, and push your branch with `git push -u origin HEAD`.";
        Self { thread_id: thread.clone(), prompt: prompt.to_owned() }
    }

    pub fn advice(&self) -> String {
        let Self { thread_id, prompt } = self;
        format!(
            "Send {thread_id} this with thread_tell or roomd tell, wait, and check out again: {prompt}"
        )
    }

    fn mends(self, code: CheckoutCode, message: &str) -> Error {
        Error::new(code, format!("{message} Nothing was made."))
            .guide(self.advice())
            .with("thread_tell", self)
    }
}
