//! Whether anyone has sent a thread another message since one of roomd's tells.

use std::time::Duration;

use crate::backends::cloudroom::Room;
use crate::backends::cloudroom::message::{Message, Note, creq};
use crate::backends::cloudroom::mirror::Subject;
use crate::backends::cloudroom::mirror::history::{Origin, What};
use crate::core::journal::{Entry, Stage};
use crate::core::{Result, clock};

/// An event that is dated further ahead is from before the clock was set back.
const AHEAD: Duration = Duration::from_secs(1);

/// `queued_before` is how many messages were waiting when the tell left. They may appear after it,
/// and are older all the same. In doubt the answer is no, which delivers nothing twice.
pub async fn follows(room: &Room, tell: &Entry, queued_before: usize) -> Result<bool> {
    let (Some(note), Some((thread, mut message))) = (Note::of(tell), Message::of(tell)) else {
        return Ok(false);
    };
    let opened = room.open_fresh(&thread).await?;
    if tell.stage == Stage::Done
        && let Some((_, subject)) = room.track(tell).await
    {
        message = subject.message;
    }
    let subject = Subject { message: message.clone(), request_id: None };
    opened.followed.find(&*room.transport, Some(subject)).await?;

    // Every message that has begun since the tell left or is waiting now, in order.
    let picture = opened.followed.picture();
    let since_it_left = note.sent_at..=clock::after(AHEAD);
    let mut messages = Vec::new();
    for mark in picture.history.marks.iter().filter(|mark| since_it_left.contains(&mark.at)) {
        if let What::Requested { creq, origin: Origin::Sender, .. } = &mark.what {
            messages.push(creq.clone());
        }
    }
    for queued in picture.situation.iter().flat_map(|situation| &situation.queue) {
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
    let own = message.aliases(&picture.history.tags).creqs;
    let position = messages.iter().rposition(|id| own.contains(id));
    Ok(position.is_some_and(|position| position + 1 < messages.len()))
}
