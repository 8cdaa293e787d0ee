//! The two ways to reach Cloudroom. A transport only sends requests and parses answers. The rules
//! are in the code that uses it.

mod cli;
mod http;
pub mod pages;
mod retry;

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use self::cli::Cli;
use self::pages::{Bound, Page};
use super::Code;
use super::account::{SignInAnswer, ThreadCredits};
use super::answers::{StopAnswer, TellAnswer};
use super::attachments::Part;
use super::catalog::Catalog;
use super::model::{
    Child, Delivery, Event, Interaction, MaybeReadable, Output, Project, Queued, ThreadDetails,
    ThreadList, WholeThread,
};
use super::names::{
    Branch, Mode, Model, ProjectId, Prompt, Provider, ReasoningLevel, ThreadId, Title,
};
use super::settings::TransportKind;
use super::work::{ChangedFile, ChangedFiles, Patch, Position, ReadMode, Status};
use crate::core::{Error, Result};

pub struct NewThread<'a> {
    pub key: &'a str,
    pub project: &'a ProjectId,
    pub prompt: &'a Prompt,
    /// What follows the prompt. Only the HTTP transport takes any.
    pub parts: &'a [Part],
    pub title: Option<&'a Title>,
    pub base_branch: Option<&'a Branch>,
    pub provider: &'a Provider,
    pub model: &'a Model,
    pub reasoning_level: ReasoningLevel,
    /// Only the HTTP transport can fork.
    pub fork: Option<&'a ForkPoint>,
}

/// A fork takes the source's conversation up to the end of the turn that holds `last_seq`.
#[derive(Clone, Serialize, Deserialize)]
pub struct ForkPoint {
    pub source: ThreadId,
    pub last_seq: u32,
}

pub struct NewSettings<'a> {
    /// Only if it changes.
    pub provider: Option<&'a str>,
    pub model: &'a str,
    /// Without one, Cloudroom keeps the thread's level, or takes the nearest that the model has.
    pub reasoning_level: Option<&'a str>,
}

/// It names no model. Cloudroom checks the model before it looks up the key, so a retry could be
/// refused after the thread's model had changed.
#[derive(Clone, Copy)]
pub struct NewMessage<'a> {
    pub key: Option<&'a str>,
    pub prompt: &'a Prompt,
    /// What follows the prompt. Only the HTTP transport takes any.
    pub parts: &'a [Part],
    pub mode: Mode,
    pub reasoning_level: &'a str,
}

/// An error from a write has `outcome_unknown` unless nothing can have happened.
#[async_trait]
pub trait Transport: Send + Sync {
    fn kind(&self) -> TransportKind;

    /// The error for an answer that makes no sense.
    fn invalid_response(&self, what: &str) -> Error;

    /// How long a read may go without an answer before callers are given what was last known.
    fn stall_limit(&self) -> Duration;

    /// How many events are asked for at once.
    fn events_per_page(&self) -> usize;

    /// False once it is known that a message cannot carry a key.
    fn takes_keys(&self) -> bool {
        true
    }

    /// Fails if the server is down. It is needed where a failed write would not show whether it
    /// was sent.
    async fn check_reachable(&self) -> Result<()> {
        Ok(())
    }

    async fn show(&self, thread: &ThreadId) -> Result<ThreadDetails>;
    async fn output(&self, thread: &ThreadId) -> Result<Output>;
    async fn queue(&self, thread: &ThreadId) -> Result<Vec<Queued>>;
    async fn interactions(&self, thread: &ThreadId) -> Result<Vec<Interaction>>;
    /// One request for events. [`Self::events_after`] and [`Self::events_before`] build on it.
    async fn event_rows(
        &self,
        thread: &ThreadId,
        bound: Bound,
        limit: usize,
    ) -> Result<Vec<MaybeReadable<Event>>>;
    /// The threads that have this parent. Older servers add others.
    async fn child_rows(&self, parent: &ThreadId) -> Result<Vec<MaybeReadable<Child>>>;
    /// Every thread, archived ones too. Older servers include the local ones.
    async fn threads(&self) -> Result<ThreadList>;
    async fn project(&self, project: &ProjectId) -> Result<Project>;
    async fn projects(&self) -> Result<Vec<Project>>;
    async fn catalog(&self) -> Result<Catalog>;

    async fn spawn(&self, thread: NewThread<'_>) -> Result<WholeThread>;
    async fn retry_start(&self, thread: &ThreadId) -> Result<()>;
    async fn update(&self, thread: &ThreadId, settings: NewSettings<'_>) -> Result<()>;
    async fn tell(&self, thread: &ThreadId, message: NewMessage<'_>) -> Result<TellAnswer>;
    async fn stop(&self, thread: &ThreadId) -> Result<StopAnswer>;

    /// One page of events, or at most `limit` of them.
    async fn events_after(
        &self,
        thread: &ThreadId,
        seq: u64,
        limit: Option<usize>,
    ) -> Result<Page> {
        pages::read(self, thread, Bound::After(seq), limit).await
    }

    /// Likewise, the newest events before `seq`, or the newest of all.
    async fn events_before(
        &self,
        thread: &ThreadId,
        seq: Option<u32>,
        limit: Option<usize>,
    ) -> Result<Page> {
        pages::read(self, thread, Bound::Before(seq), limit).await
    }

    async fn children(&self, parent: &ThreadId) -> Result<Vec<Child>> {
        let mut children = Vec::new();
        for row in self.child_rows(parent).await? {
            match row {
                MaybeReadable::Readable(child)
                    if child.parent_thread_id.as_deref() == Some(parent) =>
                {
                    children.push(child);
                }
                // It may still be running, so leaving it out could end its parent's job too soon.
                MaybeReadable::Unreadable(raw)
                    if pages::field::<ThreadId>(Some(&raw), &["parentThreadId"]).as_ref()
                        == Some(parent) =>
                {
                    children.extend(pages::field(Some(&raw), &["id"]).map(Child::unreadable));
                }
                _ => {}
            }
        }
        Ok(children)
    }

    /// `account` is Cloudroom's name for a provider's sign-in.
    async fn sign_in(&self, _account: &str) -> Result<SignInAnswer> {
        Err(unsupported("read a sign-in"))
    }

    async fn credits(&self, _thread: &ThreadId) -> Result<ThreadCredits> {
        Err(unsupported("read a thread's credits"))
    }

    async fn delivery(&self, _thread: &ThreadId, _key: &str) -> Result<Delivery> {
        Ok(Delivery::NotKnown)
    }

    async fn cancel_queued(&self, _thread: &ThreadId, _message: &str) -> Result<()> {
        Err(unsupported("cancel a queued message"))
    }

    /// Those that are not archived.
    async fn side_chats(&self, _source: &ThreadId) -> Result<Vec<ThreadId>> {
        Err(unsupported("list a thread's side chats"))
    }

    /// Takes the thread's descendants along. Gives the threads that Cloudroom says it changed.
    /// A newer Cloudroom archives those that are at work only with `force`.
    async fn set_archived(
        &self,
        _thread: &ThreadId,
        _archived: bool,
        _force: bool,
    ) -> Result<Vec<ThreadId>> {
        Err(unsupported("archive or restore a thread for roomd"))
    }

    /// Compared with the thread's base branch.
    async fn git_status(&self, _thread: &ThreadId) -> Result<Status> {
        Err(unsupported("read a thread's branch"))
    }

    async fn position(&self, _thread: &ThreadId) -> Result<Option<Position>> {
        Err(unsupported("read a thread's branch"))
    }

    /// Committed or not.
    async fn changed_files(
        &self,
        _thread: &ThreadId,
        _base: &str,
        _mode: ReadMode,
    ) -> Result<ChangedFiles> {
        Err(unsupported("read a thread's changes"))
    }

    async fn patches(
        &self,
        _thread: &ThreadId,
        _base: &str,
        _files: &[ChangedFile],
        _mode: ReadMode,
    ) -> Result<Vec<Patch>> {
        Err(unsupported("read a thread's changes"))
    }

    /// A regular file as it is on the sandbox's disk. `path` is from the top of the checkout.
    async fn file(&self, _thread: &ThreadId, _path: &str, _mode: ReadMode) -> Result<Vec<u8>> {
        Err(unsupported("read a thread's files"))
    }
}

/// For a successful answer to a write that does not say that `what` was accepted.
fn unconfirmed(transport: &dyn Transport, what: &str) -> Error {
    transport.invalid_response(&format!("no sign that the {what} was accepted")).unknown_if(true)
}

pub fn unsupported(what: &str) -> Error {
    Error::new(Code::UnsupportedByTransport, format!("room-cli cannot {what}."))
}
