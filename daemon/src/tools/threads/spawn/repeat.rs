//! What a repeat of a spawn does: after a lost answer, and after a start that failed.

use super::Spawned;
use crate::backends::cloudroom::completion::has_failed_start;
use crate::backends::cloudroom::message::{Note, SPAWN};
use crate::backends::cloudroom::mirror::history::What;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::{Opened, Room, is_gone, is_out_of_bounds};
use crate::core::Result;
use crate::core::clock::{self, Millis};
use crate::core::journal::Entry;
use crate::core::write::{Attempt, Settled};

/// Cloudroom forgets a spawn's key at a model switch, so an old one is not trusted to deduplicate.
const RESEND_WINDOW: u64 = 600_000;

const KEY_IS_LOST: &str = "Cloudroom may no longer know this spawn's key. Look for its thread with thread_list or in Cloudroom, \
    and only if there is none, spawn under a new request_id and with another title.";

/// A spawn's key shows nowhere, so the only way to learn of its thread is to send it again.
pub async fn settle(room: &Room, earlier: &Entry) -> Result<Settled<Spawned>> {
    let is_recent = |note: &Note| {
        // A date far ahead means that the clock was set back, and the true age is not known.
        let distance = clock::now().abs_diff(note.sent_at);
        note.transport == room.transport.kind() && distance < RESEND_WINDOW
    };
    match Note::of(earlier).filter(is_recent) {
        Some(note) if !may_have_switched(room, note.sent_at).await? => Ok(Settled::SafeToRepeat),
        _ => Ok(Settled::Unknown(KEY_IS_LOST.into())),
    }
}

/// Whether a thread that may be this spawn's has had its key forgotten.
async fn may_have_switched(room: &Room, since: Millis) -> Result<bool> {
    let mut threads = room.transport.threads().await?.threads;
    threads.retain(|thread| thread.is_cloud() && thread.created_at >= Some(since));
    for thread in threads {
        let writes = room.server.core.journal.reaching(room.server.name(), &thread.id).await?;
        let is_anothers = writes.iter().any(|entry| entry.tool == SPAWN);
        if is_anothers {
            continue;
        }
        let opened = match room.open_fresh(&thread.id).await {
            Err(refusal) if is_out_of_bounds(&refusal) || is_gone(&refusal) => continue,
            opened => opened?,
        };
        opened.followed.read_whole(&*room.transport).await?;
        let picture = opened.followed.picture();
        if picture.history.marks.iter().any(|mark| mark.what == What::Switched) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Checks that the caller may still see the thread, and retries its start if that failed.
pub async fn replay(room: &Room, thread: &ThreadId, attempt: &Attempt) -> Result<()> {
    match room.open(thread).await {
        Ok(opened) if needs_restart(&opened) => restart(room, &opened, attempt).await,
        Err(refusal) if is_out_of_bounds(&refusal) => Err(refusal),
        Ok(_) => Ok(()),
        // The recorded result stands even if the thread is gone or Cloudroom is down.
        Err(error) => {
            tracing::warn!(%thread, code = error.code(), "a spawn was replayed without a check");
            Ok(())
        }
    }
}

fn needs_restart(opened: &Opened) -> bool {
    let picture = opened.followed.picture();
    let situation = picture.situation.as_ref().filter(|_| opened.outage.is_none());
    situation.is_some_and(|situation| has_failed_start(situation, &picture.history))
}

async fn restart(room: &Room, opened: &Opened, attempt: &Attempt) -> Result<()> {
    let (transport, thread) = (&*room.transport, &opened.followed.id);
    attempt.mention("thread_id", thread);
    let _lane = attempt.lane("thread", thread).await?;
    let _place = room.server.start(transport, Some(thread), room.settings.max_running).await?;
    let retried = attempt.prepare(transport.retry_start(thread)).await;
    room.server.touch(thread);
    // Only a reading makes it count as running, so the place is held until there has been one.
    if let Err(error) = opened.followed.refresh(transport).await {
        tracing::warn!(%thread, code = error.code(), "a restarted thread could not be read");
    }
    match retried {
        // It has started since.
        Err(conflict) if conflict.http_status() == Some(409) && !needs_restart(opened) => Ok(()),
        outcome => outcome,
    }
}
