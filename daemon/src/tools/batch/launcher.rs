//! Sends a job of a batch to Cloudroom, as the spawn or the tell that it stands for.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::instruction::{Instruction, Start};
use crate::backends::cloudroom::message::SPAWN;
use crate::backends::cloudroom::names::PROMPT_BYTES;
use crate::backends::cloudroom::{CloudroomSession, Code, UpstreamCode, is_outage};
use crate::core::journal::Entry;
use crate::core::write::{Recoverable, Writer};
use crate::core::{self, Core, Error, Result, Write};
use crate::jobs::Backend;
use crate::jobs::scheduler::{Launcher, Outgoing, prompt};
use crate::tools::files::Attachments;
use crate::tools::threads::spawn::Spawn;
use crate::tools::threads::tell::Tell;

struct CloudroomLauncher(Arc<CloudroomSession>);

pub fn connect(core: &'static Core, policy: Value) -> Result<Arc<dyn Launcher>> {
    let session = CloudroomSession::with_policy(core, parse(policy)?);
    Ok(Arc::new(CloudroomLauncher(Arc::new(session))))
}

#[async_trait]
impl Launcher for CloudroomLauncher {
    fn backend(&self) -> Arc<dyn Backend> {
        self.0.clone()
    }

    fn timeout(&self) -> Duration {
        self.0.settings.timeout
    }

    fn max_running(&self) -> usize {
        self.0.settings.max_running
    }

    async fn send(&self, job: Outgoing, writer: &Writer) -> Result<()> {
        let (session, instruction) = (self.0.clone(), parse::<Instruction>(job.instruction)?);
        let mut input = json!(instruction.agent);
        input["prompt"] =
            prompt::with_answers(&instruction.text(), &job.answers, PROMPT_BYTES).into();
        let attachments = Attachments::from(instruction.attached);
        let no_thread =
            || Error::new(core::Code::UnknownId, "The job that it continues has no thread.");
        match instruction.start {
            Start::Tell(_) => {
                input["thread_id"] = json!(job.source.ok_or_else(no_thread)?);
                return write(writer, Tell::new(session, parse(input)?).attaching(attachments))
                    .await;
            }
            Start::Fork(_) => input["fork"] = json!(job.source.ok_or_else(no_thread)?),
            Start::Afresh { github_repo, base_branch } => {
                input["github_repo"] = json!(github_repo);
                input["base_branch"] = json!(base_branch);
            }
        }
        input["title"] = json!(job.title);
        write(writer, Spawn::new(session, parse(input)?)?.attaching(attachments)).await
    }

    async fn repeat(&self, entry: &Entry, writer: &Writer) -> Result<()> {
        let session = self.0.clone();
        let arguments: Value =
            session.server.core.journal.arguments(entry).await?.unwrap_or_default();
        let attachments = Attachments::kept_in(&arguments);
        if entry.tool == SPAWN {
            write(writer, Spawn::restore(session, parse(arguments)?).attaching(attachments)).await
        } else {
            write(writer, Tell::restore(session, parse(arguments)?).attaching(attachments)).await
        }
    }

    fn is_temporary(&self, error: &Error) -> bool {
        if let Some(status) = error.http_status().filter(|status| *status >= 400) {
            // An answer without a code is not Cloudroom's, and a 401 means that it has restarted.
            let may_pass = UpstreamCode::of(error)
                .is_none_or(|code| code == UpstreamCode::ThreadBusy)
                || status == 401;
            return matches!(status, 408 | 429 | 500..)
                || (error.is(Code::CloudroomRejected) && may_pass);
        }
        let has_no_answer = error.is(Code::GithubRegistrationFailed);
        let must_wait = error.is(Code::TooManyRunning)
            || error.is(Code::SettingsChangeBlocked)
            || error.is(core::Code::OperationLocked);
        is_outage(error) || has_no_answer || must_wait
    }
}

async fn write(writer: &Writer, write: impl Write) -> Result<()> {
    writer.write(write).await.map(drop).map_err(|failure| failure.error)
}

/// Serde's own message is left out, since it may quote a prompt.
fn parse<T: DeserializeOwned>(stored: Value) -> Result<T> {
    serde_json::from_value(stored).map_err(|_| {
        Error::new(core::Code::OperationFailed, "The journal's record of it cannot be read.")
    })
}
