//! A request id stands for its thread wherever a thread id is asked for.

use serde_json::{Map, Value, json};

use super::CloudroomSession;
use super::names::ThreadId;
use crate::core::journal::RequestId;
use crate::core::tool::Spec;
use crate::core::{Code, Error, Result};
use crate::jobs::{Backend, group};

impl CloudroomSession {
    /// The thread that this spawn made, or that this tell went to.
    pub async fn thread_of_request(&self, id: &RequestId) -> Result<ThreadId> {
        let entry = match self.server.core.journal.find(Some(self.server.name()), id).await? {
            Some(entry) if self.starts_job(&entry)? => entry,
            _ if group::member_of(self.server.core, id).await?.is_some() => {
                let message = format!("The job {id} has not been sent, so it has no thread.");
                let guidance =
                    "thread_wait says why. thread_stop with cancel_request alone cancels it.";
                return Err(Error::new(Code::UnknownId, message).guide(guidance));
            }
            _ => {
                let message = format!("roomd has sent no spawn or tell under the id {id}.");
                return Err(Error::new(Code::UnknownId, message));
            }
        };
        entry.target.and_then(|target| target.parse().ok()).ok_or_else(|| {
            Error::new(Code::UnknownId, format!("The request {id} has no thread."))
                .guide("thread_wait says what became of it.")
        })
    }

    /// Replaces a request id in the argument `thread_id`.
    pub(super) async fn resolve_thread_argument(
        &self,
        tool: &Spec,
        arguments: &mut Map<String, Value>,
    ) -> Result<()> {
        let given = arguments.get("thread_id").and_then(Value::as_str);
        let Some(request) = given.and_then(|id| id.trim().parse::<RequestId>().ok()) else {
            return Ok(());
        };
        arguments["thread_id"] = json!(self.thread_of_request(&request).await?);
        // In a read, `request_id` chooses the job to report on, which would else be the newest.
        let chooses_job = tool.effect.is_read_only() && tool.takes("request_id");
        if chooses_job && arguments.get("request_id").is_none_or(Value::is_null) {
            arguments.insert("request_id".to_owned(), json!(request));
        }
        Ok(())
    }
}
