//! What the journal knows of a group's jobs.

use std::str::FromStr;

use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Row};
use serde::{Deserialize, Serialize};

use super::{GroupId, JobName, unknown};
use crate::core::clock::Millis;
use crate::core::journal::{RequestId, Stage};
use crate::core::store::json_column;
use crate::core::{Code, Core, Error, Result};
use crate::jobs::tracker::parse_ending;
use crate::jobs::{Backend, JobId, JobStatus, State, ThreadId};

const SELECT: &str = "SELECT job.group_id, job.name, job.request_id, groups.server, job.title,
        job.repo, job.provider, job.model, job.waits_on, job.state, job.reason, job.is_stopped,
        job.created_at, job.batch, sent.stage, sent.target, sent.ending
    FROM group_jobs AS job JOIN groups ON groups.id = job.group_id
    LEFT JOIN requests AS sent ON sent.id = job.request_id AND sent.server = groups.server";

/// One job of a group.
#[derive(Clone, Debug)]
pub struct Member {
    pub group: GroupId,
    pub name: JobName,
    pub request_id: RequestId,
    pub server: String,
    pub title: Option<String>,
    /// `owner/name`, or `None` for a job without a repository.
    pub repo: Option<String>,
    /// `None` if it is left to the backend, or to the thread that the job continues.
    pub provider: Option<String>,
    pub model: Option<String>,
    pub waits_on: Vec<Dependency>,
    pub created_at: Millis,
    pub thread_id: Option<ThreadId>,
    /// Where it stands until it is known to have been delivered. `None` from then on.
    pub unsent: Option<JobStatus>,
    /// How it ended after it was delivered, if that has been recorded.
    pub ending: Option<JobStatus>,
    /// It was sent, and nothing shows yet whether it arrived.
    pub is_in_doubt: bool,
    /// A stop has asked that it not be sent.
    pub is_stopped: bool,
    /// The `seq` of the request that added it.
    pub batch: i64,
}

/// A job that another one builds on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub id: JobId,
    /// As the batch wrote it: a name in the group, or an id.
    pub name: String,
    /// Whether its answer is appended to the prompt.
    pub passes_answer: bool,
    /// Whether its thread is the one to fork or to follow up on.
    pub is_source: bool,
    /// It had ended when the batch was accepted, so there is nothing to wait for.
    pub had_ended: bool,
}

impl Member {
    /// As far as the journal knows. Only its backend can tell whether a running job is held up.
    pub fn status(&self) -> JobStatus {
        let known = self.unsent.as_ref().or(self.ending.as_ref());
        known.cloned().unwrap_or_else(|| JobStatus::new(State::Running))
    }

    /// Whether it may yet be sent.
    pub fn is_pending(&self) -> bool {
        self.unsent.as_ref().is_some_and(|it| matches!(it.state, State::Queued | State::Paused))
    }

    /// It was sent, nothing shows whether it arrived, and it will not be sent again.
    pub fn is_lost(&self) -> bool {
        self.unsent.as_ref().is_some_and(|status| status.state == State::Unknown)
    }

    /// Nothing shows what became of it, and a stop has said not to wait for it. It then counts as
    /// having ended. `state` is its present one.
    pub fn is_abandoned(&self, state: State) -> bool {
        state == State::Unknown && self.is_stopped
    }

    /// The jobs that it has to wait for.
    pub fn prerequisites(&self) -> impl Iterator<Item = &Dependency> {
        self.waits_on.iter().filter(|dependency| !dependency.had_ended)
    }

    /// The thread that it forks or follows up on, once there is one.
    pub async fn source_thread(&self, core: &Core) -> Result<Option<ThreadId>> {
        let source = self.waits_on.iter().find(|dependency| dependency.is_source);
        Ok(match source.map(|source| &source.id) {
            Some(JobId::Thread(thread)) => Some(thread.clone()),
            Some(JobId::Request(id)) => {
                let sent = core.journal.find(Some(&self.server), id).await?;
                sent.and_then(|sent| sent.target?.parse().ok())
            }
            Some(JobId::Task(_)) | None => None,
        })
    }

    /// Fails if the caller of this backend may not know of the job.
    pub fn check_visible(&self, backend: &dyn Backend) -> Result<()> {
        if backend.server() != self.server {
            return Err(unknown(&self.group));
        }
        self.repo.as_deref().map_or(Ok(()), |repo| backend.check_repo(repo))
    }

    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let request_id: RequestId = row.get(2)?;
        let stage: Option<Stage> = row.get(14)?;
        let ending: Option<serde_json::Value> = row.get(16)?;
        let ending = ending.and_then(|ending| parse_ending(&request_id, &ending));
        let unsent = JobStatus { error: row.get(10)?, ..JobStatus::new(parsed(row, 9)?) };
        // A tell can be seen to end although the answer to it was lost.
        let is_delivered = stage == Some(Stage::Done) || ending.is_some();
        Ok(Self {
            group: parsed(row, 0)?,
            name: parsed(row, 1)?,
            request_id,
            server: row.get(3)?,
            title: row.get(4)?,
            repo: row.get(5)?,
            provider: row.get(6)?,
            model: row.get(7)?,
            waits_on: json_column(row, 8)?,
            created_at: row.get(12)?,
            thread_id: row.get::<_, Option<String>>(15)?.and_then(|target| target.parse().ok()),
            unsent: if is_delivered { None } else { Some(unsent) },
            ending,
            is_in_doubt: !is_delivered && stage.is_some_and(Stage::is_in_doubt),
            is_stopped: row.get(11)?,
            batch: row.get(13)?,
        })
    }
}

/// The jobs of a group, in the order in which they were added. It does not check who may see them.
pub async fn members(core: &Core, id: &GroupId) -> Result<Vec<Member>> {
    let group = id.clone();
    let members = core.journal.store.read(move |db| select_members(db, &group)).await?;
    if members.is_empty() { Err(unknown(id)) } else { Ok(members) }
}

/// Like [`members`], and fails unless the caller of this backend may know of them all.
pub async fn visible_members(
    core: &Core,
    backend: &dyn Backend,
    id: &GroupId,
) -> Result<Vec<Member>> {
    let members = members(core, id).await?;
    members.iter().try_for_each(|member| member.check_visible(backend))?;
    Ok(members)
}

/// `None` if the request belongs to no group. A job that a retry has replaced is still found.
pub async fn member_of(core: &Core, request: &RequestId) -> Result<Option<Member>> {
    let request = request.clone();
    core.journal.store.read(move |db| find(db, &request)).await
}

/// Like [`member_of`], and fails if the request belongs to no group.
pub async fn existing_member(core: &Core, request: &RequestId) -> Result<Member> {
    let unknown = || Error::new(Code::UnknownId, format!("No group has a job {request}."));
    member_of(core, request).await?.ok_or_else(unknown)
}

/// Like [`member_of`], for use on the store's threads.
pub fn find(db: &Connection, request: &RequestId) -> rusqlite::Result<Option<Member>> {
    db.prepare_cached(&format!("{SELECT} WHERE job.request_id = ?"))?
        .query_row([request], Member::from_row)
        .optional()
}

pub(super) fn select_members(db: &Connection, group: &GroupId) -> rusqlite::Result<Vec<Member>> {
    let query = format!("{SELECT} WHERE job.group_id = ? AND NOT is_replaced ORDER BY job.seq");
    db.prepare_cached(&query)?.query_map([&**group], Member::from_row)?.collect()
}

pub(super) fn parsed<T: FromStr>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let invalid =
        |_| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, "invalid".into());
    row.get_ref(column)?.as_str()?.parse().map_err(invalid)
}
