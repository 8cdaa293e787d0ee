//! Keeps a diff's text from one page to the next, so that each patch is fetched once, and no text is
//! skipped or repeated if the sandbox changes meanwhile.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hasher};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Selection;
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::work::{
    self, ChangedFile, ChangedFiles, PATCHES_PER_REQUEST, Patch, ReadMode, Work,
};
use crate::core::Result;
use crate::core::clock::{self, Millis};
use crate::core::task::spawn_task;

const KEEP_FOR: Duration = Duration::from_mins(10);
const MAX_KEPT: usize = 16;
const MAX_KEPT_BYTES: usize = 16 << 20;
const CHECKSUMS: usize = 10_000;

/// A position in a diff's text, followed by four digits that are a checksum of all the text before
/// it. So a diff that has to be read anew, as after a restart, is continued only if that is the same.
#[derive(Clone, Copy)]
pub struct Offset(pub usize);

#[derive(Clone, PartialEq)]
pub struct Key {
    pub server: String,
    pub thread: ThreadId,
    pub selection: Selection,
}

/// A diff, as far as it has been fetched.
pub struct PagedDiff {
    key: Key,
    pub work: Work,
    pub listed: ChangedFiles,
    pub stale: bool,
    pub read_at: Option<Millis>,
    pub text: String,
    groups_fetched: usize,
}

/// The diffs that callers are paging through, with when each expires. The oldest comes first.
#[derive(Default)]
pub struct KeptDiffs(Mutex<VecDeque<(Instant, PagedDiff)>>);

impl Offset {
    pub fn after(text: &str) -> Self {
        let mut checksum = DefaultHasher::new();
        checksum.write(text.as_bytes());
        Self(text.len() * CHECKSUMS + checksum.finish() as usize % CHECKSUMS)
    }

    pub fn position(self) -> usize {
        self.0 / CHECKSUMS
    }

    pub fn is_start(self) -> bool {
        self.0 == 0
    }

    pub fn is_in(self, text: &str) -> bool {
        let before = text.get(..self.position());
        self.is_start() || before.is_some_and(|before| Self::after(before).0 == self.0)
    }
}

impl PagedDiff {
    pub async fn begin(session: &CloudroomSession, key: Key, is_awake: bool) -> Result<Self> {
        let (transport, thread) = (&*session.transport, &key.thread);
        let work = work::read(transport, thread).await?;
        let listed = transport.changed_files(thread, &work.base, ReadMode::MayBeStale).await?;
        key.selection.require_any(&listed.files)?;
        let read_at = if is_awake {
            Some(clock::now())
        } else {
            session.last_read_while_awake(thread, &work).await
        };
        let text = String::new();
        Ok(Self { key, work, listed, stale: !is_awake, read_at, text, groups_fetched: 0 })
    }

    /// Compares the selected files and their line counts with what Cloudroom lists now.
    pub async fn has_changed(&self, session: &CloudroomSession) -> Result<bool> {
        let Key { thread, selection, .. } = &self.key;
        let now = session.transport.changed_files(thread, &self.work.base, ReadMode::MayBeStale);
        let now = now.await?;
        Ok(selection.of(&now.files) != self.files())
    }

    pub fn files(&self) -> Vec<&ChangedFile> {
        self.key.selection.of(&self.listed.files)
    }

    /// Fetches patches until the text is longer than `length`, or complete.
    pub async fn fetch_past(&mut self, session: &CloudroomSession, length: usize) -> Result<()> {
        let (Key { thread, selection, .. }, base) = (&self.key, &self.work.base);
        for group in self.listed.files.chunks(PATCHES_PER_REQUEST).skip(self.groups_fetched) {
            if self.text.len() > length {
                break;
            }
            let wanted = selection.of(group);
            if !wanted.is_empty() {
                let patches = session.transport.patches(thread, base, group, ReadMode::MayBeStale);
                let patches = patches.await?;
                for file in wanted {
                    append(
                        &mut self.text,
                        file,
                        patches.iter().find(|patch| patch.path == file.path),
                    );
                }
            }
            self.groups_fetched += 1;
        }
        Ok(())
    }
}

fn append(text: &mut String, file: &ChangedFile, patch: Option<&Patch>) {
    let (patch, is_cut) = patch.map_or(("", false), |patch| (&*patch.patch, patch.truncated));
    text.extend([patch, if patch.is_empty() || patch.ends_with('\n') { "" } else { "\n" }]);
    if is_cut || patch.is_empty() {
        let what = if is_cut { "cut the patch" } else { "gave no patch" };
        text.push_str(&format!("[Cloudroom {what} of {:?}]\n", file.path));
    }
}

impl KeptDiffs {
    /// Takes out the newest diff that `offset` is a position in.
    pub fn take(&self, key: &Key, offset: Offset) -> Option<PagedDiff> {
        if offset.is_start() {
            return None;
        }
        let mut kept = self.0.lock();
        let found = kept.iter().rposition(|(_, diff)| diff.key == *key && offset.is_in(&diff.text));
        kept.remove(found?).map(|(_, diff)| diff)
    }

    pub fn keep(&'static self, diff: PagedDiff) {
        let (mut kept, expiry) = (self.0.lock(), Instant::now() + KEEP_FOR);
        let mut bytes: usize = kept.iter().map(|(_, other)| other.text.len()).sum();
        while kept.len() >= MAX_KEPT || bytes + diff.text.len() > MAX_KEPT_BYTES {
            let Some((_, oldest)) = kept.pop_front() else { break };
            bytes -= oldest.text.len();
        }
        kept.push_back((expiry, diff));
        spawn_task(async move {
            tokio::time::sleep_until(expiry).await;
            self.0.lock().retain(|(other, _)| *other > expiry);
        });
    }
}
