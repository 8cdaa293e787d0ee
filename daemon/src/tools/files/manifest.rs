//! What goes with a message: as the journal keeps it, and as a result lists it.

use serde::{Deserialize, Serialize};

use super::input::MAX_FILES;
use crate::backends::cloudroom::attachments::Part;
use crate::backends::cloudroom::names::GithubRepo;
use crate::backends::git::snapshot::Change;
use crate::core::journal::Entry;
use crate::core::view::{self, Span, View};
use crate::jobs::is_zero;
use crate::words;

const NAME_CHARS: usize = 60;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub(super) files: Vec<StagedFile>,
    pub(super) local_changes: Option<StagedChanges>,
}

/// A copy in the outbox, where its name is its digest.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StagedFile {
    pub name: String,
    pub bytes: u64,
    pub media_type: String,
    pub digest: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StagedChanges {
    pub repo: GithubRepo,
    /// The clone's `HEAD`, and the tree of the files on disk.
    pub head: String,
    pub tree: String,
    /// The commits that the sandbox has to get from GitHub.
    pub bases: Vec<String>,
    /// `None` if GitHub has it all.
    pub bundle: Option<StagedFile>,
    pub summary: ChangesSummary,
}

/// The part of a sent request's note that tells what went with it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Attached {
    pub(super) manifest: Manifest,
    /// Cloudroom compares a resend with these.
    pub(super) parts: Vec<Part>,
}

/// The fields of a result that list what went.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sent {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    files: Vec<SentFile>,
    #[serde(default, skip_serializing_if = "is_zero")]
    files_omitted: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    local_changes: Option<ChangesSummary>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SentFile {
    name: String,
    bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ChangesSummary {
    /// The commit that has the files as they were on disk.
    pub snapshot: String,
    pub unpushed_commits: usize,
    pub uncommitted: bool,
    pub files: Vec<ChangedFile>,
    pub files_omitted: usize,
    /// Repositories inside the working tree, which did not go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ChangedFile {
    pub path: String,
    pub change: Change,
}

impl StagedFile {
    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }
}

impl Manifest {
    /// Every file to upload. The bundle comes last.
    pub(super) fn uploads(&self) -> impl Iterator<Item = &StagedFile> {
        let bundle = self.local_changes.as_ref().and_then(|changes| changes.bundle.as_ref());
        self.files.iter().chain(bundle)
    }

    pub(super) fn digests(&self) -> Vec<String> {
        self.uploads().map(|file| file.digest.clone()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.local_changes.is_none()
    }
}

impl Attached {
    pub fn of(entry: &Entry) -> Option<Self> {
        Self::deserialize(entry.note.get("attached")?).ok()
    }

    pub fn parts(attached: Option<&Self>) -> &[Part] {
        attached.map_or(&[], |attached| &attached.parts)
    }

    pub fn sent(attached: Option<&Self>) -> Sent {
        Sent::of(attached.map(|attached| &attached.manifest))
    }
}

impl Sent {
    /// Of the local changes of several repositories, it lists those of the first.
    pub(super) fn of<'a>(manifests: impl IntoIterator<Item = &'a Manifest>) -> Self {
        let mut sent = Self::default();
        for Manifest { files, local_changes } in manifests {
            let room = MAX_FILES - sent.files.len();
            sent.files.extend(files.iter().take(room).map(|file| SentFile {
                name: view::inert::excerpt(&file.name, NAME_CHARS).into(),
                bytes: file.bytes,
            }));
            sent.files_omitted += files.len().saturating_sub(room);
            if sent.local_changes.is_none() {
                sent.local_changes = local_changes.as_ref().map(|it| it.summary.clone());
            }
        }
        sent
    }

    /// Adds its rows to those of a result.
    pub fn describe(&self, view: View) -> View {
        let row = |view: View, file: &SentFile| {
            view.field("Attached", words![view::name(&file.name), " (", size(file.bytes), ")"])
        };
        let view = self.files.iter().fold(view, row).line_if(view::more(self.files_omitted));
        match &self.local_changes {
            Some(changes) => changes.describe(view),
            None => view,
        }
    }
}

impl ChangesSummary {
    fn describe(&self, view: View) -> View {
        let commits = view::count(self.unpushed_commits, "unpushed commit");
        let what = match (self.unpushed_commits, self.uncommitted) {
            (0, false) => words!["none, as all of it is pushed"],
            (0, true) => words!["uncommitted edits"],
            (_, false) => words![commits],
            (_, true) => words![commits, " and uncommitted edits"],
        };
        let row =
            |file: &ChangedFile| words![<&str>::from(file.change), " ", view::name(&file.path)];
        let left_out = |view: View, path: &String| {
            view.field("Left out", words![view::name(path), ", a repository of its own"])
        };
        let view = view.field("Local changes", what).field("Snapshot", view::name(&self.snapshot));
        self.left_out
            .iter()
            .fold(view, left_out)
            .list(self.files.iter().map(row))
            .line_if(view::more(self.files_omitted))
    }
}

fn size(bytes: u64) -> Span {
    view::count(bytes as usize, "byte")
}
