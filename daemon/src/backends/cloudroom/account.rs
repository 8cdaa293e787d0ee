//! What Cloudroom says of the person's account. All of it is extra, so a result goes without any
//! part that cannot be had soon.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::CloudroomSession;
use super::names::ThreadId;
use crate::core::Result;

/// Cloudroom asks its website for these.
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SignIn {
    /// A sign-in is stored. Cloudroom has not tested it.
    Connected,
    Missing,
    Waiting,
    Error,
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
pub struct SignInAnswer {
    state: SignIn,
}

/// Cloudroom renews it about every ten minutes.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanUsage {
    /// Those used in the current period.
    credits: f64,
    credits_limit: f64,
    extra_credits: Option<f64>,
}

#[derive(Deserialize)]
pub struct ThreadCredits {
    credits: Option<f64>,
    /// The thread is older than the period that is counted.
    #[serde(default)]
    partial: bool,
}

/// What a thread has cost.
#[derive(Clone, Copy, Serialize)]
pub struct CreditsUsed {
    pub used: u64,
    pub partial: bool,
}

impl PlanUsage {
    pub fn credits_left(&self) -> u64 {
        ((self.credits_limit - self.credits).max(0.0) + self.extra_credits.unwrap_or(0.0)) as u64
    }
}

impl CloudroomSession {
    /// Cloudroom tells it for three providers only.
    pub async fn sign_in(&self, provider: &str) -> Option<SignIn> {
        let account = match provider {
            "codex" => "codex",
            "claude-code" => "claude",
            "acp-cursor" => "cursor",
            _ => return None,
        };
        Some(if_available("sign-in", self.transport.sign_in(account)).await?.state)
    }

    pub async fn credits_used(&self, thread: &ThreadId) -> Option<CreditsUsed> {
        let ThreadCredits { credits, partial } =
            if_available("credits", self.transport.credits(thread)).await?;
        Some(CreditsUsed { used: credits?.round() as u64, partial })
    }
}

async fn if_available<T>(what: &str, read: impl Future<Output = Result<T>>) -> Option<T> {
    match timeout(TIMEOUT, read).await {
        Ok(Ok(answer)) => return Some(answer),
        Ok(Err(error)) => tracing::debug!(what, code = error.code(), "left out of a result"),
        Err(_) => tracing::debug!(what, "left out of a result, being slow"),
    }
    None
}
