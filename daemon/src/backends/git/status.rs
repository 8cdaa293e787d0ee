//! Whether the person has changed a worktree.
//!
//! Git's own answer is not enough. With filters off, a file that `git lfs pull` filled in looks
//! modified. So does one that was committed with line endings that `.gitattributes` forbids.

use std::path::Path;

use super::command::Git;
use super::lfs;
use crate::core::Result;

/// How many paths go on one command line.
const PATHS_PER_COMMAND: usize = 200;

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
        if !inside.text(args).await?.lines().eq(files.iter().map(|file| file.blob)) {
            return Ok(Status::Changed);
        }
    }
    Ok(Status::Clean { lookalikes: modified.iter().map(|file| file.path.to_owned()).collect() })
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
