//! `roomd diff --patch`: a thread's changes in a form that `git apply` takes.
//!
//! Cloudroom's own patches do if all are whole and plain text. Otherwise the work is rebuilt in the
//! caller's clone, as for a checkout, and git makes the patch.

use std::sync::Arc;

use base64::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sandbox::{CommitId, Sandbox};
use super::unpushed::{self, Unpushed};
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::work::{self, ChangedFile, ChangedFiles, Patch, ReadMode};
use crate::backends::cloudroom::{CloudroomSession, Code};
use crate::backends::git::patch;
use crate::core::view::{self, Render, View};
use crate::core::{Call, Caller, Error, Result};
use crate::tools::diff::Selection;

pub const PATCH: &str = "thread_patch";
pub const ABOUT: &str = "Give a thread's changes as a patch for git apply.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    thread_id: ThreadId,
    /// Only these files or folders.
    #[schemars(length(max = 50))]
    paths: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Output {
    /// A patch need not be UTF-8.
    pub patch_base64: String,
    notes: Vec<String>,
}

pub async fn patch(session: Arc<CloudroomSession>, call: Call, input: Input) -> Result<Output> {
    let (thread, transport) = (&input.thread_id, &*session.transport);
    let details = session.inspect_checkout(thread).await?;
    let (selection, mode) = (Selection::new(input.paths), ReadMode::live_if(details.is_awake()));
    let base = work::read(transport, thread).await?.base;
    let changed = transport.changed_files(thread, &base, mode).await?;

    let mut text = String::new();
    let mut is_plain = can_show_renames(&changed);
    if !changed.truncated {
        selection.require_any(&changed.files)?;
    }
    for group in changed.files.chunks(work::PATCHES_PER_REQUEST) {
        if is_plain && !selection.of(group).is_empty() {
            let patches = transport.patches(thread, &base, group, mode).await?;
            for file in selection.of(group) {
                match patches.iter().find(|patch| patch.path == file.path) {
                    Some(patch) if is_whole_and_its_own(patch, file) => text += &patch.patch,
                    _ => is_plain = false,
                }
            }
        }
    }
    let (patch, mut notes) = if is_plain {
        (text.into_bytes(), Vec::new())
    } else {
        let why = "Cloudroom's patches would not apply as they are, so the patch has to be made in a clone.";
        let made = make_in_clone(&session, &call.caller, thread, &changed, &selection).await;
        made.map_err(|error| error.preface(why))?
    };
    if mode != ReadMode::Live {
        notes.push("The sandbox is not awake, so these are remembered values.".to_owned());
    }
    Ok(Output { patch_base64: BASE64_STANDARD.encode(patch), notes })
}

/// If a folder takes the name of a link that was renamed, `git apply` believes that the link is still
/// there, and refuses to write through it. A list that is cut may hide such a case.
fn can_show_renames(changed: &ChangedFiles) -> bool {
    let is_now_a_folder =
        |old: &String| changed.files.iter().any(|file| file.path.starts_with(&format!("{old}/")));
    let mut old_names = changed.files.iter().flat_map(|file| &file.previous_path);
    !changed.truncated && !old_names.any(is_now_a_folder)
}

/// A patch can pair renamed files differently than the list, or hold parts for other files. Joined
/// with the rest, it would then change one file twice and another not at all.
fn is_whole_and_its_own(patch: &Patch, file: &ChangedFile) -> bool {
    let is_its_own = |part: &patch::FilePatch| {
        let has_same_source = part.old_path.as_deref() == file.old_path();
        part.path == file.path && (has_same_source || file.change == "type_changed")
    };
    let is_explained = !patch.patch.is_empty() || file.change == "modified";
    is_explained && !patch.lacks_content() && patch::parse(&patch.patch).iter().all(is_its_own)
}

async fn make_in_clone(
    session: &CloudroomSession,
    caller: &Caller,
    thread: &ThreadId,
    changed: &ChangedFiles,
    selection: &Selection,
) -> Result<(Vec<u8>, Vec<String>)> {
    let start = changed.merge_base_ref.as_deref().and_then(|id| id.parse::<CommitId>().ok());
    let unnamed = || Error::new(Code::GitUnavailable, "Cloudroom names no commit to compare with.");
    let start = start.ok_or_else(unnamed)?;
    let sandbox = Sandbox::read(session, thread).await?;
    let mut repository = sandbox.find_clone(caller).await?;
    repository.git.read_config().await?;
    let fetched = unpushed::fetch(&sandbox, &repository.git).await?;
    let (commit, notes) = match fetched.unpushed {
        Unpushed::Nothing => (sandbox.head.to_string(), Vec::new()),
        Unpushed::Included { notes } => (fetched.commit, notes),
        Unpushed::LeftOut(why) => return Err(why),
    };
    let renames = if can_show_renames(changed) { "--find-renames" } else { "--no-renames" };
    let diff = ["diff-tree", "--patch", "--binary", renames, &*start, &*commit, "--"];
    let mut args = Vec::from(diff.map(str::to_owned));
    args.extend(selection.paths().iter().map(|path| format!(":(top,literal){}", path.display())));
    Ok((repository.git.run(args).await?, notes))
}

impl Render for Output {
    fn view(&self) -> View {
        self.notes.iter().map(|note| view::prose(note)).fold(View::new(), View::line)
    }
}
