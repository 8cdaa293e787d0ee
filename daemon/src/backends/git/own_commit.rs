//! The commit in which roomd puts a thread's unpushed work: making it, and recognising it later.
//!
//! It is made from objects alone, with no working tree, index or ref. Its author and date are fixed,
//! so the same work always gives the same id, which a consent can name.

use tokio::fs::File;
use tokio::io::{AsyncSeekExt, AsyncWriteExt, BufWriter};

use super::command::{Git, trimmed};
use super::objects::line_counts;
use crate::core::Result;
use crate::core::blocking::{disk_failed, on_disk};

const IDENTITY: &str = "roomd <unpushed@roomd.invalid>";
const TRAILER: &str = "Roomd-Unpushed";
/// `git fast-import` needs a ref to commit to. It is reset before it would be written.
const REF: &str = "refs/roomd/unpushed";

/// Collects the commit in a temporary file, so that large files do not add up in memory.
pub struct CommitBuilder(BufWriter<File>);

impl CommitBuilder {
    /// Begins with the files of the commit `start`.
    pub async fn new(git: &Git, thread: &str, start: &str, parents: &[String]) -> Result<Self> {
        let describe = |format: &'static str, commit: &str| {
            git.text(["rev-list", "-1", "--no-commit-header", format, commit].map(str::to_owned))
        };
        let first_parent = parents.first().map_or(start, String::as_str);
        let (tree, time) = tokio::try_join!(
            describe("--format=%T", start),
            describe("--format=%ct", first_parent)
        )?;
        let message = format!("Unpushed work of {thread}\n\n{TRAILER}: {thread}\n");
        let mut header = format!("commit {REF}\nmark :1\ncommitter {IDENTITY} {time} +0000\n");
        header += &format!("data {}\n{message}from {first_parent}\n", message.len());
        header.extend(parents.iter().skip(1).map(|parent| format!("merge {parent}\n")));
        header += &format!("M 040000 {tree} \"\"\n");

        let file = on_disk(tempfile::tempfile).await?;
        let mut builder = Self(BufWriter::new(File::from_std(file)));
        builder.append(header).await?;
        Ok(builder)
    }

    pub async fn delete(&mut self, path: &str) -> Result<()> {
        self.append(format!("D {}\n", quoted(path))).await
    }

    /// Adds an object that the clone has already.
    pub async fn add_object(&mut self, path: &str, mode: &str, id: &str) -> Result<()> {
        self.append(format!("M {mode} {id} {}\n", quoted(path))).await
    }

    pub async fn add_content(&mut self, path: &str, mode: &str, content: &[u8]) -> Result<()> {
        self.append(format!("M {mode} inline {}\ndata {}\n", quoted(path), content.len())).await?;
        self.append(content).await?;
        self.append("\n").await
    }

    /// Stores the commit, and gives its id.
    pub async fn finish(mut self, git: &Git) -> Result<String> {
        self.append(format!("\nget-mark :1\nreset {REF}\n\ndone\n")).await?;
        self.0.flush().await.map_err(disk_failed)?;
        let mut file = self.0.into_inner();
        file.rewind().await.map_err(disk_failed)?;
        let file = file.into_std().await;
        // Otherwise, on macOS, names that differ only in case would be taken for one.
        let import = ["-c", "core.ignoreCase=false", "fast-import", "--quiet", "--done"];
        Ok(trimmed(&git.run_with(import, |git| git.input_file(file)).await?))
    }

    async fn append(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.0.write_all(bytes.as_ref()).await.map_err(disk_failed)
    }
}

/// Whether roomd made `commit` for this thread, and moving from it to `next` drops no other commit.
/// If the person amends or rebases it, git makes them its committer, so it is no longer roomd's.
pub(super) async fn is_replaceable(
    git: &Git,
    thread: &str,
    commit: &str,
    next: &str,
) -> Result<bool> {
    let Some(parents) = parents_if_own(git, thread, commit).await? else { return Ok(false) };
    for parent in parents {
        if !git.contains(next, &parent).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether `next` has undone what roomd's `commit` did to some file, as when Cloudroom has dropped
/// a sandbox's disk. A file that was worked on further stays closer to `commit` than to its parent.
pub(super) async fn loses_work(git: &Git, commit: &str, next: &str) -> Result<bool> {
    let parent = format!("{commit}^");
    let (own, since_own, since_parent) = tokio::try_join!(
        line_counts(git, &parent, commit),
        line_counts(git, commit, next),
        line_counts(git, &parent, next)
    )?;
    let total = |(added, deleted): &(u64, u64)| added + deleted;
    Ok(since_own.iter().filter(|(path, _)| own.contains_key(*path)).any(|(path, lines)| {
        let is_binary = total(lines) == 0;
        is_binary || total(lines) > since_parent.get(path).map_or(0, total)
    }))
}

/// `None` unless roomd made `commit` for this thread.
pub(super) async fn parents_if_own(
    git: &Git,
    thread: &str,
    commit: &str,
) -> Result<Option<Vec<String>>> {
    let object = git.text(["cat-file", "commit", commit]).await?;
    let (header, message) = object.split_once("\n\n").unwrap_or_default();
    let is_own = header.contains(&format!("\ncommitter {IDENTITY} "))
        && message.ends_with(&format!("\n{TRAILER}: {thread}"));
    let parents = header.lines().filter_map(|line| line.strip_prefix("parent "));
    Ok(if is_own { Some(parents.map(str::to_owned).collect()) } else { None })
}

fn quoted(path: &str) -> String {
    format!("\"{}\"", path.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
