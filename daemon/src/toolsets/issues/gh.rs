//! GitHub, through the person's own `gh`.
//!
//! It uses `gh api` and not `gh issue`, because only that reports the HTTP status, which tells a
//! refusal from a lost answer.

use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::IssueCode;
use crate::core::child::{Failure, Program};
use crate::core::clock::Millis;
use crate::core::{Caller, Error, Result};

pub const HOST: &str = "github.com";

const READ_TIMEOUT: Duration = Duration::from_secs(15);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// A page of a hundred issues, each with the longest body that GitHub takes.
const OUTPUT_BYTES: usize = 32 << 20;
/// The exit code with which `gh` says that nobody is logged in.
const NOT_LOGGED_IN: i32 = 4;

pub struct Gh<'a> {
    pub caller: &'a Caller,
    /// `owner/name`
    pub repo: &'a str,
}

#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    pub body: Option<String>,
}

impl Gh<'_> {
    /// Fails unless the person can see the repository.
    pub async fn can_write(&self) -> Result<bool> {
        let repository: Value = self.api("", None).await?;
        Ok(repository["permissions"]["push"] == true)
    }

    pub async fn create_issue(&self, title: &str, body: &str) -> Result<Issue> {
        self.api("/issues", Some(json!({ "title": title, "body": body }))).await
    }

    /// Adding a label that the issue has changes nothing.
    pub async fn add_label(&self, number: u64, label: &str) -> Result<()> {
        let (route, body) = (format!("/issues/{number}/labels"), json!({ "labels": [label] }));
        self.api::<IgnoredAny>(&route, Some(body)).await.map(drop)
    }

    /// The newest hundred issues that changed since then, open or closed, newest first.
    pub async fn issues_since(&self, since: Millis) -> Result<Vec<Issue>> {
        let since = jiff::Timestamp::from_second(since / 1000).unwrap_or_default();
        self.api(&format!("/issues?state=all&sort=created&per_page=100&since={since}"), None).await
    }

    /// Whether the label was ever added. A factory takes it off again when it picks the issue up.
    pub async fn was_labelled(&self, number: u64, label: &str) -> Result<bool> {
        let events: Vec<Value> =
            self.api(&format!("/issues/{number}/events?per_page=100"), None).await?;
        let names = events.iter().filter_map(|event| event["label"]["name"].as_str());
        Ok(names.map(str::to_lowercase).any(|name| name == label.to_lowercase()))
    }

    async fn api<T: DeserializeOwned>(&self, route: &str, body: Option<Value>) -> Result<T> {
        api(self.caller, &format!("repos/{}{route}", self.repo), body).await
    }
}

/// The name of the account that `gh` is logged in to.
pub async fn login(caller: &Caller) -> Result<String> {
    let user: Value = api(caller, "user", None).await?;
    Ok(user["login"].as_str().unwrap_or_default().to_owned())
}

/// With a `body` it is a POST, whose failure leaves doubt unless it shows that nothing happened.
async fn api<T: DeserializeOwned>(caller: &Caller, path: &str, body: Option<Value>) -> Result<T> {
    // These would put colours or a trace into what is read here.
    let is_cosmetic = |name: &str| ["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG"].contains(&name);
    let environment = caller.child_environment().filter(|(name, _)| !is_cosmetic(name));
    let gh = Program::new("gh", environment, &caller.directory)
        .args(["api", "--hostname", HOST, path])
        .env("GH_PROMPT_DISABLED", "1")
        .env("GH_NO_UPDATE_NOTIFIER", "1")
        .output_limit(OUTPUT_BYTES);
    let is_write = body.is_some();
    let running = match body {
        Some(body) => {
            gh.args(["--method=POST", "--input=-"]).input(body.to_string()).run(WRITE_TIMEOUT)
        }
        None => gh.run(READ_TIMEOUT),
    };
    let failed = |why: String| Error::new(IssueCode::GhFailed, why);

    let output = running.await.map_err(|why| {
        let has_run = !matches!(why, Failure::NotStarted(_));
        failed(format!("gh {why}")).unknown_if(is_write && has_run)
    })?;
    if !output.status.success() {
        let said = output.stderr.trim();
        let was_refused = output.status.code() == Some(NOT_LOGGED_IN) || said.contains("(HTTP 4");
        let said = &said[..said.floor_char_boundary(1000)];
        let error = failed(format!("gh failed on {path}: {said}"));
        return Err(error.unknown_if(is_write && !was_refused));
    }
    serde_json::from_slice(&output.stdout)
        .map_err(|why| failed(format!("gh's answer cannot be read: {why}")).unknown_if(is_write))
}
