//! Finding out what came of a request that an earlier daemon left in doubt. Nothing is sent.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::any_write::AnyWrite;
use super::matching::REQUEST_LOCK;
use super::run::reason;
use super::{Reconciled, Write};
use crate::core::journal::{Entry, Outcome};
use crate::core::locks::LockName;
use crate::core::{Core, Result};

/// A write that can be rebuilt from the journal, and so be reconciled without its caller.
pub trait Recoverable: Write {
    type Session;
    /// What [`Write::request`] gave as the arguments.
    type Arguments: DeserializeOwned + Send;

    fn restore(session: Arc<Self::Session>, arguments: Self::Arguments) -> Self;
}

/// Reconciles the entry and records the outcome. Fails if the request could not be looked up.
pub(in crate::core) async fn recover<W: Recoverable>(
    core: &'static Core,
    session: Arc<W::Session>,
    entry: &Entry,
) -> Result<()> {
    let Some(arguments) = core.journal.arguments(entry).await? else { return Ok(()) };
    reconcile(core, &W::restore(session, arguments), entry).await
}

async fn reconcile(core: &'static Core, write: &dyn AnyWrite, entry: &Entry) -> Result<()> {
    let name =
        LockName { server: entry.server.clone(), kind: REQUEST_LOCK, key: entry.id.to_string() };
    let _lock = core.locks.enter(name, &entry.id).await?;
    // A caller's retry may have reconciled it in the meantime.
    let current = core.journal.find(Some(&entry.server), &entry.id).await?;
    let Some(entry) = current.filter(|current| current.stage.is_in_doubt()) else {
        return Ok(());
    };

    let reconciled = write.reconcile(&entry).await;
    let outcome = match &reconciled {
        Ok(Reconciled::Happened(output)) => write.done(output),
        Ok(Reconciled::NeverHappened) => Outcome::Failed("It never arrived.".into()),
        Ok(Reconciled::SafeToRepeat) => Outcome::Unknown(
            "Nothing shows that it was carried out. Repeating the call is safe.".into(),
        ),
        Ok(Reconciled::Unknown(what_to_check)) => Outcome::Unknown(what_to_check.clone()),
        Err(error) => Outcome::Unknown(format!("It could not be looked up: {}.", reason(error))),
    };
    write.recorded(&core.journal.conclude(entry.seq, outcome).await?).await;
    reconciled.map(drop)
}
