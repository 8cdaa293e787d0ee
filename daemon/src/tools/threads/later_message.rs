//! Whether anyone has sent a thread another message since one of roomd's tells.

use std::time::Duration;

use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::history::{LifecycleKind, Origin};
use crate::backends::cloudroom::message::{Message, Note, creq};
use crate::backends::cloudroom::mirror::MessageRef;
use crate::core::journal::{Entry, Stage};
use crate::core::{Result, clock};

/// An event that is dated further ahead is from before the clock was set back.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(1);

/// `queued_before` is how many messages were waiting when the tell was sent. They may start after
/// it, but are older. When unsure it returns false, since that delivers nothing twice.
pub async fn follows(
    session: &CloudroomSession,
    tell: &Entry,
    queued_before: usize,
) -> Result<bool> {
    let (Some(note), Some((thread, mut message))) =
        (Note::of(tell), Message::of(session.server.core, tell))
    else {
        return Ok(false);
    };
    let handle = session.open_fresh(&thread).await?;
    if tell.stage == Stage::Done
        && let Some((_, message_ref)) = session.track(tell).await
    {
        message = message_ref.message;
    }
    let message_ref = MessageRef { message: message.clone(), request_id: None };
    handle.tracked.find(&*session.transport, Some(message_ref)).await?;

    // Every message that has begun since the tell was sent or is waiting now, in order.
    let thread_state = handle.tracked.thread_state();
    let since_sent = note.sent_at..=clock::after(CLOCK_TOLERANCE);
    let mut messages = Vec::new();
    for event in
        thread_state.history.lifecycle.iter().filter(|event| since_sent.contains(&event.at))
    {
        if let LifecycleKind::Requested { creq, origin: Origin::Sender, .. } = &event.what {
            messages.push(creq.clone());
        }
    }
    for queued in thread_state.snapshot.iter().flat_map(|snapshot| &snapshot.queue) {
        let id = creq(&queued.id);
        if !messages.contains(&id) {
            messages.push(id);
        }
    }

    if messages.len() <= queued_before + 1 {
        return Ok(false);
    }
    if message == Message::Untraceable {
        return Ok(tell.stage == Stage::Done);
    }
    let own = message.aliases(&thread_state.history.tags).creqs;
    let position = messages.iter().rposition(|id| own.contains(id));
    Ok(position.is_some_and(|position| position + 1 < messages.len()))
}
