//! Decides from a file's patch how to get its new content, and what that content has to hash to.

use std::collections::HashMap;

use super::refusal_of;
use crate::backends::cloudroom::work::{ChangedFile, Patch};
use crate::backends::git::patch::{self, FilePatch};
use crate::backends::git::tree::{EXECUTABLE, Entry, FILE, SUBMODULE, SYMLINK};
use crate::core::Result;

const OUT_OF_DATE: &str = "has a patch that does not agree with Cloudroom's list of changes";

/// A commit's files, by path.
pub type Files<'a> = HashMap<&'a str, Entry<'a>>;

pub enum Recipe {
    /// Only its time of modification has changed.
    Unchanged,
    /// The clone has the object.
    Known { mode: String, id: String },
    /// The patch holds the changes to `old_blob`. If they do not give `blob`, the file is fetched.
    Apply { mode: String, blob: String, old_blob: Option<String>, patch: FilePatch },
    /// It is binary, or its patch is cut.
    Fetch { mode: String, blob: String },
    /// It is a large untracked file, of which Cloudroom tells only the name.
    FetchUnverified,
}

/// `start` is what the patch applies to, and `parent` is the newest commit that the clone has.
pub fn choose(
    file: &ChangedFile,
    patch: Option<&Patch>,
    start: &Files,
    parent: &Files,
) -> Result<Recipe> {
    let refuse = |why: &str| refusal_of(&file.path, why);
    let patch = patch.ok_or_else(|| refuse("got no patch from Cloudroom"))?;
    if patch.is_withheld() && file.change == "added" {
        return Ok(Recipe::FetchUnverified);
    }
    let listed_counts = (file.additions, file.deletions);
    // A patch can also have parts for the file's old type, or for files under its old name.
    let is_own_part = |part: &FilePatch| part.path == file.path && !part.is_deletion;
    let Some(part) = patch::parse(&patch.patch).into_iter().find(is_own_part) else {
        let is_untouched = file.change == "modified" && listed_counts == (0, 0);
        return match patch {
            Patch { truncated: true, .. } => Err(refuse("has a patch that Cloudroom cut")),
            _ if is_untouched && start.contains_key(&*file.path) => Ok(Recipe::Unchanged),
            _ => Err(refuse(OUT_OF_DATE)),
        };
    };
    if !patch.truncated && is_counted_alike(file, &part) && part.line_counts() != listed_counts {
        return Err(refuse(OUT_OF_DATE));
    }

    let old =
        part.old_path.as_deref().map(|path| start.get(path).ok_or_else(|| refuse(OUT_OF_DATE)));
    let old = old.transpose()?;
    let mode = part.mode.as_deref().or(old.map(|old| old.mode));
    let mode = mode.ok_or_else(|| refuse(OUT_OF_DATE))?.to_owned();
    let is_only_moved = part.hunks.is_empty() && !part.is_binary && !patch.truncated;
    let known = match &part.blob {
        Some(blob) => parent.get(&*file.path).filter(|entry| entry.id.starts_with(blob.as_str())),
        None if is_only_moved => old,
        None => None,
    };
    if mode == SUBMODULE && (known.is_none() || part.hunks.contains("-dirty\n")) {
        return Err(refuse("is a submodule, whose changes Cloudroom does not give"));
    }
    if ![FILE, EXECUTABLE, SYMLINK, SUBMODULE].contains(&&*mode) {
        return Err(refuse("has a mode that git does not know"));
    }
    if let Some(known) = known {
        return Ok(Recipe::Known { mode, id: known.id.to_owned() });
    }
    let blob = part.blob.clone().ok_or_else(|| refuse("has a patch that names no blob id"))?;
    if part.is_binary || patch.truncated {
        return Ok(Recipe::Fetch { mode, blob });
    }
    Ok(Recipe::Apply { mode, blob, old_blob: old.map(|old| old.id.to_owned()), patch: part })
}

/// The list and a patch can pair renamed files differently, and count a change of type differently.
/// The list has no counts for a file that was not read.
fn is_counted_alike(file: &ChangedFile, part: &FilePatch) -> bool {
    let has_counts = file.additions > 0 || file.deletions > 0;
    has_counts && file.change != "type_changed" && part.old_path.as_deref() == file.old_path()
}
