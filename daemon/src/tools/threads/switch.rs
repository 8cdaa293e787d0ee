//! Changing a thread's provider, model or reasoning level before a tell, and checking the result.

use serde::{Deserialize, Serialize};

use super::spawn::choices;
use crate::backends::cloudroom::model::{Interaction, ThreadDetails};
use crate::backends::cloudroom::names::{Model, Provider, ReasoningLevel};
use crate::backends::cloudroom::transport::NewSettings;
use crate::backends::cloudroom::{CloudroomSession, Code};
use crate::core::write::Attempt;
use crate::core::{Error, Result};

/// What is left out is kept, except a reasoning level that the new model lacks.
#[derive(Serialize, Deserialize)]
pub struct SettingsPatch {
    pub provider: Option<Provider>,
    pub model: Option<Model>,
    pub reasoning_level: Option<ReasoningLevel>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    pub provider: String,
    pub model: String,
    pub reasoning_level: String,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Switch {
    pub settings_updated: bool,
    native_session_may_have_changed: bool,
}

/// The part of a tell's note that is known before the change is made.
#[derive(Serialize, Deserialize)]
struct SwitchNote {
    #[serde(rename = "circumstances")]
    switch: Switch,
}

impl Execution {
    fn of(details: &ThreadDetails) -> Option<Self> {
        Some(Self {
            provider: details.thread.provider_id.clone()?,
            model: details.cloud.model.clone()?,
            reasoning_level: details.cloud.reasoning.clone()?,
        })
    }
}

impl SettingsPatch {
    /// Refuses a value that Cloudroom would refuse.
    pub fn check(&self) -> Result<()> {
        self.reasoning_level.map_or(Ok(()), ReasoningLevel::check)
    }

    /// Returns the settings that the thread has afterwards, and whether they had to change.
    pub async fn apply(
        &self,
        session: &CloudroomSession,
        attempt: &Attempt,
        details: &ThreadDetails,
    ) -> Result<(Execution, Switch)> {
        let thread = &details.thread;
        let current = Execution::of(details).ok_or_else(|| {
            Error::new(
                Code::ExecutionUnknown,
                "Cloudroom does not say which model and reasoning level the thread has.",
            )
        })?;
        let wanted = Execution {
            provider: self.provider.as_deref().unwrap_or(&current.provider).to_owned(),
            model: self.model.as_deref().unwrap_or(&current.model).to_owned(),
            reasoning_level: self
                .reasoning_level
                .map_or(&*current.reasoning_level, |level| level.into())
                .to_owned(),
        };
        if wanted == current {
            // An earlier attempt may have made the change without being able to say so.
            let earlier =
                attempt.earlier().and_then(|entry| SwitchNote::deserialize(entry.note).ok());
            let switch = earlier.map(|note| note.switch).unwrap_or_default();
            switch.add_error_fields(attempt);
            return Ok((wanted, switch));
        }
        let provider =
            if wanted.provider == current.provider { None } else { Some(wanted.provider.as_str()) };
        if provider.is_some() && self.model.is_none() {
            return Err(model_required());
        }
        let blocked = |why| {
            Error::new(
                Code::SettingsChangeBlocked,
                format!("The thread's settings cannot change while it {why}."),
            )
        };
        if !thread.is_at_rest()
            || thread.queued_message_count != Some(0)
            || thread.has_pending_interaction == Some(true)
        {
            return Err(blocked("is busy, has queued messages or waits for the person")
                .with("requested_execution", wanted));
        }

        Switch::default().add_error_fields(attempt);
        attempt.add_error_field("phase", "settings_preflight");
        match session.transport.interactions(&thread.id).await {
            Ok(interactions) if !interactions.iter().any(Interaction::is_open) => {}
            Err(error)
                if !error.is(Code::InvalidCliResponse)
                    && !error.is(Code::InvalidCloudroomResponse) =>
            {
                return Err(error);
            }
            _ => return Err(blocked("may be waiting for the person")),
        }

        attempt.add_error_field("phase", "settings_update");
        let settings = NewSettings {
            provider,
            model: &wanted.model,
            reasoning_level: self.reasoning_level.map(Into::into),
        };
        let native_session_may_have_changed = provider.is_some() || wanted.model != current.model;
        let switch = Switch { settings_updated: true, native_session_may_have_changed };
        let update = session.transport.update(&thread.id, settings);
        let updated = attempt.prepare_noting(SwitchNote { switch }, update).await;
        session.server.touch(&thread.id);
        if let Err(refusal) = updated {
            return Err(match choices::catalog_after(&refusal, &*session.transport).await {
                Some(catalog) => choices::add(refusal, &catalog, &wanted.provider, &wanted.model),
                None => refusal,
            });
        }
        switch.add_error_fields(attempt);

        attempt.add_error_field("phase", "settings_verification");
        let (after, _) = session.inspect_writable(&thread.id).await?;
        let is_as_asked = |now: &Execution| {
            now.provider == wanted.provider
                && now.model == wanted.model
                && (self.reasoning_level.is_none() || now.reasoning_level == wanted.reasoning_level)
        };
        let Some(now) = Execution::of(&after).filter(is_as_asked) else {
            return Err(Error::new(
                Code::SettingsMismatch,
                "The thread does not show the new settings, so the message was not sent.",
            ));
        };
        Ok((now, switch))
    }
}

pub fn model_required() -> Error {
    Error::invalid("model", "is required when the provider changes")
}

impl Switch {
    fn add_error_fields(self, attempt: &Attempt) {
        attempt.add_error_field("settings_updated", self.settings_updated);
        attempt.add_error_field(
            "native_session_may_have_changed",
            self.native_session_may_have_changed,
        );
    }
}
