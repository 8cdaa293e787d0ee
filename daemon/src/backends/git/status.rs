//! Whether the person has changed a worktree.
//!
//! Git's own answer is not enough. With filters off, a file that `git lfs pull` filled in looks
//! modified. So does one that was committed with line endings that `.gitattributes` forbids, and
//! one of two whose names differ only in case, on a disk that ignores case.

use std::path::Path;

use super::command::{Git, PATHS_PER_COMMAND};
use super::lfs;
use crate::core::Result;

pub enum Status {
    /// `lookalikes` are the files that git takes for modified, though they hold what was committed.
    Clean {
        lookalikes: Vec<String>,
    },
    Changed,
}

struct Modified<'a> {
    path: &'a str,
    blob: &'a str,
}

/// `inside` is git for the worktree at `path`.
pub async fn read(inside: &Git, path: &Path) -> Result<Status> {
    let options = ["--porcelain=v2", "-z", "--untracked-files=normal", "--ignore-submodules=all"];
    let listing = inside.text(["status"].into_iter().chain(options)).await?;
    let records = listing.split_terminator('\0').filter(|record| !record.starts_with('#'));
    let Some(modified) = records.map(Modified::parse).collect::<Option<Vec<_>>>() else {
        return Ok(Status::Changed);
    };
    if modified.is_empty() {
        return Ok(Status::Clean { lookalikes: Vec::new() });
    }

    let (pointers, mut others) = (lfs::pointers(inside).await?, Vec::new());
    for file in &modified {
        match pointers.get(file.path) {
            Some(oid) if lfs::has_content(&path.join(file.path), oid).await => {}
            _ => others.push(file),
        }
    }
    for files in others.chunks(PATHS_PER_COMMAND) {
        let mut args = vec!["hash-object", "--no-filters", "--"];
        args.extend(files.iter().map(|file| file.path));
        for (found, file) in inside.text(args).await?.lines().zip(files) {
            if found != file.blob && !is_case_twin(inside, file.path, found).await? {
                return Ok(Status::Changed);
            }
        }
    }
    Ok(Status::Clean { lookalikes: modified.iter().map(|file| file.path.to_owned()).collect() })
}

/// Whether `blob` is committed under a name that is the same file as `path` on this disk.
async fn is_case_twin(inside: &Git, path: &str, blob: &str) -> Result<bool> {
    if !inside.config.is_on("core.ignorecase") {
        return Ok(false);
    }
    let twins =
        inside.text(["ls-files", "--stage", "--", &format!(":(icase,literal){path}")]).await?;
    Ok(twins.lines().any(|twin| twin.split(' ').nth(1) == Some(blob)))
}

impl<'a> Modified<'a> {
    /// `None` for any change but an unstaged one to the content of a regular file.
    fn parse(record: &'a str) -> Option<Self> {
        let fields: Vec<&str> = record.splitn(9, ' ').collect();
        let ["1", ".M", _, _, index_mode, file_mode, _, blob, path] = fields[..] else {
            return None;
        };
        let is_same_kind = index_mode == file_mode && file_mode.starts_with("100");
        if is_same_kind { Some(Self { path, blob }) } else { None }
    }
}
