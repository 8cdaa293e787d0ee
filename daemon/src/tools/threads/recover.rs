//! Picking up after an earlier daemon. Requests in doubt are reconciled, and those whose job may
//! still be running are tracked again. Nothing is sent from here.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::join_all;
use serde::Deserialize;

use crate::backends::cloudroom::message::Message;
use crate::backends::cloudroom::settings::TransportKind;
use crate::backends::cloudroom::{CloudroomSession, is_gone};
use crate::core::journal::Entry;
use crate::core::{Core, Tool, clock, events, tool};

/// Older requests in doubt are looked up only when somebody asks about them.
const MAX_AGE: Duration = Duration::from_hours(24);

type Tools = [Tool<CloudroomSession>];

/// The field that the notes of all thread tools share.
#[derive(Deserialize)]
struct SentBy {
    transport: TransportKind,
}

pub async fn after_restart(core: &'static Core, tools: &Tools) {
    let mut by_server: HashMap<String, Vec<Entry>> = HashMap::new();
    for entry in unfinished(core, tools).await {
        by_server.entry(entry.server.clone()).or_default().push(entry);
    }
    let mut recoveries = Vec::new();
    for (server, entries) in by_server {
        match CloudroomSession::unattended(core, &server) {
            Some(session) => recoveries.push(recover_server(tools, session, entries)),
            None => tracing::warn!(server, "the journal names a Cloudroom that cannot be used"),
        }
    }
    join_all(recoveries).await;
}

/// A request that went through `room-cli` is looked up through it, which needs an agent that has it.
pub async fn with_cli(tools: &Tools, session: Arc<CloudroomSession>) {
    let mut entries = unfinished(session.server.core, tools).await;
    entries.retain(|entry| {
        entry.server == session.server.name() && entry.stage.is_in_doubt() && went_by_cli(entry)
    });
    reconcile_all(tools, &session, entries).await;
}

async fn recover_server(tools: &Tools, session: Arc<CloudroomSession>, mut entries: Vec<Entry>) {
    for entry in &entries {
        if let Some((thread, message)) = Message::of(session.server.core, entry) {
            session.server.follow(&thread, !went_by_cli(entry)).track(entry, message);
        }
    }
    entries.retain(|entry| entry.stage.is_in_doubt() && !went_by_cli(entry));
    // Cloudroom may come up later than roomd, as after a reboot.
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200));
    for pause in pauses.with_max_times(20).build() {
        entries = reconcile_all(tools, &session, entries).await;
        if entries.is_empty() {
            break;
        }
        tokio::time::sleep(pause).await;
    }
}

async fn unfinished(core: &Core, tools: &Tools) -> Vec<Entry> {
    // The store logs a failure. Each request is then looked up when somebody asks.
    let mut entries = core.journal.unended(events::LIFETIME).await.unwrap_or_default();
    entries.retain(|entry| {
        // A job that ended while the machine was off for a weekend is still news.
        let is_worth_reading = entry.updated_at > clock::ago(MAX_AGE) || !entry.stage.is_in_doubt();
        is_worth_reading
            && !core.journal.activity.includes(entry.seq)
            && entry.stage.may_have_been_sent()
            && tools.iter().any(|tool| tool.spec.name == entry.tool)
    });
    entries
}

fn went_by_cli(entry: &Entry) -> bool {
    SentBy::deserialize(&entry.note).is_ok_and(|note| note.transport == TransportKind::Cli)
}

/// Returns the entries whose lookup failed and is worth trying again. The journal records why, and
/// `roomd requests` shows it.
async fn reconcile_all(
    tools: &Tools,
    session: &Arc<CloudroomSession>,
    entries: Vec<Entry>,
) -> Vec<Entry> {
    let mut failed = Vec::new();
    for entry in entries {
        let recovered = tool::recover(session.server.core, tools, session, &entry).await;
        if recovered.is_err_and(|error| !is_gone(&error)) {
            failed.push(entry);
        }
    }
    failed
}
