//! What a thread has done to its sandbox's checkout.
//!
//! No read here wakes a sandbox. While it sleeps, Cloudroom repeats its last answer to the very same
//! request, with no mark that it is old, or has none.

use serde::{Deserialize, Serialize};

use super::Code;
use super::names::ThreadId;
use super::transport::Transport;
use crate::core::{Error, Result};
pub use crate::jobs::git::{Diffstat, Work};

/// Patches are always asked for in the same groups of this many files, so that Cloudroom still has
/// the answers once the sandbox sleeps. So many of its largest patches fit in one answer.
pub const PATCHES_PER_REQUEST: usize = 20;

const NAME_BYTES: usize = 256;

pub async fn read(transport: &dyn Transport, thread: &ThreadId) -> Result<Work> {
    let Status { workspace } = transport.git_status(thread).await?;
    let Workspace { checkout, branch, working_tree, merge_base } = workspace;
    let stat = |files: &[StatusFile]| -> Diffstat {
        let lines = |file: &StatusFile| (file.insertions.unwrap_or(0), file.deletions.unwrap_or(0));
        files.iter().map(lines).collect()
    };
    Ok(Work {
        branch: branch.current_branch.map(bounded),
        head: checkout.head_sha.map(bounded),
        diffstat: merge_base.as_ref().map(|base| stat(&base.files)).unwrap_or_default(),
        base: bounded(merge_base.map_or(branch.default_branch, |base| base.merge_base_branch)),
        uncommitted: working_tree.has_uncommitted_changes.then(|| stat(&working_tree.files)),
    })
}

/// A name that is cut ends in an ellipsis, so it cannot pass for another branch.
fn bounded(name: String) -> String {
    match name.len() > NAME_BYTES {
        true => format!("{}…", &name[..name.floor_char_boundary(NAME_BYTES)]),
        false => name,
    }
}

/// The envelope of every answer.
#[derive(Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome<T> {
    Available(T),
    NotApplicable,
    Unavailable { failure: Failure },
}

#[derive(Deserialize)]
pub struct Failure {
    message: String,
}

impl<T> Outcome<T> {
    pub fn available(self) -> Result<T> {
        match self {
            Self::Available(answer) => Ok(answer),
            Self::NotApplicable => Err(no_repository()),
            Self::Unavailable { failure } => {
                let message = format!("Cloudroom cannot read the sandbox: {}", failure.message);
                Err(Error::new(Code::GitUnavailable, message).guide(
                    "If the thread is starting, wait for it. If it sleeps, any thread_tell wakes it.",
                ))
            }
        }
    }
}

pub fn no_repository() -> Error {
    Error::new(Code::GitUnavailable, "The thread does not work in a GitHub repository.")
}

#[derive(Deserialize)]
pub struct Status {
    workspace: Workspace,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Workspace {
    #[serde(default)]
    checkout: Checkout,
    branch: Branches,
    working_tree: WorkingTree,
    merge_base: Option<MergeBase>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Checkout {
    head_sha: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Branches {
    current_branch: Option<String>,
    default_branch: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkingTree {
    has_uncommitted_changes: bool,
    files: Vec<StatusFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MergeBase {
    merge_base_branch: String,
    files: Vec<StatusFile>,
}

/// A binary file has no counts.
#[derive(Deserialize)]
struct StatusFile {
    insertions: Option<u64>,
    deletions: Option<u64>,
}

/// The least that Cloudroom remembers of a checkout.
#[derive(Deserialize)]
pub struct Position {
    pub branch: Option<String>,
    pub head: Option<String>,
}

#[derive(Deserialize)]
pub struct ChangedFiles {
    pub files: Vec<ChangedFile>,
    pub truncated: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    #[serde(rename(deserialize = "previousPath"), skip_serializing_if = "Option::is_none")]
    pub previous_path: Option<String>,
    #[serde(rename(deserialize = "changeKind"))]
    pub change: String,
    pub additions: u64,
    pub deletions: u64,
}

#[derive(Deserialize)]
pub struct Patches {
    pub patches: Vec<Patch>,
}

#[derive(Deserialize)]
pub struct Patch {
    pub path: String,
    pub patch: String,
    pub truncated: bool,
}
