//! What a repeat of a spawn does: after a lost answer, and after a start that failed.

use super::input_output::SpawnOutput;
use crate::backends::cloudroom::completion::has_failed_start;
use crate::backends::cloudroom::history::LifecycleKind;
use crate::backends::cloudroom::message::Note;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::{CloudroomSession, ThreadHandle, is_gone, is_out_of_bounds};
use crate::core::Result;
use crate::core::clock::{self, Millis};
use crate::core::journal::Entry;
use crate::core::tool::Turn;
use crate::core::write::{Attempt, Reconciled};

/// Cloudroom forgets a spawn's key at a model switch, so an old one is not trusted to deduplicate.
const RESEND_WINDOW_MS: u64 = 600_000;

const KEY_IS_LOST: &str = "Cloudroom may no longer know this spawn's key. Look for its thread with thread_list or in Cloudroom, \
    and only if there is none, spawn under a new request_id and with another title.";

/// Cloudroom cannot look up a spawn by its key, so the only way to learn of its thread is to send it again.
pub async fn reconcile(
    session: &CloudroomSession,
    earlier: &Entry,
) -> Result<Reconciled<SpawnOutput>> {
    let is_recent = |note: &Note| {
        // A date far ahead means that the clock was set back, and the true age is not known.
        let distance = clock::now().abs_diff(note.sent_at);
        note.transport == session.transport.kind() && distance < RESEND_WINDOW_MS
    };
    match Note::of(earlier).filter(is_recent) {
        Some(note) if !may_have_switched(session, note.sent_at).await? => {
            Ok(Reconciled::SafeToRepeat)
        }
        _ => Ok(Reconciled::Unknown(KEY_IS_LOST.into())),
    }
}

/// Whether a thread that may be this spawn's has had its key forgotten.
async fn may_have_switched(session: &CloudroomSession, since: Millis) -> Result<bool> {
    let mut threads = session.transport.threads().await?.threads;
    threads.retain(|thread| thread.is_cloud() && thread.created_at.is_some_and(|at| at >= since));
    for thread in threads {
        let writes =
            session.server.core.journal.reaching(session.server.name(), &thread.id).await?;
        let is_from_another_spawn = writes
            .iter()
            .any(|entry| session.server.core.turn_started_by(&entry.tool) == Some(Turn::First));
        if is_from_another_spawn {
            continue;
        }
        let handle = match session.open_fresh(&thread.id).await {
            Err(refusal) if is_out_of_bounds(&refusal) || is_gone(&refusal) => continue,
            handle => handle?,
        };
        handle.tracked.read_whole(&*session.transport).await?;
        let thread_state = handle.tracked.thread_state();
        if thread_state.history.lifecycle.iter().any(|event| event.what == LifecycleKind::Switched)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Checks that the caller may still see the thread, and retries its start if that failed.
pub async fn replay(
    session: &CloudroomSession,
    thread: &ThreadId,
    attempt: &Attempt,
) -> Result<()> {
    match session.open(thread).await {
        Ok(handle) if needs_restart(&handle) => restart(session, &handle, attempt).await,
        Err(refusal) if is_out_of_bounds(&refusal) => Err(refusal),
        Ok(_) => Ok(()),
        // The recorded result stands even if the thread is gone or Cloudroom is down.
        Err(error) => {
            tracing::warn!(%thread, code = error.code(), "a spawn was replayed without a check");
            Ok(())
        }
    }
}

fn needs_restart(handle: &ThreadHandle) -> bool {
    if handle.outage.is_some() {
        return false;
    }
    let thread_state = handle.tracked.thread_state();
    let snapshot = thread_state.snapshot.as_ref();
    snapshot.is_some_and(|snapshot| has_failed_start(snapshot, &thread_state.history))
}

async fn restart(
    session: &CloudroomSession,
    handle: &ThreadHandle,
    attempt: &Attempt,
) -> Result<()> {
    let (transport, thread) = (&*session.transport, &handle.tracked.id);
    attempt.add_error_field("thread_id", thread);
    let _lock = attempt.lock("thread", thread).await?;
    let _slot = session.server.start(transport, Some(thread), session.settings.max_running).await?;
    let retried = attempt.prepare(transport.retry_start(thread)).await;
    session.server.touch(thread);
    // The thread counts as running only once it has been read, so the slot is held until then.
    if let Err(error) = handle.tracked.refresh(transport).await {
        tracing::warn!(%thread, code = error.code(), "a restarted thread could not be read");
    }
    match retried {
        // It has started since.
        Err(conflict) if conflict.http_status() == Some(409) && !needs_restart(handle) => Ok(()),
        outcome => outcome,
    }
}
