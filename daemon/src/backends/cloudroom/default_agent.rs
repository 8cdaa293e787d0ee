//! Whether the person's account can use the default provider and model, and what would do instead.

use std::fmt;

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::CloudroomSession;
use super::account::SignIn;
use super::catalog::{Catalog, Harness};
use super::model::{Status, Thread};
use super::names::{Model, Provider};
use super::settings::{MODEL, PROVIDER};
use crate::core::Result;

#[derive(Serialize, Deserialize)]
pub struct Advice {
    pub problem: String,
    pub suggestion: Option<Suggestion>,
}

#[derive(Serialize, Deserialize)]
pub struct Suggestion {
    pub provider: Provider,
    pub model: Model,
    /// Where it comes from.
    pub source: String,
}

/// `None` if nothing speaks against the default.
pub async fn review(session: &CloudroomSession, catalog: &Catalog) -> Result<Option<Advice>> {
    let settings = &session.settings;
    let obstacle = obstacle(session, catalog).await;
    if obstacle.is_none() && settings.provider_is_set {
        return Ok(None);
    }

    let mut threads = session.transport.threads().await?.threads;
    // A thread that failed may have done so for want of an account.
    threads.retain(|thread| thread.is_cloud() && thread.status != Status::Error);
    let newest = threads.iter().max_by_key(|thread| thread.created_at);

    if let Some(problem) = obstacle {
        let suggestion = match from_thread(session, catalog, newest).await? {
            Some(suggestion) => Some(suggestion),
            None => from_catalog(session, catalog).await,
        };
        return Ok(Some(Advice { problem, suggestion }));
    }
    // The catalog lists providers that the person has no account with, and Cloudroom does not tell
    // the sign-in of the built-in one. Their threads are the only sign.
    if threads.iter().any(|thread| thread.provider_id.as_deref() == Some(&*settings.provider)) {
        return Ok(None);
    }
    let problem = format!(
        "none of your Cloud threads has worked with {}, so you may have no account for it",
        settings.provider
    );
    let suggestion = from_thread(session, catalog, newest).await?;
    Ok(suggestion.map(|suggestion| Advice { problem, suggestion: Some(suggestion) }))
}

/// What Cloudroom says is in the way of a job that names no provider.
async fn obstacle(session: &CloudroomSession, catalog: &Catalog) -> Option<String> {
    let provider = &session.settings.provider;
    let has_catalog = catalog.harnesses.as_ref().is_some_and(|all| !all.is_empty());
    match (catalog.harness(provider), session.settings.default_model_of(provider)) {
        (None, _) if has_catalog => Some(format!("Cloud's catalog has no provider {provider}")),
        (Some(harness), Some(model)) if !harness.takes(model) => {
            Some(format!("Cloud's catalog has no model {model} for {provider}"))
        }
        _ if session.sign_in(provider).await == Some(SignIn::Missing) => {
            Some(format!("Cloud has no sign-in for {provider}"))
        }
        _ => None,
    }
}

/// This thread's provider and model, as far as they can still be used.
async fn from_thread(
    session: &CloudroomSession,
    catalog: &Catalog,
    thread: Option<&Thread>,
) -> Result<Option<Suggestion>> {
    let Some(thread) = thread else { return Ok(None) };
    let Some(harness) = thread.provider_id.as_deref().and_then(|name| catalog.harness(name)) else {
        return Ok(None);
    };
    if session.sign_in(&harness.provider()).await == Some(SignIn::Missing) {
        return Ok(None);
    }
    let model = session.transport.show(&thread.id).await?.cloud.model;
    Ok(Suggestion::new(harness, model.filter(|model| harness.takes(model)), "your newest thread"))
}

/// The default provider itself if it will do, or else preferably one with a sign-in.
async fn from_catalog(session: &CloudroomSession, catalog: &Catalog) -> Option<Suggestion> {
    let all = catalog.harnesses.iter().flatten();
    let offers =
        Vec::from_iter(all.filter_map(|one| Suggestion::new(one, None, "Cloud's catalog")));
    let sign_ins = join_all(offers.iter().map(|offer| session.sign_in(&offer.provider))).await;
    let usable =
        offers.into_iter().zip(sign_ins).filter(|(_, state)| *state != Some(SignIn::Missing));
    let best = usable.min_by_key(|(offer, state)| {
        (*offer.provider != *session.settings.provider, *state != Some(SignIn::Connected))
    });
    best.map(|(offer, _)| offer)
}

impl Suggestion {
    fn new(harness: &Harness, model: Option<String>, source: &str) -> Option<Self> {
        Some(Self {
            provider: harness.provider().parse().ok()?,
            model: model.or_else(|| harness.default_model())?.parse().ok()?,
            source: source.to_owned(),
        })
    }

    /// As lines of a settings file.
    pub fn settings(&self) -> [String; 2] {
        [format!("{}={}", PROVIDER.name, self.provider), format!("{}={}", MODEL.name, self.model)]
    }
}

impl fmt::Display for Suggestion {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} with {}, from {}", self.provider, self.model, self.source)
    }
}

impl Advice {
    pub fn fix(&self) -> String {
        match &self.suggestion {
            Some(suggestion) => format!(
                "To use {suggestion}, put {} in ~/.config/roomd/env, or run `roomd setup` in a terminal.",
                suggestion.settings().join(" and ")
            ),
            None => "Sign in to a provider in the Cloudroom app.".to_owned(),
        }
    }
}
