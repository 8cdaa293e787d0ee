//! Archiving and restoring threads. These tools serve the terminal, and no agent gets them.

pub mod group;
pub mod preview;
mod risk;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use self::risk::{Inspection, RiskCheck};
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::ThreadId;
use crate::core::journal::Entry;
use crate::core::view::{self, Render, View};
use crate::core::write::{Attempt, Reconciled, Request, Retry, WriteResult};
use crate::core::{Call, Caller, Error, Result, Write};
use crate::words;

pub const ARCHIVE: &str = "thread_archive";
pub const ABOUT: &str = "Archive a Cloud thread with its children, or restore them.";

#[derive(Clone, Copy, Debug, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum ArchiveCode {
    /// Archiving the thread could lose work. The message says why.
    #[strum(message = "--force archives it all the same.")]
    WorkAtRisk,
}

impl ArchiveCode {
    pub fn refusal(thread: &ThreadId, reason: &str) -> Error {
        Error::new(Self::WorkAtRisk, format!("{thread} was not archived. {reason}"))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Input {
    pub thread_id: ThreadId,
    /// False restores it.
    pub archived: bool,
    /// Archive it even if that can lose work.
    #[serde(default)]
    pub force: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Output {
    pub thread_id: ThreadId,
    pub archived: bool,
    /// The other threads that went with it.
    pub children: Vec<ThreadId>,
}

struct SetArchived {
    caller: Arc<Caller>,
    session: Arc<CloudroomSession>,
    input: Input,
}

pub async fn set_archived(
    session: Arc<CloudroomSession>,
    call: Call,
    input: Input,
) -> WriteResult<Output> {
    call.write(SetArchived { caller: call.caller.clone(), session, input }).await
}

impl Write for SetArchived {
    const TOOL: &'static str = ARCHIVE;
    const RETRY: Retry = Retry::Never;

    type Output = Output;

    fn request(&self) -> Request {
        Request {
            id: None,
            server: self.session.server.name().to_owned(),
            target: Some(self.input.thread_id.to_string()),
            arguments: json!(self.input),
        }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Output> {
        let (session, Input { thread_id, archived, force }) = (&self.session, &self.input);
        // No tell of roomd's can start a turn between the check and the archiving.
        let _lock = attempt.lock("thread", thread_id).await?;
        let inspection = Inspection::of(session, thread_id).await?;
        if inspection.details.thread.is_archived() == *archived {
            return Ok(self.output(Vec::new()));
        }
        if *archived && !force {
            let check = RiskCheck::new(session, &self.caller).await?;
            if let Some(reason) = check.of_family(&inspection).await? {
                return Err(ArchiveCode::refusal(thread_id, &reason));
            }
        }
        let changed =
            attempt.send((), session.transport.set_archived(thread_id, *archived, *force)).await?;
        for id in changed.iter().chain([thread_id]) {
            session.server.touch(id);
        }
        Ok(self.output(changed))
    }

    async fn reconcile(&self, _: &Entry) -> Result<Reconciled<Output>> {
        let (details, _) = self.session.inspect(&self.input.thread_id).await?;
        if details.thread.is_archived() == self.input.archived {
            return Ok(Reconciled::Happened(self.output(Vec::new())));
        }
        Ok(Reconciled::SafeToRepeat)
    }
}

impl SetArchived {
    fn output(&self, mut changed: Vec<ThreadId>) -> Output {
        let thread_id = self.input.thread_id.clone();
        changed.retain(|id| *id != thread_id);
        Output { thread_id, archived: self.input.archived, children: changed }
    }
}

impl Render for Output {
    fn view(&self) -> View {
        let verb = if self.archived { "Archived " } else { "Restored " };
        let mut line = words![verb, view::name(&self.thread_id)];
        if !self.children.is_empty() {
            line.0.extend(words![", with ", view::count(self.children.len(), "child thread")].0);
        }
        View::new().line(line)
    }
}
