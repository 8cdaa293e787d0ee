//! `id_complete`: from what the person typed to the thread, request, task or group that they mean.

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::{CloudroomSession, is_gone, is_outage};
use crate::backends::pi::board::Board;
use crate::core::journal::{Filter, RequestId};
use crate::core::view::{self, Render, View, inert};
use crate::core::{self, Call, Error, Result};
use crate::jobs::{Gaps, GroupId, JobId, JobName, TaskId, group};

pub const ABOUT: &str = "Complete the unique start of a thread, request, task or group id.";

/// How many characters Cloudroom puts after `thr_`.
const THREAD_ID_CHARS: usize = 10;

/// Stands for the newest job.
pub const LAST: &str = "last";

/// The field of an error that has the request id of a job without a thread.
pub const UNSENT_JOB: &str = "unsent_job";

const CANDIDATES: usize = 10;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Thread,
    Request,
    Task,
    Group,
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    #[schemars(length(min = 1, max = 50))]
    ids: Vec<String>,
    /// What they may be the ids of.
    #[schemars(length(min = 1))]
    kinds: Vec<Kind>,
}

#[derive(Serialize, Deserialize)]
pub struct Completed {
    pub ids: Vec<WholeId>,
    /// Where another id with the same start may be.
    #[serde(flatten)]
    pub gaps: Gaps,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WholeId {
    pub kind: Kind,
    pub id: String,
}

pub async fn complete(session: Arc<CloudroomSession>, _: Call, input: Input) -> Result<Completed> {
    session.server.cache().consistently(|| complete_all(&session, &input)).await
}

async fn complete_all(session: &CloudroomSession, input: &Input) -> Result<Completed> {
    let (mut ids, mut gaps) = (Vec::new(), Gaps::default());
    for typed in &input.ids {
        let search = Search { session, kinds: &input.kinds, typed: JobId::trim(typed) };
        let found = search.run(&mut gaps).await?;
        ids.push(search.as_wanted(found).await?);
    }
    Ok(Completed { ids, gaps })
}

struct Search<'a> {
    session: &'a CloudroomSession,
    kinds: &'a [Kind],
    typed: &'a str,
}

impl Search<'_> {
    async fn run(&self, gaps: &mut Gaps) -> Result<WholeId> {
        // An empty shell variable must not come to mean the only thread there is.
        if self.typed.split_once('_').map_or(self.typed, |(_, rest)| rest).is_empty() {
            return Err(Error::invalid("id", "must not be empty"));
        }
        if self.typed == LAST {
            return super::last::find(self.session, self.kinds).await;
        }
        if let Some(whole) = self.as_whole() {
            return Ok(whole);
        }
        let mut named = self.jobs_of_that_name(gaps).await;
        match named.len() {
            0 => {}
            1 => return Ok(named.remove(0)),
            _ => return Err(self.ambiguous(&named, "open groups have a job called")),
        }
        let mut candidates = self.threads(gaps).await?;
        match self.in_journal().await {
            Ok(more) => candidates.extend(more),
            Err(error) if candidates.is_empty() => return Err(error),
            Err(error) => gaps.note_journal_error(&error),
        }
        if let Some(exact) = candidates.iter().find(|candidate| candidate.id == self.typed) {
            return Ok(exact.clone());
        }
        // A thread's own id comes first, so that more requests never make its start ambiguous.
        if candidates.is_empty() && self.takes_request_for_thread() {
            candidates = self.requests().await?;
        }
        match candidates.len() {
            0 => {
                self.refuse_group().await?;
                self.unlisted_thread(gaps).await
            }
            1 => Ok(candidates.remove(0)),
            _ => Err(self.ambiguous(&candidates, "start with")),
        }
    }

    /// A whole id is taken as it is, so it works with what roomd has never seen.
    fn as_whole(&self) -> Option<WholeId> {
        let thread = self.as_thread().filter(|id| **id == *self.typed);
        let kind = if thread.is_some_and(|id| id.len() >= ThreadId::PREFIX.len() + THREAD_ID_CHARS)
        {
            Kind::Thread
        } else {
            self.typed.parse::<RequestId>().ok().map(|_| Kind::Request)?
        };
        let is_wanted = self.kinds.contains(&kind) || self.takes_request_for_thread();
        is_wanted.then(|| WholeId { kind, id: self.typed.to_owned() })
    }

    fn takes_request_for_thread(&self) -> bool {
        self.kinds.contains(&Kind::Thread) && !self.kinds.contains(&Kind::Request)
    }

    /// Gives a request's thread, where the command takes no request.
    async fn as_wanted(&self, found: WholeId) -> Result<WholeId> {
        if found.kind != Kind::Request || !self.takes_request_for_thread() {
            return Ok(found);
        }
        let request = found.id.parse().map_err(|rule| Error::invalid("id", rule))?;
        let thread = match self.session.thread_of_request(&request).await {
            Err(error) if error.is(core::Code::UnknownId) => {
                return Err(self.without_thread(&request).await?.unwrap_or(error));
            }
            thread => thread?,
        };
        Ok(WholeId { kind: Kind::Thread, id: thread.to_string() })
    }

    /// The error for a job of a group that has not started. `None` for any other request.
    async fn without_thread(&self, request: &RequestId) -> Result<Option<Error>> {
        let member = group::member_of(self.session.server.core, request).await?;
        Ok(member.filter(|job| job.thread_id.is_none()).map(|job| {
            let (name, group) = (&job.name, &job.group);
            let message = format!("{name} of {group} has not been sent, so it has no thread.");
            Error::new(core::Code::UnknownId, message)
                .with(UNSENT_JOB, request)
                .guide(format!("`roomd show {group}` says why."))
        }))
    }

    fn as_thread(&self) -> Option<ThreadId> {
        let is_other =
            [TaskId::PREFIX, GroupId::PREFIX].iter().any(|it| self.typed.starts_with(it));
        if !self.kinds.contains(&Kind::Thread) || is_other {
            return None;
        }
        let rest = self.typed.strip_prefix(ThreadId::PREFIX).unwrap_or(self.typed);
        format!("{}{rest}", ThreadId::PREFIX).parse().ok()
    }

    /// In an old list, a start may seem unique that no longer is. So the list is read first, and the
    /// cache has to do only if Cloudroom cannot be read.
    async fn threads(&self, gaps: &mut Gaps) -> Result<Vec<WholeId>> {
        let Some(start) = self.as_thread() else { return Ok(Vec::new()) };
        let server = self.session.server;
        // One outage is waited for once, however many ids there are.
        if !gaps.stale {
            match server.unless_slow(server.refresh_list(&self.session.transport)).await {
                Err(down) if is_outage(&down) => gaps.note_outage(&down),
                refreshed => refreshed?,
            }
        }
        gaps.skipped_threads = server.skipped_threads();
        let ids = server.cache().ids_starting(server.name(), &start).await?;
        Ok(ids.into_iter().map(|id| WholeId { kind: Kind::Thread, id }).collect())
    }

    async fn requests(&self) -> Result<Vec<WholeId>> {
        let (prefix, limit) = (Some(self.typed.to_owned()), Some(CANDIDATES));
        let filter = Filter { prefix, limit, ..Filter::default() };
        let core = self.session.server.core;
        let entries = core.journal.list(filter).await?;
        let mut ids = BTreeSet::from_iter(entries.iter().map(|entry| entry.id.to_string()));
        // A job of a batch has no entry until it is sent.
        ids.extend(group::job_ids_starting(core, self.typed.into(), CANDIDATES).await?);
        Ok(ids.into_iter().map(|id| WholeId { kind: Kind::Request, id }).collect())
    }

    async fn requests_and_tasks(&self) -> Result<Vec<WholeId>> {
        let server = self.session.server;
        let mut found = Vec::new();
        if self.kinds.contains(&Kind::Request) {
            found = self.requests().await?;
        }
        if self.kinds.contains(&Kind::Task) {
            let is_meant = |id: &String| {
                id.starts_with(self.typed) && self.typed.contains('_')
                    || id.split_once('_').is_some_and(|(_, rest)| rest.starts_with(self.typed))
            };
            let tasks = Board::of(server.core).list().await?;
            let ids = tasks.iter().map(|task| task.id.to_string());
            found.extend(ids.filter(is_meant).map(|id| WholeId { kind: Kind::Task, id }));
        }
        Ok(found)
    }

    async fn in_journal(&self) -> Result<Vec<WholeId>> {
        let mut found = self.requests_and_tasks().await?;
        if self.kinds.contains(&Kind::Group) {
            found.extend(self.groups().await?);
        }
        Ok(found)
    }

    async fn groups(&self) -> Result<Vec<WholeId>> {
        let rest = self.typed.strip_prefix(GroupId::PREFIX).unwrap_or(self.typed);
        let start = format!("{}{rest}", GroupId::PREFIX);
        let ids = group::ids_starting(self.session.server.core, start, CANDIDATES).await?;
        Ok(ids.into_iter().map(|id| WholeId { kind: Kind::Group, id }).collect())
    }

    /// A whole name comes before the start of an id, since tables show jobs by their names.
    async fn jobs_of_that_name(&self, gaps: &mut Gaps) -> Vec<WholeId> {
        let takes_job = self.kinds.contains(&Kind::Request) || self.kinds.contains(&Kind::Thread);
        let (Ok(name), true) = (self.typed.parse::<JobName>(), takes_job) else {
            return Vec::new();
        };
        let server = self.session.server;
        let ids = group::jobs_named(server.core, server.name(), name).await;
        let ids = ids.inspect_err(|error| gaps.note_journal_error(error)).unwrap_or_default();
        ids.into_iter().map(|id| WholeId { kind: Kind::Request, id }).collect()
    }

    /// Fails if a group was given to a command that takes none, and says what to give in its place.
    async fn refuse_group(&self) -> Result<()> {
        if !self.typed.starts_with(GroupId::PREFIX) {
            return Ok(());
        }
        let Some(WholeId { id, .. }) = self.groups().await?.pop() else { return Ok(()) };
        let id: GroupId = id.parse().map_err(|rule| Error::invalid("id", rule))?;
        let members = group::visible_members(self.session.server.core, self.session, &id).await?;
        let sent = members
            .iter()
            .filter_map(|job| Some(format!("{} ({})", job.name, job.thread_id.as_ref()?)));
        let jobs = Vec::from_iter(sent.take(CANDIDATES)).join(", ");
        let listing = format!("`roomd show {id}` lists its jobs.");
        let guidance = match jobs.as_str() {
            "" => listing,
            _ => format!("Give a name or a thread: {jobs}. {listing}"),
        };
        let rule = format!("{id} is a group, and this command takes a single job");
        Err(Error::invalid("id", rule).guide(guidance))
    }

    /// A thread may exist without being listed, so Cloudroom is asked for this one by name.
    async fn unlisted_thread(&self, gaps: &Gaps) -> Result<WholeId> {
        let kinds: Vec<&str> = self.kinds.iter().map(<&str>::from).collect();
        let kinds = kinds.join(" or ").replacen(" or ", ", ", kinds.len().saturating_sub(2));
        let message = format!("No {kinds} has an id that starts with {}.", self.shown());
        let unknown = Error::new(core::Code::UnknownId, message);
        if let Some(reason) = &gaps.stale_reason {
            let unknown = unknown.with("stale", true).with("stale_reason", reason);
            return Err(unknown.guide(format!("Only cached threads were searched. {reason}")));
        }
        let unknown = match gaps.skipped_threads {
            0 => unknown.guide("`roomd ls` and `roomd requests` show the ids."),
            skipped => unknown.with("skipped_threads", skipped).guide(format!(
                "{skipped} of Cloudroom's threads could not be read, and so not searched. \
                 Give the whole id."
            )),
        };
        let Some(id) = self.as_thread() else { return Err(unknown) };
        match self.session.show(&id).await {
            Err(error) if is_gone(&error) => Err(unknown),
            shown => shown.map(|_| WholeId { kind: Kind::Thread, id: id.to_string() }),
        }
    }

    fn ambiguous(&self, candidates: &[WholeId], relation: &str) -> Error {
        let ids: Vec<&str> = candidates.iter().take(CANDIDATES).map(|one| &*one.id).collect();
        let among = if ids.len() == CANDIDATES { ", among them" } else { "" };
        let rule = format!("several {relation} {}{among}: {}", self.shown(), ids.join(", "));
        Error::invalid("id", rule).with("candidates", ids).guide("Type more of one of these ids.")
    }

    fn shown(&self) -> String {
        inert::excerpt(self.typed, 40).into()
    }
}

impl Render for Completed {
    fn view(&self) -> View {
        self.gaps.view().list(self.ids.iter().map(|whole| view::name(&whole.id)))
    }
}
