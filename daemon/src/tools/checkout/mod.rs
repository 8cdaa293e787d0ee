//! `thread_checkout`: a thread's work, in a worktree beside the caller's repository.
//!
//! The branch is untrusted. It is fetched, then scanned without being written out, and from there
//! on only its commit id is used. A risky one needs consent, which names that id.

pub mod clean;
pub mod doctor;
pub mod group;
pub mod patch;
mod report;
mod sandbox;
pub mod saved;
mod steps;
mod unpushed;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use self::group::CheckoutGroup;
use self::report::{Output, PATHS_IN_RESULT};
use self::sandbox::Sandbox;
use self::steps::Inspected;
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::ThreadId;
use crate::core::view::{Render, View};
use crate::core::write::{Attempt, Request, WriteResult};
use crate::core::{Call, Caller, Code, Error, Result, Write};
use crate::jobs::GroupId;

pub const CHECKOUT: &str = "thread_checkout";
pub const ABOUT: &str = "Bring a thread's work, pushed or not, into a worktree beside this repository, \
    and return its path. Your own tree does not change. Call again for new work.";

#[derive(Clone, Copy, Debug, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum CheckoutCode {
    BranchNotPushed,
    BranchBehind,
    BranchUnusable,
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    thread_id: Option<ThreadId>,
    /// Instead, every completed thread of this group.
    group: Option<GroupId>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    Thread(Box<Output>),
    Group(group::Output),
}

impl Render for Outcome {
    fn view(&self) -> View {
        match self {
            Self::Thread(output) => output.view(),
            Self::Group(output) => output.view(),
        }
    }
}

struct Checkout {
    caller: Arc<Caller>,
    session: Arc<CloudroomSession>,
    thread: ThreadId,
}

pub async fn checkout(
    session: Arc<CloudroomSession>,
    call: Call,
    input: Input,
) -> WriteResult<Outcome> {
    let call = with_callers_timeout(call);
    let caller = call.caller.clone();
    let result = match (input.thread_id, input.group) {
        (Some(thread), None) => {
            let result = call.write(Checkout { caller, session, thread }).await;
            result.map(|done| done.map(|output| Outcome::Thread(Box::new(output))))
        }
        (None, Some(group)) => {
            let result = call.write(CheckoutGroup { caller, session, group }).await;
            let fit = |all: group::Output| if call.caller.is_person() { all } else { all.fitted() };
            result.map(|done| done.map(fit).map(Outcome::Group))
        }
        (None, None) => {
            Err(Error::invalid("thread_id", "is required, unless group is given").into())
        }
        (Some(_), Some(_)) => Err(Error::invalid("group", "cannot be given with thread_id").into()),
    };
    result.map_err(|failure| {
        failure.map(|error| {
            if error.is(Code::Timeout) {
                error.guide("Call again. If the fetch is too slow, `roomd checkout` waits longer.")
            } else {
                error
            }
        })
    })
}

/// The terminal allows more time than an agent's call has.
fn with_callers_timeout(call: Call) -> Call {
    match call.wait_limit {
        Some(timeout) => call.with_timeout(timeout),
        None => call,
    }
}

/// The server is `git`, because nothing is written to Cloudroom.
fn request(session: &CloudroomSession, target: &str) -> Request {
    let arguments = json!({ "cloudroom": session.server.name() });
    Request { id: None, server: "git".into(), target: Some(target.to_owned()), arguments }
}

impl Write for Checkout {
    const TOOL: &'static str = CHECKOUT;
    const REPLAYS: bool = false;

    type Output = Output;

    fn request(&self) -> Request {
        request(&self.session, &self.thread)
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Output> {
        let sandbox = Sandbox::read(&self.session, &self.thread).await?;
        let mut repository = sandbox.find_clone(&self.caller).await?;
        let _lock = steps::lock(&mut repository, attempt).await?;

        let work = Inspected::new(&repository, sandbox).await?;
        if work.needs_consent() {
            let named = report::sample(&work.scan.risks, PATHS_IN_RESULT);
            let with_paths = |error: Error| {
                error.with("commit", work.source().commit).with("risky_paths", named)
            };
            attempt.consent(report::question(&work)).await.map_err(with_paths)?;
        }
        if work.writes_files() {
            // A retry inspects the worktree again, so the outcome is never unknown.
            attempt.prepare(work.apply(&repository)).await?;
        }
        work.output(&repository).await
    }
}
