//! `id_complete`: from what the person typed to the thread, request or task that they mean.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::core::journal::{Filter, RequestId};
use crate::core::view::{self, Render, View, inert};
use crate::core::{self, Call, Error, Result};
use crate::toolsets::cloudroom::names::ThreadId;
use crate::toolsets::cloudroom::{Code, Room, is_gone};

pub const ABOUT: &str = "Complete the unique start of a thread, request or task id.";

const THREAD_MARK: &str = "thr_";

/// How many characters Cloudroom puts after the mark.
const THREAD_ID_CHARS: usize = 10;

const CANDIDATES: usize = 10;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Thread,
    Request,
    Task,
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
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WholeId {
    pub kind: Kind,
    pub id: String,
}

pub async fn complete(room: Arc<Room>, call: Call, input: Input) -> Result<Completed> {
    let mut ids = Vec::new();
    for typed in &input.ids {
        let typed = typed.trim();
        let typed = typed.strip_prefix("@thread:").unwrap_or(typed);
        ids.push(Search { room: &room, call: &call, kinds: &input.kinds, typed }.run().await?);
    }
    Ok(Completed { ids })
}

struct Search<'a> {
    room: &'a Room,
    call: &'a Call,
    kinds: &'a [Kind],
    typed: &'a str,
}

impl Search<'_> {
    async fn run(&self) -> Result<WholeId> {
        // An empty shell variable must not come to mean the only thread there is.
        if self.typed.split_once('_').map_or(self.typed, |(_, rest)| rest).is_empty() {
            return Err(Error::invalid("id", "must not be empty"));
        }
        if let Some(whole) = self.as_whole() {
            return Ok(whole);
        }
        let outage = self.refresh_threads().await?;
        let mut candidates = self.candidates().await?;
        if let Some(exact) = candidates.iter().find(|candidate| candidate.id == self.typed) {
            return Ok(exact.clone());
        }
        match candidates.len() {
            0 => self.unlisted_thread(outage).await,
            1 => Ok(candidates.remove(0)),
            _ => Err(self.ambiguous(&candidates)),
        }
    }

    /// A whole id is taken as it is, so it works with what roomd has never seen.
    fn as_whole(&self) -> Option<WholeId> {
        let thread = self.as_thread().filter(|id| **id == *self.typed);
        let kind = if thread.is_some_and(|id| id.len() >= THREAD_MARK.len() + THREAD_ID_CHARS) {
            Kind::Thread
        } else {
            self.typed.parse::<RequestId>().ok().map(|_| Kind::Request)?
        };
        self.kinds.contains(&kind).then(|| WholeId { kind, id: self.typed.to_owned() })
    }

    fn as_thread(&self) -> Option<ThreadId> {
        let is_task = self.call.caller.jobs().iter().any(|jobs| jobs.owns(self.typed));
        let rest = self.typed.strip_prefix(THREAD_MARK).unwrap_or(self.typed);
        let id = format!("{THREAD_MARK}{rest}").parse().ok();
        id.filter(|_| self.kinds.contains(&Kind::Thread) && !is_task)
    }

    /// In an old list, a start may seem unique that no longer is. Gives the error if Cloudroom is
    /// down, when the cache will do, because nothing can be sent either.
    async fn refresh_threads(&self) -> Result<Option<Error>> {
        if self.as_thread().is_none() {
            return Ok(None);
        }
        match self.room.server.refresh_list(&*self.room.transport).await {
            Err(down) if down.is(Code::CloudroomUnreachable) => Ok(Some(down)),
            refreshed => refreshed.map(|()| None),
        }
    }

    async fn candidates(&self) -> Result<Vec<WholeId>> {
        let server = self.room.server;
        let mut found = Vec::new();
        let mut add = |kind, id| found.push(WholeId { kind, id });
        if let Some(start) = self.as_thread() {
            let threads = server.cache().ids_starting(server.name(), &start).await?;
            threads.into_iter().for_each(|id| add(Kind::Thread, id));
        }
        if self.kinds.contains(&Kind::Request) {
            let (prefix, limit) = (Some(self.typed.to_owned()), Some(CANDIDATES));
            let entries = server.core.journal.list(Filter { prefix, limit, ..Filter::default() });
            entries.await?.iter().for_each(|entry| add(Kind::Request, entry.id.to_string()));
        }
        if self.kinds.contains(&Kind::Task) {
            let is_meant = |id: &String| {
                id.starts_with(self.typed) && self.typed.contains('_')
                    || id.split_once('_').is_some_and(|(_, rest)| rest.starts_with(self.typed))
            };
            for jobs in self.call.caller.jobs() {
                let ids = jobs.list().await?.into_iter().map(|job| job.id);
                ids.filter(is_meant).for_each(|id| add(Kind::Task, id));
            }
        }
        Ok(found)
    }

    /// A thread may exist without being listed, so Cloudroom is asked for this one by name.
    async fn unlisted_thread(&self, outage: Option<Error>) -> Result<WholeId> {
        let kinds: Vec<&str> = self.kinds.iter().map(<&str>::from).collect();
        let kinds = kinds.join(" or ").replacen(" or ", ", ", kinds.len().saturating_sub(2));
        let message = format!("No {kinds} has an id that starts with {}.", self.shown());
        let unknown = Error::new(core::Code::UnknownId, message);
        if let Some(outage) = outage {
            return Err(unknown.guide(format!("Only cached threads were searched. {outage}")));
        }
        let unknown = unknown.guide("`roomd ls` and `roomd requests` show the ids.");
        let Some(id) = self.as_thread() else { return Err(unknown) };
        match self.room.show(&id).await {
            Err(error) if is_gone(&error) || error.is(Code::CliFailed) => Err(unknown),
            shown => shown.map(|_| WholeId { kind: Kind::Thread, id: id.to_string() }),
        }
    }

    fn ambiguous(&self, candidates: &[WholeId]) -> Error {
        let ids: Vec<&str> = candidates.iter().take(CANDIDATES).map(|one| &*one.id).collect();
        let among = if ids.len() == CANDIDATES { ", among them" } else { "" };
        let rule = format!("several start with {}{among}: {}", self.shown(), ids.join(", "));
        Error::invalid("id", rule).with("candidates", ids).guide("Type more of the id.")
    }

    fn shown(&self) -> String {
        inert::excerpt(self.typed, 40).into()
    }
}

impl Render for Completed {
    fn view(&self) -> View {
        View::new().list(self.ids.iter().map(|whole| view::name(&whole.id)))
    }
}
