//! What a thread is waiting for the person to give it, which a new message has to wait behind.

use std::time::Duration;

use tokio::time::timeout;

use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::model::{Interaction, ThreadDetails};

/// The message matters more than this remark on it.
const TIMEOUT: Duration = Duration::from_secs(1);

/// `None` if the thread asks for nothing, or that cannot be read soon.
pub async fn asked_for(session: &CloudroomSession, details: &ThreadDetails) -> Option<String> {
    if let Some(sign_in) = details.missing_sign_in() {
        return Some(sign_in);
    }
    let thread = &details.thread;
    let tracked = session.server.threads.get(&thread.id);
    if let Some(tracked) = tracked.filter(|tracked| tracked.is_fresh()) {
        return tracked.thread_state().snapshot.as_ref()?.asks_for.clone();
    }
    // Only a running agent or its background command can open a card.
    if thread.is_at_rest() && thread.background_count().unwrap_or(0) == 0 {
        return None;
    }
    match timeout(TIMEOUT, session.transport.interactions(&thread.id)).await {
        Ok(Ok(cards)) => Interaction::open_request(&cards),
        _ => {
            tracing::warn!(thread = %thread.id, "interactions could not be read before a tell");
            None
        }
    }
}
