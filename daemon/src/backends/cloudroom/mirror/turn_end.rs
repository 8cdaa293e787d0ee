//! Reading a thread's branch and changes as a turn ends, while its sandbox is still awake.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::cache::TurnEnd;
use super::context::Context;
use super::local_copy::LocalCopy;
use crate::backends::cloudroom::history::Cursor;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::work::{self, PATCHES_PER_REQUEST, ReadMode};
use crate::core::task::spawn_task;
use crate::core::{Result, clock};
use crate::jobs::git::GitSnapshot;

/// How long after its start a read is waited for. It runs git in the sandbox, which can take a
/// minute, and the turn's answer matters more.
const TIMEOUT: Duration = Duration::from_millis(500);

/// How many files are read whole, because their patches lack their content, and how many bytes.
const MAX_WHOLE_FILES: usize = 50;
const MAX_WHOLE_BYTES: usize = 8 << 20;

/// Holds the read for the newest turn that has ended.
#[derive(Default)]
pub(super) struct TurnEndReader(Mutex<Option<GitRead>>);

#[derive(Clone)]
struct GitRead {
    turn: Cursor,
    began: Instant,
    /// Stays empty if the read fails.
    result: watch::Receiver<Option<GitSnapshot>>,
}

impl TurnEndReader {
    /// The work as the newest turn left it, if that can be had soon.
    pub async fn git_snapshot(&self, copy: &LocalCopy) -> Option<GitSnapshot> {
        self.start(copy);
        let GitRead { began, mut result, .. } = self.0.lock().clone()?;
        match timeout_at(began + TIMEOUT, result.wait_for(Option::is_some)).await {
            Ok(Ok(git_snapshot)) => git_snapshot.clone(),
            // It is slow, or it has failed and logged that.
            _ => None,
        }
    }

    /// The result of the read that has been started, however long it takes.
    pub async fn late_git_snapshot(&self) -> Option<GitSnapshot> {
        let GitRead { mut result, .. } = self.0.lock().clone()?;
        result.wait_for(Option::is_some).await.ok()?.clone()
    }

    pub fn is_reading(&self) -> bool {
        // The channel closes when the read ends.
        self.0.lock().as_ref().is_some_and(|GitRead { result, .. }| {
            result.borrow().is_none() && result.has_changed().is_ok()
        })
    }

    /// Starts one read for each turn that ends in a thread with a repository.
    pub fn start(&self, copy: &LocalCopy) {
        let Some((turn, is_awake)) = last_turn_end(copy) else {
            *self.0.lock() = None;
            return;
        };
        let mut newest = self.0.lock();
        if newest.as_ref().is_some_and(|read| read.turn == turn) {
            return;
        }
        let (sender, result) = watch::channel(None);
        *newest = Some(GitRead { turn: turn.clone(), began: Instant::now(), result });
        let (context, id) = (copy.context, copy.id.clone());
        spawn_task(async move {
            // A failure only leaves some rows out of a result. `thread_diff` reads again.
            if let Err(error) = read(context, &id, turn, is_awake, sender).await {
                tracing::warn!(thread = %id, code = error.code(), "a turn's changes were not read");
            }
        });
    }
}

/// The event that ended the newest turn, and whether the sandbox is awake.
fn last_turn_end(copy: &LocalCopy) -> Option<(Cursor, bool)> {
    let state = copy.state();
    let details = &state.snapshot.as_ref()?.details;
    if details.thread.project_id.is_personal() {
        return None;
    }
    Some((state.last_turn_end()?.clone(), details.is_awake()))
}

async fn read(
    context: &Context,
    id: &ThreadId,
    turn: Cursor,
    is_awake: bool,
    result: watch::Sender<Option<GitSnapshot>>,
) -> Result<()> {
    let (cache, transport) = (context.cache, &*context.client);
    // The store logs a fault.
    if let Ok(Some(cached)) = cache.turn_end(context.key(id)).await
        && cached.turn == turn
    {
        result.send_replace(Some(cached.git_snapshot));
        return Ok(());
    }
    let work = work::read(transport, id).await?;
    let read_at = if is_awake { Some(clock::now()) } else { None };
    let git_snapshot = GitSnapshot { work, read_at };
    result.send_replace(Some(git_snapshot.clone()));

    // The channel closes once a later turn has a read of its own.
    if !is_awake || result.is_closed() {
        return Ok(());
    }
    let mut end = TurnEnd { turn, git_snapshot, with_patches: false };
    cache.save_turn_end(context.key(id), &end).await?;
    have_changes_remembered(transport, id, &end.git_snapshot.work.base).await?;
    end.with_patches = true;
    if !result.is_closed() {
        cache.save_turn_end(context.key(id), &end).await?;
    }
    Ok(())
}

/// Asks for all that a diff or a checkout will need, so that Cloudroom has it once the sandbox sleeps.
async fn have_changes_remembered(
    transport: &dyn Transport,
    id: &ThreadId,
    base: &str,
) -> Result<()> {
    let changed = transport.changed_files(id, base, ReadMode::MayBeStale).await?;
    let mut incomplete = Vec::new();
    for files in changed.files.chunks(PATCHES_PER_REQUEST) {
        for patch in transport.patches(id, base, files, ReadMode::MayBeStale).await? {
            let exists = files.iter().any(|file| file.path == patch.path && !file.is_deleted());
            if exists && patch.lacks_content() && !patch.is_withheld() {
                incomplete.push(patch.path);
            }
        }
    }
    if incomplete.len() > MAX_WHOLE_FILES {
        return Ok(());
    }
    let mut bytes = 0;
    for path in incomplete {
        match transport.file(id, &path, ReadMode::MayBeStale).await {
            Ok(content) => bytes += content.len(),
            // Only a checkout needs it, and that says what it lacks.
            Err(error) => tracing::debug!(code = error.code(), "a changed file was not read"),
        }
        if bytes > MAX_WHOLE_BYTES {
            break;
        }
    }
    Ok(())
}
