//! What Cloudron's writes share on their way through the core's write path.
//!
//! Cloudron has no idempotency keys. A write that makes something with a unique name (a host, a
//! domain, an email address) first checks that the name is free, so that after a lost reply the
//! name serves as the key. A write that sets a value may be repeated. Any other stays unknown.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{apps, domains, users};
use crate::backends::cloudron::client::Client;
use crate::core::journal::{Entry, Filter, RequestId, Stage};
use crate::core::write::{self, Attempt, Reconciled, Request};
use crate::core::{Code, Error, Result, Write};

/// A tool's input, and the server to make it so on.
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

/// For a write that leaves no mark of its own.
pub fn untraceable<T>(what_to_check: &str) -> Result<Reconciled<T>> {
    Ok(Reconciled::Unknown(format!(
        "Cloudron keeps no record of who asked for a task. {what_to_check} To do it again \
         regardless, call with a new request_id."
    )))
}

/// Whether this attempt takes up one that may have got part of the way.
pub fn resumes(attempt: &Attempt) -> bool {
    attempt.earlier_in_doubt().is_some()
}

/// Sorts the failure of a write's later step. If it certainly failed, the write is over, and its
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

/// Settles this server's unknown writes whose effect can be looked up.
pub async fn settle_leftovers(client: &Arc<Client>) -> Result<()> {
    let unknown = Filter { stage: Some(Stage::Unknown), ..Filter::default() };
    let entries = client.core.journal.list(unknown).await?;
    for entry in entries.iter().filter(|entry| entry.server == client.config.server) {
        settle_as::<apps::install::Input>(client, entry).await?;
        settle_as::<domains::add::Input>(client, entry).await?;
        settle_as::<users::set_role::Input>(client, entry).await?;
    }
    Ok(())
}

async fn settle_as<I: DeserializeOwned>(client: &Arc<Client>, entry: &Entry) -> Result<()>
where
    On<I>: Write,
{
    if entry.tool == On::<I>::TOOL
        && let Some(input) = client.core.journal.arguments(entry).await?
    {
        // One that cannot be looked up says so in the journal, and must not hold up the rest.
        let _ =
            write::recover(client.core, &On::<I> { client: client.clone(), input }, entry).await;
    }
    Ok(())
}
