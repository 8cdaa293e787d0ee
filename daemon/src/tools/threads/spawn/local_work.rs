//! What a caller should know about its own clone when it starts a job, since the job starts from
//! GitHub. Each look is bounded in time. Only a base branch that seems unpushed is asked about over
//! the network.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::{Branch, GithubRepo};
use crate::backends::git::remote;
use crate::backends::git::working_tree::WorkingTree;
use crate::core::view::{self, Render, View};
use crate::core::{Call, Caller, Error, Result};
use crate::tools::files;

pub const ABOUT: &str = "Name the GitHub repository of which this folder is a clone.";

const LOCAL_TIME: Duration = Duration::from_secs(1);
const NETWORK_TIME: Duration = Duration::from_secs(5);

#[derive(Deserialize, JsonSchema)]
pub struct Input {}

/// The GitHub repository of the caller's folder.
#[derive(Serialize)]
pub struct CloneRepository {
    github_repo: Option<GithubRepo>,
}

pub async fn clone_repository(
    _: Arc<CloudroomSession>,
    call: Call,
    _: Input,
) -> Result<CloneRepository> {
    let found = CloneRepository::of(&call.caller).await;
    found.map_err(|error| error.guide("Name the repository with --repo, or use --personal."))
}

impl CloneRepository {
    async fn of(caller: &Caller) -> Result<Self> {
        for tree in WorkingTree::all_of(caller).await? {
            if let Some(repo) = remote::main_repo(&tree.git).await {
                return Ok(Self { github_repo: repo.parse().ok() });
            }
        }
        Ok(Self { github_repo: None })
    }
}

impl Render for CloneRepository {
    fn view(&self) -> View {
        View::new()
            .field("Repository", self.github_repo.as_deref().map_or("none".into(), view::name))
    }
}

/// For the server's instructions.
pub async fn folder_note(caller: &Caller) -> Option<String> {
    let repo = within(LOCAL_TIME, CloneRepository::of(caller)).await?.github_repo?;
    Some(format!("This folder is a clone of {repo}."))
}

/// What the job lacks that the caller may take for granted.
pub async fn warning(
    session: &CloudroomSession,
    caller: &Caller,
    repo: Option<&GithubRepo>,
    base: Option<&Branch>,
) -> Option<String> {
    match repo {
        None => no_code(session, caller).await,
        Some(repo) => {
            let base = base.map(|branch| &**branch);
            within(LOCAL_TIME, left_behind(caller, repo, base)).await.unwrap_or_else(|| {
                Some("The job starts from GitHub. roomd could not tell whether this clone has commits or edits that are not there.".to_owned())
            })
        }
    }
}

/// Cloudroom would start from the default branch instead, and not say so.
pub async fn check_base_branch(caller: &Caller, repo: &GithubRepo, branch: &Branch) -> Result<()> {
    let look = async {
        let Some((tree, remote)) = WorkingTree::of_repo(caller, repo).await? else {
            return Ok(None);
        };
        Ok(tree.looks_unpushed(&remote, branch).await?.then_some((tree, remote)))
    };
    let Some((tree, remote)) = within(LOCAL_TIME, look).await.flatten() else { return Ok(()) };
    // A clone of a single branch keeps no record of the others that it has pushed.
    if within(NETWORK_TIME, tree.remote_has(&remote, branch)).await == Some(true) {
        return Ok(());
    }
    let rule = format!("{branch} exists only in this clone, and the job starts from GitHub");
    let other_way = local_changes_option(caller)
        .map(|option| format!(" Or check it out, and give {option} in place of a base branch."));
    let guidance = format!("Push it first: `git push -u {remote} {branch}`.");
    Err(Error::invalid("base_branch", rule).guide(guidance + &other_way.unwrap_or_default()))
}

async fn no_code(session: &CloudroomSession, caller: &Caller) -> Option<String> {
    let repo = within(LOCAL_TIME, CloneRepository::of(caller)).await?.github_repo?;
    let remedy = match session.allow_repo(&repo) {
        _ if caller.is_person() => "",
        Ok(()) => " To work on that, spawn with it as github_repo.",
        Err(_) => " The person can allow that repository in CLOUDROOM_ALLOWED_GITHUB_REPOS.",
    };
    Some(format!(
        "The thread is in Personal and has no code. This folder is a clone of {repo}.{remedy}"
    ))
}

async fn left_behind(caller: &Caller, repo: &str, base: Option<&str>) -> Result<Option<String>> {
    let Some((tree, remote)) = WorkingTree::of_repo(caller, repo).await? else { return Ok(None) };
    let (commits, edits) =
        tokio::try_join!(tree.count_commits_beyond(&remote, base), tree.count_edits())?;
    let mut lacking = Vec::new();
    for (count, noun) in [(commits, "commit"), (edits, "uncommitted change")] {
        if count > 0 {
            lacking.push(format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
        }
    }
    if lacking.is_empty() {
        return Ok(None);
    }
    let remedy = match local_changes_option(caller) {
        Some(option) => format!("To send local work along, use {option}."),
        None => {
            "If the job needs local work, push it and name its branch as base_branch.".to_owned()
        }
    };
    let (start, lacking) = (base.unwrap_or("the default branch"), lacking.join(" and "));
    Ok(Some(format!(
        "The job starts from {start} on GitHub, without this clone's {lacking}. {remedy}"
    )))
}

fn local_changes_option(caller: &Caller) -> Option<&'static str> {
    if caller.is_person() {
        return Some("--local-changes");
    }
    files::is_on_for(caller).then_some("local_changes")
}

/// A slow or broken clone must not keep a job from starting.
async fn within<T>(limit: Duration, look: impl Future<Output = Result<T>>) -> Option<T> {
    let cause = match timeout(limit, look).await {
        Ok(Ok(found)) => return Some(found),
        Ok(Err(error)) => error.code().to_owned(),
        Err(_) => "timeout".to_owned(),
    };
    tracing::info!(cause, "the caller's clone could not be looked at");
    None
}
