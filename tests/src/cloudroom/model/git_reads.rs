//! What Cloudroom reports of a real checkout: its status, changed files, patches and single files.
//! Git computes them, within Cloudroom's limits.

use std::collections::HashMap;
use std::fs;

use base64::prelude::*;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::checkout::Checkout;

const MAX_FILES: usize = 500;
const MAX_PATCH_BYTES: usize = 512 << 10;
const MAX_REPLY_BYTES: usize = 12 << 20;
const MAX_FILE_BYTES: u64 = 10 << 20;
/// An untracked file past either limit is listed, but never read.
const MAX_UNTRACKED_FILE_BYTES: u64 = 1 << 20;
const MAX_UNTRACKED_BYTES: u64 = 8 << 20;
/// A status counts the lines of only so many untracked files.
const MAX_COUNTED_UNTRACKED: usize = 50;

/// A failure is git's message.
pub type Answer = Result<Value, String>;

/// What a diff compares. The names are of base branches.
pub enum Target {
    Uncommitted,
    Committed(String),
    All(String),
    Commit(String),
}

/// One read of a checkout.
pub struct Reader<'a> {
    checkout: &'a Checkout,
    /// A copy of the index, in which untracked files are marked so that diffs show them.
    index: Option<NamedTempFile>,
}

/// The revisions that `git diff` is given. With only one, the other side is the files on disk.
struct Range {
    revisions: Vec<String>,
    merge_base: Option<String>,
}

struct Change {
    letter: char,
    path: String,
    previous_path: Option<String>,
    /// Added and deleted lines. A binary file has none.
    lines: Option<(u64, u64)>,
}

#[derive(Default)]
struct Untracked {
    read: Vec<String>,
    unread: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(checkout: &'a Checkout) -> Self {
        Self { checkout, index: None }
    }

    pub fn status(mut self, base: Option<&str>) -> Answer {
        let (branch, head) = (self.checkout.branch(), self.checkout.head());
        let default = self.text(&["symbolic-ref", "--short", "refs/remotes/origin/HEAD"])?;
        let default = default.trim_start_matches("origin/");
        let merge_base = self.compare_with(base.unwrap_or(default)).unwrap_or_default();

        let listed = self.records(&["status", "--porcelain", "-z", "--untracked-files=all"])?;
        let (mut dirty, mut untracked, mut is_all_counted) = (Vec::new(), 0, true);
        if !listed.is_empty() {
            let range = self.range(&Target::Uncommitted)?;
            self.mark_untracked(&range, &[])?;
            let lines = self.line_counts(&range)?;
            let mut listed = listed.iter();
            while let Some((code, path)) = listed.next().map(|record| record.split_at(3)) {
                if code.contains('R') {
                    listed.next();
                }
                let mut counts = lines.get(path).copied();
                if code.trim() == "??" {
                    untracked += 1;
                    counts = counts.filter(|_| untracked <= MAX_COUNTED_UNTRACKED);
                    is_all_counted &= counts.is_some();
                }
                dirty.push(status_entry(path, code.trim(), counts.flatten()));
            }
        }
        let state = match (dirty.is_empty(), merge_base["hasCommittedUnmergedChanges"] == true) {
            (true, false) => "clean",
            (true, true) => "committed_unmerged",
            (false, false) => "dirty_uncommitted",
            (false, true) => "dirty_and_committed_unmerged",
        };
        let checkout = match &branch {
            Some(branch) => json!({"kind": "branch", "branchName": branch, "headSha": head}),
            None => json!({"kind": "detached", "headSha": head}),
        };
        Ok(json!({"outcome": "available", "workspace": {
            "workingTree": {
                "state": state,
                "hasUncommittedChanges": !dirty.is_empty(),
                "lineStatsComplete": is_all_counted,
                "files": dirty,
            },
            "checkout": checkout,
            "branch": {"currentBranch": branch, "defaultBranch": default},
            "mergeBase": merge_base,
        }}))
    }

    pub fn files(mut self, target: &Target) -> Answer {
        let range = self.range(target)?;
        let Untracked { read, unread } = self.mark_untracked(&range, &[])?;
        let mut changes = self.changes(&range)?;
        let as_binary = |path: &String| Change {
            letter: 'A',
            path: path.clone(),
            previous_path: None,
            lines: None,
        };
        changes.extend(unread.iter().map(as_binary));
        let truncated = changes.len() > MAX_FILES;
        changes.truncate(MAX_FILES);

        let entry = |change: &Change| {
            let (additions, deletions) = change.lines.unwrap_or_default();
            let is_untracked = read.contains(&change.path) || unread.contains(&change.path);
            json!({
                "path": change.path,
                "previousPath": change.previous_path,
                "changeKind": change_kind(change.letter),
                "additions": additions,
                "deletions": deletions,
                "binary": change.lines.is_none(),
                "origin": if is_untracked { "untracked" } else { "tracked" },
                "loadMode": if change.lines.is_none() { "on_demand" } else { "auto" },
            })
        };
        Ok(json!({
            "outcome": "available",
            "files": changes.iter().map(entry).collect::<Value>(),
            "truncated": truncated,
            "shortstat": shortstat(&changes),
            "mergeBaseRef": range.merge_base,
            "initialPatches": [],
        }))
    }

    /// Only the untracked files among `paths` are marked, so a rename may pair up differently than
    /// in [`Self::files`]. A path that is now a folder brings the patches of the files in it.
    pub fn patches(mut self, target: &Target, paths: &[&str]) -> Answer {
        let range = self.range(target)?;
        let Untracked { unread, .. } = self.mark_untracked(&range, paths)?;
        let changes = self.changes(&range)?;
        let (mut patches, mut room) = (Vec::new(), MAX_REPLY_BYTES);
        for &path in paths {
            let change = changes.iter().find(|change| change.path == path);
            let mut arguments = range.diff(&[]);
            arguments.extend(["--", path]);
            arguments.extend(change.and_then(|change| change.previous_path.as_deref()));
            let whole = self.bytes(&arguments)?;
            let kept = &whole[..whole.len().min(MAX_PATCH_BYTES).min(room)];
            room -= kept.len();
            let truncated = kept.len() < whole.len() || unread.iter().any(|other| other == path);
            let patch = String::from_utf8_lossy(kept);
            patches.push(json!({"path": path, "patch": patch, "truncated": truncated}));
        }
        Ok(json!({"outcome": "available", "patches": patches}))
    }

    /// A regular file on disk, even an ignored one.
    pub fn file(self, path: &str) -> Answer {
        let top = self.checkout.path().canonicalize().expect("the checkout");
        let file = top.join(path);
        let is_inside = file.canonicalize().is_ok_and(|real| real.starts_with(&top));
        let metadata = file.symlink_metadata().ok().filter(|found| found.is_file() && is_inside);
        if metadata.ok_or("File not found.")?.len() > MAX_FILE_BYTES {
            return Err("File is too large to show.".to_owned());
        }
        let bytes = fs::read(file).map_err(|error| error.to_string())?;
        let (content, encoding) = match str::from_utf8(&bytes) {
            Ok(text) if !path.ends_with(".png") => (text.to_owned(), "utf8"),
            _ => (BASE64_STANDARD.encode(&bytes), "base64"),
        };
        let size = bytes.len();
        Ok(
            json!({"path": path, "content": content, "contentEncoding": encoding, "sizeBytes": size}),
        )
    }

    fn compare_with(&self, base: &str) -> Answer {
        let range = self.range(&Target::Committed(base.to_owned()))?;
        let log = ["log", "-z", "--reverse", "--format=%H %s", &range.revisions.join("..")];
        let commit = |record: &String| json!({"sha": record[..40], "subject": record[41..]});
        let commits: Vec<Value> = self.records(&log)?.iter().map(commit).collect();
        let changes = if commits.is_empty() { Vec::new() } else { self.changes(&range)? };
        let entry =
            |change: &Change| status_entry(&change.path, &change.letter.to_string(), change.lines);
        Ok(json!({
            "mergeBaseBranch": base,
            "baseRef": range.merge_base,
            "aheadCount": commits.len(),
            "hasCommittedUnmergedChanges": !commits.is_empty(),
            "commits": commits,
            "files": changes.iter().map(entry).collect::<Value>(),
        }))
    }

    fn range(&self, target: &Target) -> Result<Range, String> {
        let (revisions, merge_base) = match target {
            Target::Uncommitted => (vec!["HEAD".to_owned()], None),
            Target::Commit(id) => (vec![format!("{id}^"), id.clone()], None),
            Target::All(base) => {
                let start = self.merge_base(base)?;
                (vec![start.clone()], Some(start))
            }
            Target::Committed(base) => {
                let start = self.merge_base(base)?;
                (vec![start.clone(), "HEAD".to_owned()], Some(start))
            }
        };
        Ok(Range { revisions, merge_base })
    }

    /// The pushed branch of that name comes before the local one.
    fn merge_base(&self, branch: &str) -> Result<String, String> {
        let with = |prefix| self.text(&["merge-base", &format!("{prefix}/{branch}"), "HEAD"]);
        let found = with("refs/remotes/origin").or_else(|_| with("refs/heads"));
        found.map_err(|_| format!("Branch {branch} was not found."))
    }

    /// Marks the untracked files under `paths`, or all of them, if the range ends on disk.
    fn mark_untracked(&mut self, range: &Range, paths: &[&str]) -> Result<Untracked, String> {
        let mut untracked = Untracked::default();
        if range.revisions.len() > 1 {
            return Ok(untracked);
        }
        let list = [&["ls-files", "--others", "--exclude-standard", "-z", "--"], paths].concat();
        let mut room = MAX_UNTRACKED_BYTES;
        for path in self.records(&list)? {
            let metadata = self.checkout.path().join(&path).symlink_metadata().ok();
            match metadata.filter(|found| !found.is_dir()).map(|found| found.len()) {
                Some(size) if size <= room.min(MAX_UNTRACKED_FILE_BYTES) => {
                    room -= size;
                    untracked.read.push(path);
                }
                _ => untracked.unread.push(path),
            }
        }
        if !untracked.read.is_empty() {
            let (real, copy) = (self.checkout.path().join(".git/index"), NamedTempFile::new());
            let copy = copy.expect("a temporary file");
            fs::copy(&real, &copy).expect("an index");
            // Git trusts the recorded state of a file only if it is older than the index.
            let written = real.metadata().and_then(|found| found.modified()).expect("an index");
            copy.as_file().set_modified(written).expect("a temporary file");
            self.index = Some(copy);
            let mut add = vec!["add", "--intent-to-add", "--"];
            add.extend(untracked.read.iter().map(String::as_str));
            self.bytes(&add)?;
        }
        Ok(untracked)
    }

    fn changes(&self, range: &Range) -> Result<Vec<Change>, String> {
        let counts = self.line_counts(range)?;
        let mut records = self.records(&range.diff(&["--name-status", "-z"]))?.into_iter();
        let mut changes = Vec::new();
        while let Some(letter) = records.next().and_then(|status| status.chars().next()) {
            let previous_path = if letter == 'R' { records.next() } else { None };
            let path = records.next().expect("a path");
            let lines = counts.get(&path).copied().unwrap_or(Some((0, 0)));
            changes.push(Change { letter, path, previous_path, lines });
        }
        Ok(changes)
    }

    fn line_counts(&self, range: &Range) -> Result<HashMap<String, Option<(u64, u64)>>, String> {
        let mut records = self.records(&range.diff(&["--numstat", "-z"]))?.into_iter();
        let mut counts = HashMap::new();
        while let Some(record) = records.next() {
            let fields: Vec<&str> = record.splitn(3, '\t').collect();
            // A rename has its two paths in records of their own.
            let path = if fields[2].is_empty() { records.nth(1) } else { Some(fields[2].into()) };
            let lines = fields[0].parse().ok().zip(fields[1].parse().ok());
            counts.insert(path.expect("a path"), lines);
        }
        Ok(counts)
    }

    fn records(&self, arguments: &[&str]) -> Result<Vec<String>, String> {
        let output = self.bytes(arguments)?;
        Ok(String::from_utf8_lossy(&output).split_terminator('\0').map(str::to_owned).collect())
    }

    fn text(&self, arguments: &[&str]) -> Result<String, String> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments)?).trim_end().to_owned())
    }

    fn bytes(&self, arguments: &[&str]) -> Result<Vec<u8>, String> {
        let mut git = self.checkout.command("git");
        git.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_LITERAL_PATHSPECS", "1");
        git.envs(self.index.as_ref().map(|index| ("GIT_INDEX_FILE", index.path())));
        // So a file that was only touched is listed as modified, with an empty patch.
        git.args(["-c", "diff.autoRefreshIndex=false"]);
        let output = git.args(arguments).output().expect("git");
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into_owned());
        }
        Ok(output.stdout)
    }
}

impl Range {
    fn diff<'a>(&'a self, options: &[&'a str]) -> Vec<&'a str> {
        let mut arguments = [&["diff", "--no-ext-diff", "--no-textconv", "-M"], options].concat();
        arguments.extend(self.revisions.iter().map(String::as_str));
        arguments
    }
}

fn status_entry(path: &str, status: &str, lines: Option<(u64, u64)>) -> Value {
    let (insertions, deletions) = lines.unzip();
    json!({"path": path, "status": status, "insertions": insertions, "deletions": deletions})
}

fn change_kind(letter: char) -> &'static str {
    match letter {
        'A' => "added",
        'D' => "deleted",
        'R' => "renamed",
        'T' => "type_changed",
        _ => "modified",
    }
}

fn shortstat(changes: &[Change]) -> String {
    if changes.is_empty() {
        return String::new();
    }
    let lines = || changes.iter().filter_map(|change| change.lines);
    let additions: u64 = lines().map(|(added, _)| added).sum();
    let deletions: u64 = lines().map(|(_, deleted)| deleted).sum();
    format!("{} files changed, {additions} insertions(+), {deletions} deletions(-)", changes.len())
}
