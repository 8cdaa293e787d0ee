//! Telling the person when a job ends or is held up, and of each group and consent event: through
//! their hook, and on their desktop. It works from the journal, so it needs no connected caller.

mod desktop;
mod doctor;
mod hook;
mod outbox;
mod settings;

pub use self::desktop::note_session;
pub use self::doctor::checks;
use self::hook::Hook;
pub use self::settings::VARIABLES;
use super::Core;
use super::events::RETRY_AFTER_FAULT;
use crate::core::task::spawn_task;

/// Hands on each event that is due, beginning with those that an earlier daemon left.
pub async fn run(core: &'static Core) {
    let desktop = desktop::start(core);
    let (mut commits, mut position) = (core.events.commits(), 0);
    loop {
        // The store logs a fault.
        let Ok(due) = core.journal.store.read(move |db| outbox::due_after(db, position)).await
        else {
            tokio::time::sleep(RETRY_AFTER_FAULT).await;
            continue;
        };
        if due.is_empty() && commits.changed().await.is_err() {
            return;
        }
        for due in due {
            position = due.position;
            // An event on which the hook has failed was shown then.
            if due.failures == 0 && desktop.send(due.event.clone()).is_err() {
                tracing::error!("desktop notifications have stopped");
            }
            spawn_task(core.shared::<Hook>().deliver(due));
        }
    }
}
