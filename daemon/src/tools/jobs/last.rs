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

async fn newest_job(session: &CloudroomSession) -> Result<Entry> {
    let core = session.server.core;
    let is_job = |entry: &Entry| {
        let is_turn =
            entry.server == session.server.name() && core.turn_started_by(&entry.tool).is_some();
        entry.stage.may_have_been_sent() && (is_turn || is_task(entry))
    };
    let mut cursor = None;
    loop {
        let (entries, next) = core.journal.page(Filter { cursor, ..Filter::default() }).await?;
        if let Some(entry) = entries.into_iter().find(is_job) {
            return Ok(entry);
        }
        cursor =
            Some(next.ok_or_else(|| Error::new(Code::UnknownId, "roomd has sent no job yet."))?);
    }
}

fn is_task(entry: &Entry) -> bool {
    entry.target.as_deref().is_some_and(|target| target.starts_with(TaskId::PREFIX))
}
