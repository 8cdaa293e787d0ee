//! What Cloudron's writes share on their way through the core's write path.
//!
//! Cloudron has no idempotency keys. A write that makes something with a unique name (a host, a
//! domain, an email address) first checks that the name is free, so that after a lost reply the
//! name serves as the key. A write that sets a value may be repeated. Any other stays unknown.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::backends::cloudron::client::Client;
use crate::core::journal::{Filter, RequestId, Stage};
use crate::core::write::{Attempt, Reconciled, Recoverable, Request};
use crate::core::{Code, Error, Result, Tool, Write, tool};

/// A tool's input, and the server to send it to.
pub struct On<I> {
    pub client: Arc<Client>,
    pub input: I,
}

/// The reply to a write that makes a user or a group.
#[derive(Deserialize)]
pub struct Created {
    pub id: String,
}

impl<I: Serialize> On<I> {
    /// Names are taken as they were given, so that a replay needs no answer from the server.
    pub fn describe(&self, id: &Option<RequestId>, target: &str) -> Request {
        let mut arguments = json!(self.input);
        if let Some(fields) = arguments.as_object_mut() {
            let is_control = |name: &str| matches!(name, "request_id" | "wait_ms");
            fields.retain(|name, value| !value.is_null() && !is_control(name));
        }
        let server = self.client.config.server.clone();
        Request { id: id.clone(), server, target: Some(target.to_owned()), arguments }
    }
}

/// For a write that cannot be looked up afterwards.
pub fn untraceable<T>(what_to_check: &str) -> Result<Reconciled<T>> {
    Ok(Reconciled::Unknown(format!(
        "Cloudron keeps no record of who asked for a task. {what_to_check} To do it again \
         regardless, call with a new request_id."
    )))
}

/// Whether this attempt continues one that may have been partly carried out.
pub fn resumes(attempt: &Attempt) -> bool {
    attempt.earlier_in_doubt().is_some()
}

/// Handles the failure of a write's later step. If it certainly failed, the write is over, and its
/// result says why it is incomplete. Otherwise the write stays open for a repeat to finish.
pub fn shortfall(error: Error) -> Result<String> {
    let stays_open =
        error.outcome_unknown() || error.is(Code::Timeout) || error.is(Code::Cancelled);
    if stays_open {
        return Err(error);
    }
    let next = "This request is over, so ask for the rest under a new request_id.";
    Ok(format!("{} {next}", error.message()))
}

impl<I: DeserializeOwned + Send> Recoverable for On<I>
where
    Self: Write,
{
    type Session = Client;
    type Arguments = I;

    fn restore(client: Arc<Client>, input: I) -> Self {
        Self { client, input }
    }
}

/// Reconciles this server's writes of unknown outcome, where their tool says how.
pub async fn recover(tools: &[Tool<Client>], client: &Arc<Client>) -> Result<()> {
    let unknown = Filter { stage: Some(Stage::Unknown), ..Filter::default() };
    let entries = client.core.journal.list(unknown).await?;
    for entry in entries.iter().filter(|entry| entry.server == client.config.server) {
        if let Err(error) = tool::recover(client.core, tools, client, entry).await {
            let request_id = &entry.id;
            tracing::warn!(%request_id, code = error.code(), "a Cloudron write could not be looked up");
        }
    }
    Ok(())
}
