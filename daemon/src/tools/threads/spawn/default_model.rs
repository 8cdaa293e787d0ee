//! The model of a spawn that names a provider alone.
//!
//! It is chosen at each new attempt, and is no part of the request's fingerprint. So a repeat of
//! the request still replays after Cloudroom's default has changed.

use super::Spawn;
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::catalog::Harness;
use crate::backends::cloudroom::message::Note;
use crate::backends::cloudroom::names::{Model, Provider};
use crate::core::write::Attempt;
use crate::core::{Error, Result};

impl Spawn {
    /// This spawn, with the model that is to be sent.
    pub(super) async fn with_model(&self, attempt: &Attempt) -> Result<Self> {
        let mut spawn = self.clone();
        let execution = &mut spawn.job.execution;
        if let Some(earlier) = attempt.earlier_in_doubt().and_then(|entry| Note::of(&entry)) {
            // A resend repeats what was sent. A record without a model was sent with the job's own.
            if let Some(model) = earlier.model.and_then(|model| model.parse().ok()) {
                execution.model = model;
            }
        } else if self.job.model_is_default {
            execution.model = of(&self.session, &execution.provider).await?;
        }
        Ok(spawn)
    }
}

/// The default from the settings if they have one for this provider, or else from Cloudroom.
pub async fn of(session: &CloudroomSession, provider: &Provider) -> Result<Model> {
    if let Some(model) = session.settings.default_model_of(provider) {
        return Ok(model.clone());
    }
    let catalog = session.transport.catalog().await?;
    let default = catalog.harness(provider).and_then(Harness::default_model);
    default.and_then(|model| model.parse().ok()).ok_or_else(|| {
        let providers = Vec::from_iter(catalog.harnesses.iter().flatten().map(Harness::provider));
        let rule = format!("is required, since Cloudroom's catalog has no default for {provider}");
        Error::invalid("model", rule)
            .with("providers", providers)
            .guide("Name a model, or one of `providers`. thread_models lists both.")
    })
}
