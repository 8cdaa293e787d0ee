//! Recognising Git LFS pointers and their content, without running `git lfs`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::command::Git;
use crate::core::Result;
use crate::core::blocking::blocking_io;

pub const POINTER_START: &[u8] = b"version https://git-lfs.github.com/spec/";

/// The files that are committed as pointers, each with the SHA-256 of its content.
pub async fn pointers(inside: &Git) -> Result<HashMap<String, String>> {
    let plain = ["--no-color", "--no-line-number", "--no-column", "--no-textconv", "-z", "--text"];
    let search = ["-E", "^oid sha256:[0-9a-f]{64}$", "--", ":(attr:filter=lfs)"];
    let args = [&["grep", "--cached"], &plain[..], &search].concat();
    let listing = inside.query(args).await?.unwrap_or_default();
    let found = listing.lines().filter_map(|line| line.split_once("\0oid sha256:"));
    Ok(found.map(|(path, oid)| (path.to_owned(), oid.to_owned())).collect())
}

/// Whether the file is exactly what a pointer with this id stands for.
pub async fn has_content(file: &Path, oid: &str) -> bool {
    let file = file.to_owned();
    read_or_warn(move || sha256(&file)).await.is_some_and(|found| found == oid)
}

/// How many files of the worktree at `path` are still pointers.
pub async fn count_unfilled(inside: &Git, path: &Path) -> Result<usize> {
    let files: Vec<PathBuf> = pointers(inside).await?.keys().map(|file| path.join(file)).collect();
    // A sparse checkout lacks some of the files.
    let count = move || Ok(files.iter().filter(|file| is_pointer(file).unwrap_or(false)).count());
    Ok(read_or_warn(count).await.unwrap_or(0))
}

fn is_pointer(file: &Path) -> io::Result<bool> {
    let mut start = [0; POINTER_START.len()];
    File::open(file)?.read_exact(&mut start)?;
    Ok(start == POINTER_START)
}

fn sha256(file: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut buffer) = (File::open(file)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            count => hash.update(&buffer[..count]),
        }
    }
}

async fn read_or_warn<T: Send + 'static>(
    read: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Option<T> {
    let result = blocking_io(read).await;
    result.inspect_err(|error| tracing::warn!(%error, "cannot read a Git LFS file")).ok()
}
