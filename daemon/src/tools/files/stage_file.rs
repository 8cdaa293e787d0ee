//! Copying one file that a caller named into the outbox, and checking it. Everything here blocks.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, open, openat};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio_util::sync::CancellationToken;

use super::concern::{Bounds, Concern, Reason};
use super::input::name_of;
use super::manifest::StagedFile;
use crate::backends::cloudroom::attachments::{FILE_BYTES, IMAGE_BYTES};
use crate::core::blocking::disk_failed;
use crate::core::secrets::text::{Finding, Scanner};
use crate::core::{Code, Error, Result};

const CHUNK_BYTES: usize = 256 << 10;

/// As git does, a file is taken for text if this much of its start has no NUL.
pub const SNIFFED_BYTES: usize = 8000;

const TEXT: &str = "text/plain";

/// A regular file within Cloudroom's limits, opened and not yet read.
pub struct Source {
    given: String,
    file: File,
    media_type: &'static str,
    limit: u64,
    concerns: Vec<Concern>,
}

impl Source {
    /// `path` is `given`, made absolute.
    pub fn open(given: &str, path: &Path, bounds: &Bounds) -> Result<Self> {
        let unreadable = |cause| unreadable(given, cause);
        let real = path.canonicalize().map_err(unreadable)?;
        // Merely opening a device can have an effect.
        require_regular(given, &real.metadata().map_err(unreadable)?)?;
        let file = open_without_links(bounds.own_folder_of(&real), &real).map_err(unreadable)?;
        let found = file.metadata().map_err(unreadable)?;
        require_regular(given, &found)?;

        let mut start = [0; SNIFFED_BYTES];
        let length = file.read_at(&mut start, 0).map_err(unreadable)?;
        let media_type = media_type(&start[..length]);
        let limit = if media_type.starts_with("image/") { IMAGE_BYTES } else { FILE_BYTES };
        if found.len() > limit {
            return Err(too_large(given, limit));
        }

        let concern = match bounds.judge(&real) {
            Some(reason) => Some(Concern::new(&real, reason)),
            None if bounds.is_secret(path) => Some(Concern::new(path, Reason::SecretPath)),
            None if bounds.is_for_agent() && found.nlink() > 1 => {
                Some(Concern::new(&real, Reason::HardLink))
            }
            None => None,
        };
        let concerns = Vec::from_iter(concern);
        Ok(Self { given: given.to_owned(), file, media_type, limit, concerns })
    }

    pub fn digest(mut self, abandoned: &CancellationToken) -> Result<String> {
        Ok(self.read(abandoned, |_| Ok(()))?.0)
    }

    pub fn stage(
        mut self,
        scratch: &Path,
        scanner: &mut Scanner,
        abandoned: &CancellationToken,
    ) -> Result<(StagedFile, Vec<Concern>)> {
        let mut copy = NamedTempFile::new_in(scratch).map_err(disk_failed)?;
        let is_text = self.media_type == TEXT;
        let (digest, bytes) = self.read(abandoned, |chunk| {
            if is_text {
                scanner.feed(chunk);
            }
            copy.write_all(chunk).map_err(disk_failed)
        })?;
        copy.persist(scratch.join(&digest)).map_err(|failure| disk_failed(failure.error))?;

        let name = name_of(&self.given);
        if let Some(Finding { rule, line }) = scanner.finish() {
            self.concerns.push(Concern::new(&name, Reason::SecretText { rule, line: Some(line) }));
        }
        let media_type = self.media_type.to_owned();
        Ok((StagedFile { name, bytes, media_type, digest }, self.concerns))
    }

    /// Gives the SHA-256 and the length of all that it passed to `take`.
    fn read(
        &mut self,
        abandoned: &CancellationToken,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<(String, u64)> {
        let (mut hash, mut bytes, mut buffer) = (Sha256::new(), 0, vec![0; CHUNK_BYTES]);
        loop {
            check_not(abandoned)?;
            let length = self.file.read(&mut buffer).map_err(|why| unreadable(&self.given, why))?;
            if length == 0 {
                return Ok((hex::encode(hash.finalize()), bytes));
            }
            bytes += length as u64;
            // It may be growing.
            if bytes > self.limit {
                return Err(too_large(&self.given, self.limit));
            }
            hash.update(&buffer[..length]);
            take(&buffer[..length])?;
        }
    }
}

/// Lets long work end soon after its call has.
pub fn check_not(abandoned: &CancellationToken) -> Result<()> {
    if abandoned.is_cancelled() {
        return Err(Error::new(Code::Cancelled, "The call ended while its files were read."));
    }
    Ok(())
}

/// A relative path starts in the caller's project folder.
pub fn absolute(given: &str, workspace: &Path, home: &Path) -> PathBuf {
    match given.strip_prefix("~/") {
        Some(rest) => home.join(rest),
        None => workspace.join(given),
    }
}

/// Below its own folder an agent could swap a part of the path for a link after the path was judged.
fn open_without_links(own_folder: Option<&Path>, real: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let start = own_folder.unwrap_or(real);
    let mut opened = open(start, flags, Mode::empty())?;
    for name in real.iter().skip(start.iter().count()) {
        opened = openat(&opened, name, flags, Mode::empty())?;
    }
    Ok(opened.into())
}

/// Only the kinds of image that every model can look at count as images.
fn media_type(start: &[u8]) -> &'static str {
    match start {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ if start.contains(&0) => "application/octet-stream",
        _ => TEXT,
    }
}

fn require_regular(given: &str, found: &std::fs::Metadata) -> Result<()> {
    if found.is_file() {
        return Ok(());
    }
    let error = Error::invalid("files", format!("{} is not a regular file", quoted(given)));
    Err(if found.is_dir() {
        error.guide("Name its files, or attach an archive of it.")
    } else {
        error
    })
}

fn unreadable(given: &str, cause: io::Error) -> Error {
    Error::invalid("files", format!("{} cannot be read: {cause}", quoted(given)))
}

fn too_large(given: &str, limit: u64) -> Error {
    let kind = if limit == IMAGE_BYTES { "an image" } else { "a file" };
    let (given, limit) = (quoted(given), limit >> 20);
    Error::invalid("files", format!("{given} is over Cloudroom's limit of {limit} MiB for {kind}"))
}

fn quoted(given: &str) -> String {
    format!("{:?}", &given[..given.floor_char_boundary(300)])
}
