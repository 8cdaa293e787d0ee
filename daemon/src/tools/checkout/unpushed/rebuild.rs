//! Gets the content of each changed file, verifies it, and makes the commit.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};

use super::reader::Reader;
use super::recipe::{self, Files, Recipe};
use super::{Changes, layout, refusal, refusal_of};
use crate::backends::cloudroom::work::{ChangedFile, PATCHES_PER_REQUEST, Patch, ReadMode};
use crate::backends::git::own_commit::CommitBuilder;
use crate::backends::git::tree::{FILE, Tree};
use crate::backends::git::{Git, lfs, objects};
use crate::core::Result;
use crate::core::blocking::blocking;

/// Each request runs git in the sandbox, so waiting for them one by one would be slow.
const REQUESTS_AT_ONCE: usize = 4;
const MAX_MIB: usize = 256;

/// How scripts and the programs of Linux, macOS and Windows begin.
const PROGRAM_STARTS: [&[u8]; 5] =
    [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ"];

pub struct Rebuilt {
    pub commit: String,
    /// The files whose content and mode could not be checked.
    pub unverified: Vec<String>,
}

enum NewFile {
    Unchanged,
    Known { mode: String, id: String },
    Verified { mode: String, content: Vec<u8> },
    Unverified(Vec<u8>),
}

struct Rebuild<'a> {
    git: &'a Git,
    reader: &'a Reader<'a>,
    start: Files<'a>,
    parent: Files<'a>,
    builder: CommitBuilder,
    bytes: usize,
    unverified: Vec<String>,
}

pub async fn commit(
    git: &Git,
    reader: &Reader<'_>,
    changes: &Changes,
    parents: &[String],
) -> Result<Rebuilt> {
    let parent = parents.first().map_or(&*changes.start, String::as_str);
    let (start, parent, mut builder) = tokio::try_join!(
        Tree::read(git, &changes.start),
        Tree::read(git, parent),
        CommitBuilder::new(git, reader.thread, &changes.start, parents),
    )?;
    let (start, parent) = (by_path(&start), by_path(&parent));
    layout::check(&start, &changes.files)?;
    for path in Vec::from_iter(layout::removed(&changes.files)) {
        builder.delete(path).await?;
    }

    let mut rebuild =
        Rebuild { git, reader, start, parent, builder, bytes: 0, unverified: Vec::new() };
    let groups = changes.files.chunks(PATCHES_PER_REQUEST);
    let requests =
        Vec::from_iter(groups.clone().map(|files| reader.patches(&changes.branch, files)));
    let mut answers = stream::iter(requests).buffered(REQUESTS_AT_ONCE).zip(stream::iter(groups));
    while let Some((patches, files)) = answers.next().await {
        rebuild.add(files, &patches?).await?;
    }
    Ok(Rebuilt { commit: rebuild.builder.finish(git).await?, unverified: rebuild.unverified })
}

fn by_path(tree: &Tree) -> Files<'_> {
    tree.entries().map(|entry| (entry.path, entry)).collect()
}

impl Rebuild<'_> {
    async fn add(&mut self, files: &[ChangedFile], patches: &[Patch]) -> Result<()> {
        let (mut recipes, mut old_ids) = (Vec::new(), Vec::new());
        for file in files {
            if file.is_deleted() {
                continue;
            }
            let patch = patches.iter().find(|patch| patch.path == file.path);
            let recipe = recipe::choose(file, patch, &self.start, &self.parent)?;
            if let Recipe::Apply { old_blob: Some(id), .. } = &recipe {
                old_ids.push(id.clone());
            }
            recipes.push((&*file.path, recipe));
        }
        let old_blobs = objects::read_blobs(self.git, &old_ids).await?;

        let (reader, mut steps) = (self.reader, Vec::new());
        for (path, recipe) in recipes {
            steps.push(follow(reader, path, recipe, &old_blobs));
        }
        let mut new_files = stream::iter(steps).buffered(REQUESTS_AT_ONCE);
        while let Some((path, new_file)) = new_files.try_next().await? {
            match new_file {
                NewFile::Unchanged => {}
                NewFile::Known { mode, id } => self.builder.add_object(path, &mode, &id).await?,
                NewFile::Verified { mode, content } => self.store(path, &mode, &content).await?,
                NewFile::Unverified(content) => {
                    self.unverified.push(path.to_owned());
                    self.store(path, FILE, &content).await?;
                }
            }
        }
        Ok(())
    }

    async fn store(&mut self, path: &str, mode: &str, content: &[u8]) -> Result<()> {
        if content.starts_with(lfs::POINTER_START) {
            return Err(refusal_of(path, "is in Git LFS, which has its content only after a push"));
        }
        self.bytes += content.len();
        if self.bytes > MAX_MIB << 20 {
            return Err(refusal(format!("The changed files come to more than {MAX_MIB} MiB.")));
        }
        self.builder.add_content(path, mode, content).await
    }
}

async fn follow<'a>(
    reader: &Reader<'_>,
    path: &'a str,
    recipe: Recipe,
    old_blobs: &HashMap<String, Vec<u8>>,
) -> Result<(&'a str, NewFile)> {
    let new_file = match recipe {
        Recipe::Unchanged => NewFile::Unchanged,
        Recipe::Known { mode, id } => NewFile::Known { mode, id },
        Recipe::Apply { mode, blob, old_blob, patch } => {
            let old = old_blob.and_then(|id| old_blobs.get(&id).cloned()).unwrap_or_default();
            let id = blob.clone();
            let apply = move || patch.apply(&old).filter(|new| objects::is_blob_id_of(&id, new));
            let content = match blocking(move || Ok(apply())).await? {
                Some(content) => content,
                // A patch has lost any bytes that are not UTF-8.
                None => fetch_verified(reader, path, blob).await?,
            };
            NewFile::Verified { mode, content }
        }
        Recipe::Fetch { mode, blob } => {
            NewFile::Verified { mode, content: fetch_verified(reader, path, blob).await? }
        }
        Recipe::FetchUnverified => NewFile::Unverified(fetch_unverified(reader, path).await?),
    };
    Ok((path, new_file))
}

async fn fetch_verified(reader: &Reader<'_>, path: &str, blob: String) -> Result<Vec<u8>> {
    let content = reader.content(path).await?;
    let verify = move || {
        if objects::is_blob_id_of(&blob, &content) {
            return Some(content);
        }
        // The file is as on disk, and `.gitattributes` may have git store it with other line ends.
        Some(with_unix_line_ends(&content)).filter(|stored| objects::is_blob_id_of(&blob, stored))
    };
    let mismatch = "does not match its blob id: Cloudroom gave an old copy, or it has just changed";
    blocking(move || Ok(verify())).await?.ok_or_else(|| refusal_of(path, mismatch))
}

async fn fetch_unverified(reader: &Reader<'_>, path: &str) -> Result<Vec<u8>> {
    if reader.mode != ReadMode::Live {
        let why = "is too large to be read while the sandbox sleeps. Any message wakes it";
        return Err(refusal_of(path, why));
    }
    let content = reader.content(path).await?;
    if PROGRAM_STARTS.iter().any(|start| content.starts_with(start)) {
        let why = "is an untracked program over 1 MiB, and Cloudroom does not give its mode";
        return Err(refusal_of(path, why));
    }
    Ok(content)
}

fn with_unix_line_ends(content: &[u8]) -> Vec<u8> {
    let mut converted = Vec::with_capacity(content.len());
    for line in content.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\r\n") {
            Some(text) => converted.extend(text.iter().chain(b"\n")),
            None => converted.extend_from_slice(line),
        }
    }
    converted
}
