//! Reading a sandbox's checkout. While it sleeps, a read gets the last answer to the very same
//! request, with no mark that it is stale.

use serde_json::{Value, json};

use super::call::*;
use crate::cloudroom::model::State;
use crate::cloudroom::model::ids::hex_digest;
use crate::cloudroom::model::script::Sandbox;
use crate::cloudroom::model::workspace::{ChangedFile, Workspace};

const PATH: &str = "/workspace/project";
const MAX_PATHS: usize = 50;
const MAX_FILES: usize = 500;
const MAX_PATCH_BYTES: usize = 512 << 10;

pub fn workspace(state: &mut State, call: &Call) -> Reply {
    if state.thread(&call.id).is_some_and(|thread| thread.sandbox == Sandbox::Unreachable) {
        return Err(internal_error());
    }
    let describe =
        |found: &Workspace| json!({"path": PATH, "branch": found.branch, "head": found.head});
    ok(read(state, &call.id, "workspace".to_owned(), describe).unwrap_or_default())
}

pub fn status(state: &mut State, call: &Call) -> Reply {
    let base = call.query("mergeBaseBranch");
    read_environment(state, call, format!("status {base:?}"), |found| describe_status(found, base))
}

fn describe_status(workspace: &Workspace, base: Option<&str>) -> Value {
    let (committed, dirty): (Vec<_>, Vec<_>) =
        workspace.files.iter().partition(|file| file.committed);
    let tree_state = match (dirty.is_empty(), workspace.commits.is_empty()) {
        (true, true) => "clean",
        (true, false) => "committed_unmerged",
        (false, true) => "dirty_uncommitted",
        (false, false) => "dirty_and_committed_unmerged",
    };
    let commit = |(sha, subject): &(String, String)| json!({"sha": sha, "subject": subject});
    let merge_base = json!({
        "mergeBaseBranch": base.unwrap_or(&workspace.default_branch),
        "aheadCount": workspace.commits.len(),
        "behindCount": 0,
        "commits": workspace.commits.iter().map(commit).collect::<Value>(),
        "files": status_files(&committed),
    });
    let checkout = match &workspace.branch {
        Some(branch) => json!({"kind": "branch", "branchName": branch, "headSha": workspace.head}),
        None => json!({"kind": "detached", "headSha": workspace.head}),
    };
    json!({"outcome": "available", "workspace": {
        "workingTree": {
            "state": tree_state,
            "hasUncommittedChanges": !dirty.is_empty(),
            "files": status_files(&dirty),
        },
        "checkout": checkout,
        "branch": {"currentBranch": workspace.branch, "defaultBranch": workspace.default_branch},
        "mergeBase": merge_base,
    }})
}

pub fn files(state: &mut State, call: &Call) -> Reply {
    let base = call.query("mergeBaseBranch");
    let in_target = target(call.query("target"), base.is_some(), call.query("sha").is_some())?;
    let request = format!("files {:?} {base:?}", call.query("target"));
    read_environment(state, call, request, |found| describe_files(found, in_target, base))
}

fn describe_files(workspace: &Workspace, in_target: Selector, base: Option<&str>) -> Value {
    let files: Vec<_> = workspace.files.iter().filter(|file| in_target(file)).collect();
    let entry = |file: &&ChangedFile| {
        json!({
            "path": file.path,
            "previousPath": null,
            "changeKind": "modified",
            "additions": file.additions(),
            "deletions": file.deletions(),
            "binary": false,
            "origin": "tracked",
            "loadMode": "auto",
        })
    };
    json!({
        "outcome": "available",
        "files": files.iter().take(MAX_FILES).map(entry).collect::<Value>(),
        "truncated": files.len() > MAX_FILES,
        "shortstat": shortstat(&files),
        "mergeBaseRef": base.map(|branch| hex_digest(branch)[..40].to_owned()),
        "initialPatches": [],
    })
}

pub fn patch(state: &mut State, call: &Call) -> Reply {
    let body = Value::Object(call.fields()?.0);
    let (wanted, paths) = (&body["target"], required(body["paths"].as_array())?);
    let has = |key: &str| wanted[key].is_string();
    let in_target = target(wanted["type"].as_str(), has("mergeBaseBranch"), has("sha"))?;
    if !(1..=MAX_PATHS).contains(&paths.len()) {
        return Err(invalid(format!("Ask for 1 to {MAX_PATHS} paths")));
    }
    let asked =
        |file: &&ChangedFile| in_target(file) && paths.iter().any(|path| *path == file.path);
    let entry = |file: &ChangedFile| {
        let patch = &file.patch[..file.patch.floor_char_boundary(MAX_PATCH_BYTES)];
        json!({"path": file.path, "patch": patch, "truncated": patch.len() < file.patch.len()})
    };
    read_environment(state, call, body.to_string(), |workspace| {
        let patches: Value = workspace.files.iter().filter(asked).map(entry).collect();
        json!({"outcome": "available", "patches": patches})
    })
}

pub fn pull_request(_: &mut State, _: &Call) -> Reply {
    ok(json!({"outcome": "absent"}))
}

/// Which files a diff target covers.
type Selector = fn(&ChangedFile) -> bool;

fn target(kind: Option<&str>, has_base: bool, has_sha: bool) -> Result<Selector, Refusal> {
    match kind {
        Some("uncommitted") => Ok(|file| !file.committed),
        Some("all") if has_base => Ok(|_| true),
        Some("branch_committed") if has_base => Ok(|file| file.committed),
        Some("commit") if has_sha => Ok(|file| file.committed),
        _ => Err(invalid("Invalid diff target")),
    }
}

/// Describes the checkout if the sandbox answers, and otherwise repeats the last description.
fn read(
    state: &mut State,
    thread_id: &str,
    request: String,
    describe: impl FnOnce(&Workspace) -> Value,
) -> Option<Value> {
    state.change(thread_id, |agent| {
        let thread = &mut *agent.thread;
        if thread.local || thread.deleted {
            return None;
        }
        let workspace = thread.workspace.as_ref()?;
        if matches!(thread.sandbox, Sandbox::Ready | Sandbox::Stalled) {
            thread.git_answers.insert(request.clone(), describe(workspace));
        }
        thread.git_answers.get(&request).cloned()
    })?
}

fn read_environment(
    state: &mut State,
    call: &Call,
    request: String,
    describe: impl FnOnce(&Workspace) -> Value,
) -> Reply {
    let thread_id = call.id.strip_prefix("cloudgit_").filter(|id| state.thread(id).is_some());
    let thread_id = thread_id.ok_or_else(|| refuse(404, "not_found", "Environment not found"))?;
    let answer = read(state, thread_id, request, |workspace| match workspace.head {
        Some(_) => describe(workspace),
        None => json!({
            "outcome": "not_applicable",
            "reason": "non_git_environment",
            "message": "Not a git repository",
        }),
    });
    let failure =
        json!({"code": "unknown", "message": "The sandbox is asleep", "workspacePath": PATH});
    ok(answer.unwrap_or_else(|| json!({"outcome": "unavailable", "failure": failure})))
}

fn status_files(files: &[&ChangedFile]) -> Value {
    let entry = |file: &&ChangedFile| {
        let (insertions, deletions) = (file.additions(), file.deletions());
        json!({"path": file.path, "status": "M", "insertions": insertions, "deletions": deletions})
    };
    files.iter().map(entry).collect()
}

fn shortstat(files: &[&ChangedFile]) -> String {
    if files.is_empty() {
        return String::new();
    }
    let additions: usize = files.iter().map(|file| file.additions()).sum();
    let deletions: usize = files.iter().map(|file| file.deletions()).sum();
    format!("{} files changed, {additions} insertions(+), {deletions} deletions(-)", files.len())
}
