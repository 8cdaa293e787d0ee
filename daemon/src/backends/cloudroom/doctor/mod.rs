//! What `roomd doctor` says of Cloudroom. It only reads.

mod contract;
mod expected;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

pub use self::contract::compare;
use super::catalog::{Catalog, Harness};
use super::default_agent::review;
use super::settings::CloudroomSettings;
use super::{CloudroomSession, Code};
use crate::core::toolset::{Check, Health};
use crate::core::{self, Caller, Error, Result};

const TIMEOUT: Duration = Duration::from_secs(20);

/// How many of a provider's models a fix lists.
const CHOICES: usize = 30;

pub async fn checks(caller: &Arc<Caller>) -> Vec<Check> {
    let Ok(session) = CloudroomSession::connect(caller) else { return Vec::new() };
    let mut checks = vec![cache(&session).await];
    let version = match in_time(session.server.client.get::<Value>("/system/version")).await {
        Ok(answer) => answer["currentVersion"].as_str().map(str::to_owned),
        // Something answers. The checks that follow say whether it will do.
        Err(error) if error.is(Code::CloudroomRejected) => None,
        Err(error) => {
            checks.push(failed("cloudroom", &error));
            return checks;
        }
    };
    let version = version.unwrap_or_else(|| "an unknown version".to_owned());
    checks.push(Check::ok("cloudroom", format!("{version} at {}", session.settings.origin.url)));
    checks.push(caller_proof(&session).await);
    checks.push(push_channel(&session).await);

    match in_time(session.transport.catalog()).await {
        Ok(catalog) => {
            let cli = session.settings.cli.as_ref().map(|path| format!("cli: {}", path.display()));
            checks.push(Check::ok("transport", cli.unwrap_or_else(|| "http".to_owned())));
            checks.push(default_agent(&session, &catalog).await);
            checks.extend(default_branch(&session.settings));
        }
        Err(error) => checks.push(failed("transport", &error)),
    }
    checks
}

async fn cache(session: &CloudroomSession) -> Check {
    let file = session.server.core.paths.cache();
    match session.server.cache().repos(session.server.name()).await {
        Ok(_) => Check::ok("cache", file.display()),
        Err(error) => failed("cache", &error),
    }
}

async fn caller_proof(session: &CloudroomSession) -> Check {
    let client = &session.server.client;
    match in_time(client.prove(client.token().as_ref())).await {
        Ok(_) => Check::ok("caller proof", "accepted"),
        Err(error) if error.http_status() == Some(404) => {
            Check::ok("caller proof", "this Cloudroom asks for none")
        }
        Err(error) => {
            let fix = "The daemon must run as Cloudroom's user and outside any sandbox. In a plain \
                terminal, run `roomd shutdown` and then `roomd doctor`.";
            Check::failed("caller proof", error, fix)
        }
    }
}

async fn push_channel(session: &CloudroomSession) -> Check {
    if !session.is_http() {
        return Check::ok("push channel", "not used by the cli transport, so waits poll");
    }
    match session.server.probe_push().await {
        Ok(()) => Check::ok("push channel", "answers"),
        Err(why) => {
            let found = format!("does not work ({why}), so waits poll and are slower");
            Check::warning("push channel", found, "Restart the Cloudroom app.")
        }
    }
}

/// The catalog's verdict on the defaults, with what the person's account suggests.
async fn default_agent(session: &CloudroomSession, catalog: &Catalog) -> Check {
    let check = default_model(&session.settings, catalog);
    let advice = in_time(review(session, catalog)).await.unwrap_or_else(|error| {
        tracing::warn!(code = error.code(), "the default provider could not be reviewed");
        None
    });
    match (advice, &check.health) {
        (None, _) => check,
        (Some(advice), Health::Failed { fix }) => {
            Check::failed(&check.name, &check.found, format!("{} Or: {fix}", advice.fix()))
        }
        (Some(advice), _) => Check::warning(&check.name, &advice.problem, advice.fix()),
    }
}

/// Whether a spawn that names no provider, model or reasoning level would be accepted.
fn default_model(settings: &CloudroomSettings, catalog: &Catalog) -> Check {
    const NAME: &str = "default model";
    let CloudroomSettings { provider, reasoning_level, .. } = settings;
    let level: &str = reasoning_level.into();
    let lacks = |what: String, variable: &str, mut choices: Vec<String>| {
        choices.truncate(CHOICES);
        let choices = choices.join(", ");
        let fix = format!("In ~/.config/roomd/env, set {variable} to one of: {choices}.");
        Check::failed(NAME, format!("Cloud's catalog has no {what}"), fix)
    };

    if let Err(error) = reasoning_level.check() {
        let fix = "In ~/.config/roomd/env, correct CLOUDROOM_DEFAULT_REASONING_LEVEL.";
        return Check::failed(NAME, error, fix);
    }
    let harnesses = catalog.harnesses.as_deref().unwrap_or_default();
    if harnesses.is_empty() {
        let why = catalog.error.as_str().unwrap_or("Cloudroom gives no reason");
        let fix = "Sign in to Cloud in the Cloudroom app, and let it connect.";
        return Check::warning(NAME, format!("Cloud has no catalog yet: {why}"), fix);
    }
    let Some(harness) = catalog.harness(provider) else {
        let providers = harnesses.iter().map(Harness::provider).collect();
        return lacks(format!("provider {provider}"), "CLOUDROOM_DEFAULT_PROVIDER", providers);
    };
    let configured = settings.default_model_of(provider).map(ToString::to_string);
    let Some(model) = &configured.or_else(|| harness.default_model()) else {
        let fix = "In ~/.config/roomd/env, set CLOUDROOM_DEFAULT_MODEL to one of its models.";
        return Check::failed(NAME, format!("Cloud's catalog has no default for {provider}"), fix);
    };
    if !harness.takes(model) {
        let what = format!("model {model} for {provider}");
        return lacks(what, "CLOUDROOM_DEFAULT_MODEL", harness.known_models());
    }
    if let Some(other) = harness.level_instead_of(*reasoning_level, model) {
        let other: &str = other.into();
        let found = format!("{model} has no reasoning level {level}, so a spawn takes {other}");
        let levels: Vec<&str> = harness.levels(model).into_iter().map(Into::into).collect();
        let fix = format!(
            "In ~/.config/roomd/env, set CLOUDROOM_DEFAULT_REASONING_LEVEL to one of: {}.",
            levels.join(", ")
        );
        return Check::warning(NAME, found, fix);
    }
    if !harness.lists_models() {
        let found = format!("{provider}, which lists no models to check {model} against");
        return Check::ok(NAME, found);
    }
    Check::ok(NAME, format!("{provider}, {model}, reasoning {level}"))
}

/// `None` unless Cloudroom would refuse it.
fn default_branch(settings: &CloudroomSettings) -> Option<Check> {
    let error = settings.base_branch.as_ref()?.check_as_base().err()?;
    let fix = "In ~/.config/roomd/env, correct CLOUDROOM_DEFAULT_BASE_BRANCH.";
    Some(Check::failed("default branch", error, fix))
}

fn failed(name: &str, error: &Error) -> Check {
    let fallback =
        "Restart the Cloudroom app. If that does not help, run `roomd doctor --contract`.";
    Check::failed(name, error, error.guidance().unwrap_or(fallback))
}

async fn in_time<T>(read: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::new(core::Code::Timeout, "Cloudroom did not answer in time.");
    tokio::time::timeout(TIMEOUT, read).await.map_err(late)?
}
