//! The two ways to reach Cloudroom. A transport only carries; every rule sits above it.

mod cli;
mod http;

use async_trait::async_trait;
use serde_json::Value;

pub use self::cli::Cli;
use super::Code;
use super::catalog::Catalog;
use super::model::{
    Delivery, Event, Interaction, Output, Project, Queued, Shown, ThreadList, WholeThread,
};
use super::names::{
    Branch, Mode, Model, ProjectId, Prompt, Provider, ReasoningLevel, ThreadId, Title,
};
use super::settings::TransportKind;
use super::work::{ChangedFile, ChangedFiles, Patch, Position, Status};
use crate::core::{Error, Result};

pub struct NewThread<'a> {
    pub key: &'a str,
    pub project: &'a ProjectId,
    pub prompt: &'a Prompt,
    pub title: Option<&'a Title>,
    pub base_branch: Option<&'a Branch>,
    pub provider: &'a Provider,
    pub model: &'a Model,
    pub reasoning_level: ReasoningLevel,
}

pub struct NewSettings<'a> {
    /// Only if it changes.
    pub provider: Option<&'a str>,
    pub model: &'a str,
    /// Without one, Cloudroom keeps the thread's level, or takes the nearest that the model has.
    pub reasoning_level: Option<&'a str>,
}

/// It names no model: Cloudroom checks that before the key, which would break a replay.
#[derive(Clone, Copy)]
pub struct NewMessage<'a> {
    pub key: Option<&'a str>,
    pub prompt: &'a Prompt,
    pub mode: Mode,
    pub reasoning_level: &'a str,
}

/// Events in rising order.
pub struct Page {
    pub events: Vec<Event>,
    /// Whether there may be more in the direction that was read.
    pub is_full: bool,
}

/// An error from a write has `outcome_unknown` unless nothing can have happened.
#[async_trait]
pub trait Transport: Send + Sync {
    fn kind(&self) -> TransportKind;

    /// The error for an answer that makes no sense.
    fn nonsense(&self, what: &str) -> Error;

    /// False once it is known that a message cannot carry a key.
    fn takes_keys(&self) -> bool {
        true
    }

    /// Fails if the server is down, where a write could not tell that from a lost answer.
    async fn check_reachable(&self) -> Result<()> {
        Ok(())
    }

    async fn show(&self, thread: &ThreadId) -> Result<Shown>;
    async fn output(&self, thread: &ThreadId) -> Result<Output>;
    async fn queue(&self, thread: &ThreadId) -> Result<Vec<Queued>>;
    async fn interactions(&self, thread: &ThreadId) -> Result<Vec<Interaction>>;
    /// As many as is convenient, unless there is a `limit`.
    async fn events_after(&self, thread: &ThreadId, seq: u64, limit: Option<usize>)
    -> Result<Page>;
    /// Every thread, archived ones too. Older servers include the local ones.
    async fn threads(&self) -> Result<ThreadList>;
    async fn project(&self, project: &ProjectId) -> Result<Project>;
    async fn projects(&self) -> Result<Vec<Project>>;
    async fn catalog(&self) -> Result<Catalog>;

    async fn spawn(&self, thread: NewThread<'_>) -> Result<WholeThread>;
    async fn retry_start(&self, thread: &ThreadId) -> Result<()>;
    async fn update(&self, thread: &ThreadId, settings: NewSettings<'_>) -> Result<()>;
    async fn tell(&self, thread: &ThreadId, message: NewMessage<'_>) -> Result<Value>;
    async fn stop(&self, thread: &ThreadId) -> Result<Value>;

    /// The newest events before `seq`, or the newest of all.
    async fn events_before(&self, _thread: &ThreadId, _seq: Option<u32>) -> Result<Page> {
        Err(unsupported("read events backwards"))
    }

    async fn delivery(&self, _thread: &ThreadId, _key: &str) -> Result<Delivery> {
        Ok(Delivery::NotKnown)
    }

    async fn cancel_queued(&self, _thread: &ThreadId, _message: &str) -> Result<()> {
        Err(unsupported("cancel a queued message"))
    }

    /// Compared with the thread's base branch.
    async fn git_status(&self, _thread: &ThreadId) -> Result<Status> {
        Err(unsupported("read a thread's branch"))
    }

    async fn position(&self, _thread: &ThreadId) -> Result<Option<Position>> {
        Err(unsupported("read a thread's branch"))
    }

    /// Committed or not.
    async fn changed_files(&self, _thread: &ThreadId, _base: &str) -> Result<ChangedFiles> {
        Err(unsupported("read a thread's changes"))
    }

    async fn patches(
        &self,
        _thread: &ThreadId,
        _base: &str,
        _files: &[ChangedFile],
    ) -> Result<Vec<Patch>> {
        Err(unsupported("read a thread's changes"))
    }
}

pub fn unsupported(what: &str) -> Error {
    Error::new(Code::UnsupportedByTransport, format!("room-cli cannot {what}."))
}

impl Page {
    fn checked(
        transport: &dyn Transport,
        events: Vec<Event>,
        after: u64,
        limit: usize,
    ) -> Result<Self> {
        let rises = events.first().is_none_or(|first| u64::from(first.seq) > after)
            && events.is_sorted_by(|earlier, later| earlier.seq < later.seq);
        if !rises || events.len() > limit {
            return Err(transport.nonsense("a page of events that is too long or out of order"));
        }
        Ok(Self { is_full: events.len() == limit, events })
    }
}
