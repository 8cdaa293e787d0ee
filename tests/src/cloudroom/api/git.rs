//! Reading a sandbox's checkout. While it sleeps, or if git fails, a read gets the last answer to
//! the very same request, with no mark that it is stale.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::call::*;
use crate::cloudroom::model::State;
use crate::cloudroom::model::git_reads::{Answer, Reader, Target};
use crate::cloudroom::model::script::Sandbox;
use crate::cloudroom::model::thread::Thread;
use crate::cloudroom::model::workspace::{GitReads, Workspace};

const PATH: &str = "/workspace/project";
const MAX_PATHS: usize = 50;
const MAX_REMEMBERED_BYTES: usize = 2 << 20;
const ASLEEP: &str = "The cloud sandbox is asleep.";

pub fn workspace(state: &mut State, call: &Call) -> Reply {
    if state.thread(&call.id).is_some_and(|thread| thread.sandbox == Sandbox::Unreachable) {
        return Err(internal_error());
    }
    let describe = |thread: &Thread| {
        let (branch, head) = match (&thread.checkout, &thread.workspace) {
            (Some(checkout), _) => (checkout.branch(), Some(checkout.head())),
            (None, Some(reported)) => (reported.branch.clone(), reported.head.clone()),
            (None, None) => return Err(ASLEEP.to_owned()),
        };
        Ok(json!({"path": PATH, "branch": branch, "head": head}))
    };
    ok(read(state, &call.id, "workspace".to_owned(), describe).unwrap_or_default())
}

pub fn status(state: &mut State, call: &Call) -> Reply {
    let id = environment(state, call)?;
    let asked = call.query("mergeBaseBranch");
    let describe = |thread: &Thread| {
        let base = asked.or(thread.base_branch.as_deref());
        with_git(thread, |git| git.status(base), |reported| clean_status(reported, base))
    };
    outcome(read(state, id, format!("status {asked:?}"), describe))
}

pub fn files(state: &mut State, call: &Call) -> Reply {
    let id = environment(state, call)?;
    let target = target(call.query("target"), call.query("mergeBaseBranch"), call.query("sha"))?;
    let unchanged = |reported: &Workspace| {
        Ok(json!({
            "outcome": "available",
            "files": [],
            "truncated": false,
            "shortstat": "",
            "mergeBaseRef": reported.head,
            "initialPatches": [],
        }))
    };
    let describe = |thread: &Thread| with_git(thread, |git| git.files(&target), unchanged);
    outcome(read(state, id, request("files", call), describe))
}

pub fn patch(state: &mut State, call: &Call) -> Reply {
    let id = environment(state, call)?;
    let body = Value::Object(call.fields()?.0);
    let field = |name: &str| body["target"][name].as_str();
    let target = target(field("type"), field("mergeBaseBranch"), field("sha"))?;
    let paths = required(body["paths"].as_array())?.iter().map(Value::as_str);
    let paths: Vec<&str> = required(paths.collect())?;
    if !(1..=MAX_PATHS).contains(&paths.len()) {
        return Err(invalid(format!("Ask for 1 to {MAX_PATHS} paths")));
    }
    let unchanged = |_: &Workspace| Ok(json!({"outcome": "available", "patches": []}));
    let describe =
        |thread: &Thread| with_git(thread, |git| git.patches(&target, &paths), unchanged);
    outcome(read(state, id, body.to_string(), describe))
}

/// Only the side of a file that is on disk is simulated.
pub fn file(state: &mut State, call: &Call) -> Reply {
    let id = environment(state, call)?;
    if (call.query("target"), call.query("side")) != (Some("uncommitted"), Some("new")) {
        return Err(invalid("Invalid diff target"));
    }
    let path = required(call.query("path"))?.trim_start_matches('/');
    if path.split('/').any(|part| part.is_empty() || part == "..") {
        return Err(invalid("Invalid path"));
    }
    let missing = |_: &Workspace| Err("File not found.".to_owned());
    let describe = |thread: &Thread| with_git(thread, |git| git.file(path), missing);
    let answer = read(state, id, request("file", call), describe);
    ok(answer.map_err(|message| refuse(409, "cloud_git_unavailable", message))?)
}

pub fn pull_request(_: &mut State, _: &Call) -> Reply {
    ok(json!({"outcome": "absent"}))
}

fn target(kind: Option<&str>, base: Option<&str>, commit: Option<&str>) -> Result<Target, Refusal> {
    match (kind, base, commit) {
        (Some("uncommitted"), _, _) => Ok(Target::Uncommitted),
        (Some("all"), Some(base), _) => Ok(Target::All(base.to_owned())),
        (Some("branch_committed"), Some(base), _) => Ok(Target::Committed(base.to_owned())),
        (Some("commit"), _, Some(commit)) => Ok(Target::Commit(commit.to_owned())),
        _ => Err(invalid("Invalid diff target")),
    }
}

/// The id of the thread whose environment the path names.
fn environment<'a>(state: &State, call: &'a Call) -> Result<&'a str, Refusal> {
    let id = call.id.strip_prefix("cloudgit_").filter(|id| state.thread(id).is_some());
    id.ok_or_else(|| refuse(404, "not_found", "Environment not found"))
}

/// What an answer is remembered under: the whole query, even the parameters that mean nothing.
fn request(route: &str, call: &Call) -> String {
    format!("{route} {:?}", call.query.iter().collect::<BTreeMap<_, _>>())
}

/// Describes the checkout if the sandbox answers, and otherwise repeats the last description.
fn read(
    state: &mut State,
    thread_id: &str,
    request: String,
    describe: impl FnOnce(&Thread) -> Answer,
) -> Answer {
    let answer = state.change(thread_id, |agent| {
        let thread = &mut *agent.thread;
        if thread.local || thread.deleted {
            return Err("This thread has no sandbox.".to_owned());
        }
        let remembered = thread.git_answers.remove(&request);
        let is_awake = matches!(thread.sandbox, Sandbox::Ready | Sandbox::Stalled);
        let fresh = match thread.git_reads {
            _ if !is_awake => Err(ASLEEP.to_owned()),
            GitReads::Fail => Err("Git failed.".to_owned()),
            GitReads::Once if remembered.is_some() => Err("It has been read.".to_owned()),
            GitReads::Succeed | GitReads::Once => describe(thread),
        };
        let answer = fresh.or_else(|message| remembered.ok_or(message))?;
        if answer.to_string().len() <= MAX_REMEMBERED_BYTES {
            thread.git_answers.insert(request, answer.clone());
        }
        Ok(answer)
    });
    answer.unwrap_or_else(|| Err("Thread not found".to_owned()))
}

/// Asks git if the sandbox has a real checkout, and otherwise describes the reported one.
fn with_git(
    thread: &Thread,
    real: impl FnOnce(Reader) -> Answer,
    reported: impl FnOnce(&Workspace) -> Answer,
) -> Answer {
    match (&thread.checkout, &thread.workspace) {
        (Some(checkout), _) => real(Reader::new(checkout)),
        (None, Some(workspace)) if workspace.head.is_some() => reported(workspace),
        (None, Some(_)) => Ok(json!({
            "outcome": "not_applicable",
            "reason": "non_git_environment",
            "message": "Not a git repository",
        })),
        (None, None) => Err(ASLEEP.to_owned()),
    }
}

fn outcome(answer: Answer) -> Reply {
    ok(answer.unwrap_or_else(|message| {
        let failure = json!({"code": "unknown", "message": message, "workspacePath": PATH});
        json!({"outcome": "unavailable", "failure": failure})
    }))
}

fn clean_status(workspace: &Workspace, base: Option<&str>) -> Answer {
    let Workspace { branch, head, default_branch } = workspace;
    let checkout = match branch {
        Some(branch) => json!({"kind": "branch", "branchName": branch, "headSha": head}),
        None => json!({"kind": "detached", "headSha": head}),
    };
    Ok(json!({"outcome": "available", "workspace": {
        "workingTree": {"state": "clean", "hasUncommittedChanges": false, "files": []},
        "checkout": checkout,
        "branch": {"currentBranch": branch, "defaultBranch": default_branch},
        "mergeBase": {
            "mergeBaseBranch": base.unwrap_or(default_branch),
            "baseRef": head,
            "aheadCount": 0,
            "hasCommittedUnmergedChanges": false,
            "commits": [],
            "files": [],
        },
    }}))
}
