//! Making a bundle of a clone's local changes in the outbox, and checking all that is in it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::concern::{Bounds, Concern, Reason};
use super::manifest::{ChangedFile, ChangesSummary, StagedChanges, StagedFile};
use super::stage_file::{SNIFFED_BYTES, check_not};
use crate::backends::cloudroom::attachments::FILE_BYTES;
use crate::backends::cloudroom::names::GithubRepo;
use crate::backends::git::snapshot::{ADDED_LINE, Change, Range, Snapshot};
use crate::backends::git::working_tree::WorkingTree;
use crate::backends::git::{Git, GitCode};
use crate::core::blocking::{blocking, disk_failed};
use crate::core::secrets::text::{self, Scanner};
use crate::core::write::digest;
use crate::core::{Caller, Error, Result, view};

const BUNDLE_NAME: &str = "local-changes.bundle";

/// How much of a result the list of changed files may take.
const LIST_BYTES: usize = 3000;
const NESTED_LISTED: usize = 5;

/// A longer line is read in pieces.
const LINE_BYTES: u64 = 64 << 10;

/// The caller's clone of the job's repository.
pub struct LocalClone {
    working: WorkingTree,
    remote: String,
    repo: GithubRepo,
}

impl LocalClone {
    pub async fn find(caller: &Caller, repo: Option<&GithubRepo>) -> Result<Self> {
        let Some(repo) = repo else {
            let rule = "needs a job in a GitHub repository, and this one is in Personal";
            return Err(Error::invalid("local_changes", rule)
                .guide("Start the job with github_repo, or attach single files."));
        };
        let Some((working, remote)) = WorkingTree::of_repo(caller, repo).await? else {
            let folder = caller.workspace();
            let message = format!(
                "{} is in no clone of {repo}, so it has no local changes for this job.",
                folder.display()
            );
            return Err(Error::new(GitCode::WrongRepository, message));
        };
        Ok(Self { working, remote, repo: repo.clone() })
    }

    pub async fn snapshot(&self, scratch: &Path) -> Result<Snapshot> {
        Snapshot::take(&self.working, scratch, FILE_BYTES).await
    }

    /// `earlier` is what the same thread was last sent.
    pub async fn stage(
        self,
        scratch: &Path,
        earlier: Option<&StagedChanges>,
        bounds: &Bounds,
    ) -> Result<(StagedChanges, Vec<Concern>)> {
        let (git, snapshot) = (&self.working.git, self.snapshot(scratch).await?);
        let tip = snapshot.commit(git, second_parent(git, &snapshot, earlier).await?).await?;
        let (range, own_commits) = Range::unpushed(git, tip, &self.remote).await?;

        let (mut bundle, mut changes, mut concerns) = (None, BTreeMap::new(), Vec::new());
        if !range.is_empty() {
            let unfiltered;
            (bundle, changes, unfiltered) = tokio::try_join!(
                async { write_bundle(git, &range, scratch).await.map(Some) },
                range.changes(git),
                snapshot.unfiltered(git)
            )?;
            concerns = scan(git, &range, scratch).await?;
            concerns.extend(unfiltered.iter().map(|path| Concern::new(path, Reason::Unfiltered)));
        }
        let (root, bounds) = (self.working.root.clone(), bounds.clone());
        let (changes, by_path) = blocking(move || {
            let by_path = judge_paths(&changes, &root, &bounds);
            Ok((changes, by_path))
        })
        .await?;
        concerns.extend(by_path);

        let summary = summarise(&snapshot, &range, own_commits, changes);
        let Snapshot { head, tree, .. } = snapshot;
        let bases = range.bases;
        Ok((StagedChanges { repo: self.repo, head, tree, bases, bundle, summary }, concerns))
    }
}

/// If the person has gone on from the last snapshot that the thread got, the new one follows it.
/// Otherwise each line that they edited again would be a conflict in the sandbox.
async fn second_parent<'a>(
    git: &Git,
    snapshot: &Snapshot,
    earlier: Option<&'a StagedChanges>,
) -> Result<Option<&'a str>> {
    let Some(earlier) = earlier else { return Ok(None) };
    let commit = earlier.summary.snapshot.as_str();
    let has_gone_on = git.commit(commit).await?.is_some()
        && git.contains(&snapshot.head, &earlier.head).await?
        && !git.contains(&snapshot.head, commit).await?;
    Ok(has_gone_on.then_some(commit))
}

async fn write_bundle(git: &Git, range: &Range, scratch: &Path) -> Result<StagedFile> {
    // Git may pack the same commits into other bytes next time.
    let digest = digest(format!("{} {}", range.tip, range.bases.join(" ")));
    let path = scratch.join(&digest);
    range.write_bundle(git, &path).await?;
    let bytes = tokio::fs::metadata(path).await.map_err(disk_failed)?.len();
    if bytes > FILE_BYTES {
        let rule = format!("they come to over Cloudroom's limit of {} MiB", FILE_BYTES >> 20);
        return Err(Error::invalid("local_changes", rule)
            .guide("Push the commits first. If they are pushed, run `git fetch`."));
    }
    let media_type = "application/octet-stream".to_owned();
    Ok(StagedFile { name: BUNDLE_NAME.to_owned(), bytes, media_type, digest })
}

fn judge_paths(changes: &BTreeMap<String, Change>, root: &Path, bounds: &Bounds) -> Vec<Concern> {
    let with_content = changes.iter().filter(|(_, change)| **change != Change::Deleted);
    let judge = |path: &String| Some(Concern::new(path, bounds.judge(&root.join(path))?));
    with_content.filter_map(|(path, _)| judge(path)).collect()
}

/// Looks at the lines that each commit adds, since a secret that a later one removes goes too.
async fn scan(git: &Git, range: &Range, scratch: &Path) -> Result<Vec<Concern>> {
    let patches = scratch.join("patches");
    let ((), messages) = tokio::try_join!(range.write_patches(git, &patches), range.messages(git))?;
    let abandoned = CancellationToken::new();
    let _cancel_on_drop = abandoned.clone().drop_guard();
    blocking(move || {
        let file = File::open(patches).map_err(disk_failed)?;
        let mut concerns = scan_patches(BufReader::new(file), &abandoned)?;
        if let Some(found) = text::find(&messages) {
            let reason = Reason::SecretText { rule: found.rule, line: None };
            concerns.push(Concern::new("a commit message", reason));
        }
        Ok(concerns)
    })
    .await
}

fn scan_patches(mut patches: impl BufRead, abandoned: &CancellationToken) -> Result<Vec<Concern>> {
    let (mut scanner, mut concerns) = (Scanner::default(), Vec::new());
    let (mut path, mut piece) = (String::new(), Vec::new());
    let (mut starts_line, mut is_added) = (true, false);
    let (mut added_bytes, mut is_binary) = (0, false);
    loop {
        check_not(abandoned)?;
        piece.clear();
        patches.by_ref().take(LINE_BYTES).read_until(b'\n', &mut piece).map_err(disk_failed)?;
        let next_file = if starts_line { header_path(&piece) } else { None };
        if (piece.is_empty() || next_file.is_some())
            && let Some(found) = scanner.finish()
        {
            concerns.push(Concern::new(&path, Reason::SecretText { rule: found.rule, line: None }));
        }
        if piece.is_empty() {
            return Ok(concerns);
        }

        let mut text = piece.as_slice();
        if starts_line {
            let added = text.strip_prefix(&[ADDED_LINE]);
            is_added = added.is_some();
            text = added.unwrap_or(text);
        }
        if is_added && !is_binary {
            is_binary = added_bytes < SNIFFED_BYTES && text.contains(&0);
            added_bytes += text.len();
            if !is_binary {
                scanner.feed(text);
            }
        }
        starts_line = piece.ends_with(b"\n");
        if let Some(next_file) = next_file {
            (path, added_bytes, is_binary) = (next_file, 0, false);
        }
    }
}

/// Git quotes an unusual name, and puts a tab after one that has a space.
fn header_path(line: &[u8]) -> Option<String> {
    let name = line.strip_prefix(b"+++ b/").or_else(|| line.strip_prefix(b"+++ \"b/"))?;
    Some(String::from_utf8_lossy(name).trim_end_matches(['\n', '\t', '"']).to_owned())
}

fn summarise(
    snapshot: &Snapshot,
    range: &Range,
    unpushed_commits: usize,
    changes: BTreeMap<String, Change>,
) -> ChangesSummary {
    let (total, mut used) = (changes.len(), 0);
    let all = changes.into_iter().map(|(path, change)| ChangedFile { path, change });
    let files = Vec::from_iter(all.take_while(|file| {
        used += view::weight(file);
        used <= LIST_BYTES
    }));
    let nested = snapshot.nested.iter().take(NESTED_LISTED);
    ChangesSummary {
        snapshot: range.tip.clone(),
        unpushed_commits,
        uncommitted: snapshot.has_edits(),
        files_omitted: total - files.len(),
        files,
        left_out: nested.map(|path| path.display().to_string()).collect(),
    }
}
