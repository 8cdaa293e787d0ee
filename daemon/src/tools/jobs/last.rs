//! What the word `last` stands for on the command line.

use super::ids::{Kind, WholeId};
use crate::backends::cloudroom::CloudroomSession;
use crate::core::journal::{Entry, Filter};
use crate::core::{Code, Error, Result};
use crate::jobs::{TaskId, group};

/// The newest job, as the first of `kinds` that it has an id of.
pub async fn find(session: &CloudroomSession, kinds: &[Kind]) -> Result<WholeId> {
    let entry = newest_job(session).await?;
    let member = group::member_of(session.server.core, &entry.id).await?;
    let with_id = |kind: &Kind| {
        let id = match kind {
            Kind::Request => Some(entry.id.to_string()),
            Kind::Thread if !is_task(&entry) => entry.target.clone(),
            Kind::Task if is_task(&entry) => entry.target.clone(),
            Kind::Group => member.as_ref().map(|member| member.group.to_string()),
            Kind::Thread | Kind::Task => None,
        };
        Some(WholeId { kind: *kind, id: id? })
    };
    kinds.iter().find_map(with_id).ok_or_else(|| {
        let kinds: Vec<&str> = kinds.iter().map(<&str>::from).collect();
        let message = format!("The newest job, {}, has no {}.", entry.id, kinds.join(" or "));
        Error::new(Code::UnknownId, message)
    })
}

/// A job of a batch counts from when the batch was accepted. Else one that the daemon starts by
/// itself would take the place of a job that the person has just sent.
async fn newest_job(session: &CloudroomSession) -> Result<Entry> {
    let core = session.server.core;
    let is_job = |entry: &Entry| {
        let is_turn =
            entry.server == session.server.name() && core.turn_started_by(&entry.tool).is_some();
        entry.stage.may_have_been_sent() && (is_turn || is_task(entry))
    };
    // With the `seq` of the request that asked for it, which is never above its own.
    let mut newest: Option<(i64, Entry)> = None;
    let mut cursor = None;
    'pages: loop {
        let (entries, next) = core.journal.page(Filter { cursor, ..Filter::default() }).await?;
        for entry in entries {
            let to_beat = newest.as_ref().map_or(i64::MIN, |(asked_at, _)| *asked_at);
            if entry.seq <= to_beat {
                break 'pages;
            }
            if !is_job(&entry) {
                continue;
            }
            let member = group::member_of(core, &entry.id).await?;
            let asked_at = member.map_or(entry.seq, |member| member.batch);
            if asked_at > to_beat {
                newest = Some((asked_at, entry));
            }
        }
        if next.is_none() {
            break;
        }
        cursor = next;
    }
    let (_, entry) =
        newest.ok_or_else(|| Error::new(Code::UnknownId, "roomd has sent no job yet."))?;
    Ok(entry)
}

fn is_task(entry: &Entry) -> bool {
    entry.target.as_deref().is_some_and(|target| target.starts_with(TaskId::PREFIX))
}
