//! Reads the branch and commit of a thread's sandbox, and checks that the commit was pushed.

use serde::{Deserialize, Serialize};

use super::CheckoutCode;
use super::unpushed::Unpushed;
use crate::backends::cloudroom::names::{Branch, GithubRepo, ThreadId};
use crate::backends::cloudroom::work::{self, Position, Work};
use crate::backends::cloudroom::{CloudroomSession, Code};
use crate::backends::git::fetch::Tips;
use crate::backends::git::{Git, GitCode, Repository, remote};
use crate::checked_text;
use crate::core::input::keep_if;
use crate::core::{Caller, Error, Result};

checked_text!(CommitId, |text| {
    let is_valid =
        matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    keep_if(is_valid, text.to_ascii_lowercase(), "must be a full commit id")
});

pub struct Sandbox<'a> {
    pub session: &'a CloudroomSession,
    pub thread: &'a ThreadId,
    pub repo: GithubRepo,
    pub branch: Branch,
    pub head: CommitId,
    /// The branch that its work is compared with, if Cloudroom says.
    pub base: Option<Branch>,
    pub has_uncommitted: bool,
    pub is_awake: bool,
}

/// A commit that holds all that the sandbox committed.
pub struct Fetched {
    pub remote: String,
    pub commit: String,
    /// The base branch, if the commit is there and not on the thread's own branch.
    pub found_on: Option<Branch>,
    pub unpushed: Unpushed,
}

/// The arguments of the `thread_tell` that gets missing work pushed. Its prompt quotes nothing that
/// the remote agent chose.
#[derive(Serialize, Deserialize)]
pub struct Tell {
    thread_id: ThreadId,
    prompt: String,
}

impl<'a> Sandbox<'a> {
    pub async fn read(session: &'a CloudroomSession, thread: &'a ThreadId) -> Result<Self> {
        let (details, home) = session.inspect(thread).await?;
        let repo = home.github_repo.ok_or_else(work::no_repository)?;
        Self::of_inspected(session, thread, repo, details.is_awake()).await
    }

    /// For a thread that has just been inspected.
    pub async fn of_inspected(
        session: &'a CloudroomSession,
        thread: &'a ThreadId,
        repo: GithubRepo,
        is_awake: bool,
    ) -> Result<Self> {
        let (Position { branch, head, .. }, work) = position(session, thread).await?;
        let has_uncommitted = work.as_ref().is_some_and(|work| work.uncommitted.is_some());
        let base = work.and_then(|work| usable_branch(&work.base));
        let Some(head) = head.and_then(|head| head.parse().ok()) else {
            return Err(Error::new(
                Code::GitUnavailable,
                "Cloudroom names no commit for the thread.",
            ));
        };
        let Some(branch) = branch.as_deref().and_then(usable_branch) else {
            let message = "The sandbox is on no branch, or on one whose name is not safe to use.";
            let prompt = "Commit all your work on a new branch with a short, plain name, and push it \
                with `git push -u origin HEAD`.";
            let tell = Tell { thread_id: thread.clone(), prompt: prompt.to_owned() };
            return Err(tell.into_error(CheckoutCode::BranchUnusable, message));
        };
        Ok(Self { session, thread, repo, branch, head, base, has_uncommitted, is_awake })
    }

    pub async fn find_clone(&self, caller: &Caller) -> Result<Repository> {
        let Self { thread, repo, .. } = self;
        Repository::for_repo(caller, repo).await.map_err(|error| {
            if !error.is(GitCode::WrongRepository) {
                return error;
            }
            error.guide(format!(
                "Run `roomd checkout {thread}` in a clone, such as `gh repo clone {repo}` makes."
            ))
        })
    }

    pub async fn find_remote(&self, git: &Git) -> Result<String> {
        let Self { thread, repo, branch, head, .. } = self;
        if let Some(remote) = remote::find(git, repo).await {
            return Ok(remote);
        }
        remote::find_by_commit(git, branch, head).await.ok_or_else(|| {
            let seen = remote::describe_all(git);
            let message = format!("No remote of this repository is {repo} on GitHub. {seen}");
            let url = format!("https://github.com/{repo}.git");
            Error::new(GitCode::WrongRepository, message).guide(format!(
                "If the repository was renamed, run `git remote set-url REMOTE {url}`. In a fork, \
                 run `git remote add upstream {url}`. Otherwise run `roomd checkout {thread}` in a \
                 clone, such as `gh repo clone {repo}` makes."
            ))
        })
    }

    pub async fn fetch(&self, git: &Git) -> Result<Fetched> {
        let Self { thread, repo, branch, head, .. } = self;
        let remote = self.find_remote(git).await?;
        let pushed = remote::fetch(git, &remote, branch).await?;
        let (code, message) = match pushed {
            Some(commit) if git.contains(&commit, head).await? => {
                return Ok(Fetched { remote, commit, found_on: None, unpushed: Unpushed::Nothing });
            }
            Some(commit) => (
                CheckoutCode::BranchBehind,
                format!("{branch} is at {commit} on GitHub, without the sandbox's {head}."),
            ),
            None => (
                CheckoutCode::BranchNotPushed,
                format!("{repo} has no branch {branch}: it was never pushed, or was deleted."),
            ),
        };
        match self.fetch_from_base(git, remote).await? {
            Some(fetched) => Ok(fetched),
            None => Err(Tell::to_push(thread).into_error(code, &message)),
        }
    }

    /// Cloudroom's RepoSync pushes a thread's commits to the base branch, and not to its own. Only
    /// the sandbox's head is taken: what follows it there is other people's work.
    async fn fetch_from_base(&self, git: &Git, remote: String) -> Result<Option<Fetched>> {
        // The head of a thread that has committed nothing is on the base too, without its work.
        if self.has_uncommitted {
            return Ok(None);
        }
        let base = match &self.base {
            Some(base) => Some(base.clone()),
            None => Tips::of(git, &remote).default_branch().and_then(usable_branch),
        };
        let Some(base) = base.filter(|base| *base != self.branch) else { return Ok(None) };
        let Some(tip) = remote::fetch(git, &remote, &base).await? else { return Ok(None) };
        let Some(commit) = git.commit(&self.head).await? else { return Ok(None) };
        if !git.contains(&tip, &commit).await? {
            return Ok(None);
        }
        Ok(Some(Fetched { remote, commit, found_on: Some(base), unpushed: Unpushed::Nothing }))
    }
}

/// Fetching `HEAD` would overwrite the branch that the remote's own `HEAD` points to. A name that
/// ends in an ellipsis was too long, and has been cut.
fn usable_branch(name: &str) -> Option<Branch> {
    if name.ends_with('…') || name.eq_ignore_ascii_case("HEAD") {
        return None;
    }
    name.parse().ok()
}

/// For a sleeping sandbox, Cloudroom may know the branch and commit but not the changes.
async fn position(
    session: &CloudroomSession,
    thread: &ThreadId,
) -> Result<(Position, Option<Work>)> {
    match work::read(&*session.transport, thread).await {
        Ok(work) => Ok((
            Position { path: None, branch: work.branch.clone(), head: work.head.clone() },
            Some(work),
        )),
        Err(error) if error.is(Code::GitUnavailable) => {
            match session.transport.position(thread).await {
                Ok(Some(position)) => Ok((position, None)),
                Ok(None) => Err(error),
                Err(cause) => {
                    tracing::debug!(code = cause.code(), "cannot read the sandbox's last commit");
                    Err(error)
                }
            }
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

    /// An error that recommends sending this message.
    fn into_error(self, code: CheckoutCode, message: &str) -> Error {
        self.recommend_in(Error::new(code, format!("{message} Nothing was made.")))
    }

    pub fn recommend_in(self, error: Error) -> Error {
        error.guide(self.advice()).with("thread_tell", self)
    }
}
