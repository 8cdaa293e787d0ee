//! What a thread has done to its sandbox's checkout.
//!
//! No read here wakes a sandbox. While it sleeps, Cloudroom repeats its last answer to the very same
//! request, with no mark that it is old, or has none.

use base64::prelude::*;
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

/// Whether Cloudroom may answer from its memory, as it does for a sandbox that is asleep or whose
/// git fails.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadMode {
    /// The request is made unique, so that the answer comes from the sandbox or not at all.
    Live,
    /// The request is the usual one, so that Cloudroom can also remember the answer for later.
    MayBeStale,
}

impl ReadMode {
    pub fn live_if(is_awake: bool) -> Self {
        if is_awake { Self::Live } else { Self::MayBeStale }
    }
}

pub async fn read(transport: &dyn Transport, thread: &ThreadId) -> Result<Work> {
    Ok(transport.git_status(thread).await?.work())
}

impl Status {
    pub fn work(&self) -> Work {
        let Workspace { checkout, branch, working_tree, merge_base } = &self.workspace;
        let committed = match merge_base {
            Some(base) if base.base_ref.is_some() => base.changes.diffstat(),
            // The base was not found, or shares no history with the head.
            _ => Diffstat { partial: true, ..Diffstat::default() },
        };
        let base =
            merge_base.as_ref().map_or(&branch.default_branch, |base| &base.merge_base_branch);
        Work {
            branch: branch.current_branch.clone().map(bounded),
            head: checkout.head_sha.clone().map(bounded),
            diffstat: committed,
            base: bounded(base.clone()),
            uncommitted: working_tree
                .has_uncommitted_changes
                .then(|| working_tree.changes.diffstat()),
        }
    }

    /// The default branch, if the sandbox lacks the thread's base branch. Cloudroom then starts the
    /// thread from the default branch, but compares it with nothing.
    pub fn base_to_fall_back_on(&self) -> Option<&str> {
        let Workspace { branch, merge_base, .. } = &self.workspace;
        (merge_base.is_none() && !branch.default_branch.is_empty())
            .then_some(branch.default_branch.as_str())
    }

    /// The ids of the sandbox's commits, from its head back to where it left the base. They are not
    /// checked, and one may come twice.
    pub fn commits(&self) -> Vec<&str> {
        let mut ids = Vec::from_iter(self.workspace.checkout.head_sha.as_deref());
        if let Some(base) = &self.workspace.merge_base {
            ids.extend(base.commits.iter().rev().map(|commit| &*commit.sha));
            ids.extend(base.base_ref.as_deref());
        }
        ids
    }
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
            Self::Unavailable { failure } => Err(unreadable_sandbox(&failure.message)),
        }
    }
}

pub fn unreadable_sandbox(why: &str) -> Error {
    Error::new(Code::GitUnavailable, format!("Cloudroom cannot read the sandbox: {why}"))
        .guide("If the thread is starting, wait for it. If it sleeps, any thread_tell wakes it.")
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
    #[serde(flatten)]
    changes: StatusFiles,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MergeBase {
    merge_base_branch: String,
    base_ref: Option<String>,
    /// The oldest comes first.
    #[serde(default)]
    commits: Vec<Commit>,
    #[serde(flatten)]
    changes: StatusFiles,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatusFiles {
    files: Vec<StatusFile>,
    /// False past 50 untracked files, and if the sandbox's partial clone lacks an old file.
    line_stats_complete: Option<bool>,
}

impl StatusFiles {
    fn diffstat(&self) -> Diffstat {
        let lines = |file: &StatusFile| (file.insertions.unwrap_or(0), file.deletions.unwrap_or(0));
        let counted: Diffstat = self.files.iter().map(lines).collect();
        Diffstat { partial: self.line_stats_complete == Some(false), ..counted }
    }
}

#[derive(Deserialize)]
struct Commit {
    sha: String,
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
    /// The checkout's folder in the sandbox.
    pub path: Option<String>,
    pub branch: Option<String>,
    pub head: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangedFiles {
    pub files: Vec<ChangedFile>,
    pub truncated: bool,
    /// The commit that the files are compared with.
    pub merge_base_ref: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    #[serde(alias = "previousPath", skip_serializing_if = "Option::is_none")]
    pub previous_path: Option<String>,
    #[serde(alias = "changeKind")]
    pub change: String,
    pub additions: u64,
    pub deletions: u64,
}

impl ChangedFile {
    pub fn is_deleted(&self) -> bool {
        self.change == "deleted"
    }

    /// Where the content that its patch changes was. A new file has none, nor has one of a new type.
    pub fn old_path(&self) -> Option<&str> {
        match &*self.change {
            "added" | "type_changed" => None,
            _ => Some(self.previous_path.as_deref().unwrap_or(&self.path)),
        }
    }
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

impl Patch {
    /// Cloudroom does not read a large untracked file, and so gives not even a patch's header.
    pub fn is_withheld(&self) -> bool {
        self.truncated && self.patch.is_empty()
    }

    /// Whether it is cut, is of a binary file, or has lost bytes that are not UTF-8.
    pub fn lacks_content(&self) -> bool {
        self.truncated
            || self.patch.contains("\nBinary files ")
            || self.patch.contains(char::REPLACEMENT_CHARACTER)
    }
}

/// One file of the checkout.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileContent {
    content: String,
    content_encoding: Encoding,
    size_bytes: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Utf8,
    Base64,
}

impl FileContent {
    /// `None` if the content is not of the stated encoding and size.
    pub fn into_bytes(self) -> Option<Vec<u8>> {
        let bytes = match self.content_encoding {
            Encoding::Utf8 => self.content.into_bytes(),
            Encoding::Base64 => BASE64_STANDARD.decode(self.content).ok()?,
        };
        Some(bytes).filter(|bytes| bytes.len() == self.size_bytes)
    }
}
