//! Picking up after an earlier daemon: requests in doubt are settled by looking, and those whose
//! work may still run are followed again. Nothing is sent.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::join_all;

use super::spawn::Spawn;
use super::stop::{STOP, Stop};
use super::tell::Tell;
use crate::backends::cloudroom::message::{Message, SPAWN, TELL};
use crate::backends::cloudroom::{CloudroomSession, is_gone};
use crate::core::journal::Entry;
use crate::core::{Core, Result, write};

/// Older requests are looked at when somebody asks.
const SPAN: Duration = Duration::from_hours(24);

pub async fn after_restart(core: &'static Core) {
    let mut by_server: HashMap<String, Vec<Entry>> = HashMap::new();
    for entry in unfinished(core).await {
        by_server.entry(entry.server.clone()).or_default().push(entry);
    }
    let rooms = by_server.into_iter().filter_map(|(server, entries)| {
        Some((CloudroomSession::unattended(core, &server)?, entries))
    });
    join_all(rooms.map(async |(session, mut entries)| {
        for entry in &entries {
            if let Some((thread, message)) = Message::of(entry) {
                session.server.follow(&thread, !went_by_cli(entry)).track(entry, message);
            }
        }
        entries.retain(|entry| entry.stage.is_in_doubt() && !went_by_cli(entry));
        // Cloudroom may come up later than roomd, as after a reboot.
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200));
        for pause in pauses.with_max_times(20).build() {
            entries = reconcile_all(&session, entries).await;
            if entries.is_empty() {
                break;
            }
            tokio::time::sleep(pause).await;
        }
    }))
    .await;
}

/// What went through `room-cli` is looked up through it, which needs an agent that has it.
pub async fn with_cli(session: Arc<CloudroomSession>) {
    let mut entries = unfinished(session.server.core).await;
    entries.retain(|entry| {
        entry.server == session.server.name() && entry.stage.is_in_doubt() && went_by_cli(entry)
    });
    reconcile_all(&session, entries).await;
}

async fn unfinished(core: &Core) -> Vec<Entry> {
    // The store logs a fault. Each request is then looked up when somebody asks.
    let mut entries = core.journal.unended(SPAN).await.unwrap_or_default();
    entries.retain(|entry| {
        !core.journal.activity.includes(entry.seq)
            && entry.stage.may_have_been_sent()
            && [SPAWN, TELL, STOP].contains(&&*entry.tool)
    });
    entries
}

fn went_by_cli(entry: &Entry) -> bool {
    entry.note["transport"] == "cli"
}

/// Gives back the entries that could not be looked up this time. One that a look does not settle
/// stays in doubt, which `roomd requests` shows.
async fn reconcile_all(session: &Arc<CloudroomSession>, entries: Vec<Entry>) -> Vec<Entry> {
    let mut unseen = Vec::new();
    for entry in entries {
        if reconcile(session.clone(), &entry).await.is_err_and(|error| !is_gone(&error)) {
            unseen.push(entry);
        }
    }
    unseen
}

async fn reconcile(session: Arc<CloudroomSession>, entry: &Entry) -> Result<()> {
    let (core, id) = (session.server.core, entry.id.clone());
    if entry.tool == SPAWN
        && let Some(job) = core.journal.arguments(entry).await?
    {
        write::recover(core, &Spawn::of(session, Some(id), job), entry).await?;
    } else if entry.tool == TELL
        && let Some(instruction) = core.journal.arguments(entry).await?
    {
        write::recover(core, &Tell::of(session, Some(id), instruction), entry).await?;
    } else if entry.tool == STOP
        && let Some(order) = core.journal.arguments(entry).await?
    {
        write::recover(core, &Stop { session, id: Some(id), order }, entry).await?;
    }
    Ok(())
}
