//! Checks the paths of a sandbox's changes, before any content is fetched.

use std::collections::BTreeSet;

use super::recipe::Files;
use super::refusal_of;
use crate::backends::cloudroom::work::ChangedFile;
use crate::backends::git::safe_path;
use crate::core::Result;

/// The paths that are gone: those deleted, and the old names of those renamed.
pub fn removed(changes: &[ChangedFile]) -> impl Iterator<Item = &str> {
    changes.iter().filter_map(|file| match &*file.change {
        "deleted" => Some(&*file.path),
        "renamed" => file.previous_path.as_deref(),
        _ => None,
    })
}

/// Fails unless applying `changes` to `start` gives a tree that is safe to write out.
pub fn check(start: &Files, changes: &[ChangedFile]) -> Result<()> {
    let written = || changes.iter().filter(|file| !file.is_deleted()).map(|file| &*file.path);
    written().chain(removed(changes)).try_for_each(check_name)?;

    let mut paths: BTreeSet<&str> = start.keys().copied().collect();
    for path in removed(changes) {
        if !paths.remove(path) {
            return Err(refusal_of(path, "is listed as removed, but was never there"));
        }
    }
    paths.extend(written());
    for path in written() {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        if folders.any(|folder| paths.contains(folder)) {
            return Err(refusal_of(path, "would be written through a link or a file"));
        }
        let as_folder = format!("{path}/");
        let next = paths.range(as_folder.as_str()..).next();
        if next.is_some_and(|next| next.starts_with(&as_folder)) {
            return Err(refusal_of(path, "is listed as a file, but is also a folder"));
        }
    }
    Ok(())
}

fn check_name(path: &str) -> Result<()> {
    if path.ends_with('/') {
        return Err(refusal_of(path, "is a git repository of its own"));
    }
    if path.contains(char::REPLACEMENT_CHARACTER) {
        return Err(refusal_of(
            path,
            "has a name that is not UTF-8, which Cloudroom cannot pass on",
        ));
    }
    safe_path::check(path).map_err(|rule| refusal_of(path, rule))
}
