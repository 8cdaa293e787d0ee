//! GitHub, through the person's own `gh`.
//!
//! It uses `gh api` and not `gh issue`, because only that reports the HTTP status, which tells a
//! refusal from a lost answer.

use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::cloudroom::CloudroomSession;
use super::cloudroom::names::GithubRepo;
use crate::core::child::{Failure, Program};
use crate::core::clock::Millis;
use crate::core::log::{RequestLog, Service};
use crate::core::view::inert;
use crate::core::{Caller, Error, Result};

pub const HOST: &str = "github.com";

const READ_TIMEOUT: Duration = Duration::from_secs(15);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// A page of a hundred issues, each with the longest body that GitHub takes.
const OUTPUT_BYTES: usize = 32 << 20;
/// The exit code with which `gh` says that nobody is logged in.
const NOT_LOGGED_IN: i32 = 4;
const REASON_CHARS: usize = 1000;

#[derive(Clone, Copy, Debug, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum GithubCode {
    #[strum(message = "Check that gh is installed, and that `gh auth status` passes.")]
    GhFailed,
}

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

#[derive(Deserialize)]
pub struct Repository {
    /// Its name today, which differs from the one asked for after a rename or a transfer.
    pub full_name: GithubRepo,
    #[serde(default)]
    permissions: Value,
}

/// An HTTP response, as `gh api --include` prints it.
struct Response<'a> {
    status: u16,
    body: &'a str,
}

impl Repository {
    pub fn can_write(&self) -> bool {
        self.permissions["push"] == true
    }
}

impl Gh<'_> {
    /// Fails unless the person can see the repository, and its name today is on the allowlist.
    /// A write has to use that name: `gh` follows GitHub's redirect only for a read.
    pub async fn repository(&self, session: &CloudroomSession) -> Result<Repository> {
        let repository: Repository = self.api("", None).await?;
        let name = &repository.full_name;
        session
            .allow_repo(name)
            .map_err(|error| error.preface(&format!("{} has moved to {name}.", self.repo)))?;
        Ok(repository)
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

/// With a `body` it is a POST, whose failure has `outcome_unknown` unless it shows that nothing
/// happened.
async fn api<T: DeserializeOwned>(caller: &Caller, path: &str, body: Option<Value>) -> Result<T> {
    // These would put colours or a trace into what is read here.
    let is_cosmetic = |name: &str| ["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG"].contains(&name);
    let environment = caller.child_environment().filter(|(name, _)| !is_cosmetic(name));
    let gh = Program::new("gh", environment, &caller.directory)
        .args(["api", "--include", "--hostname", HOST, path])
        .env("GH_PROMPT_DISABLED", "1")
        .env("GH_NO_UPDATE_NOTIFIER", "1")
        .output_limit(OUTPUT_BYTES);
    let is_write = body.is_some();
    let log = RequestLog::begin(Service::Gh, if is_write { "POST" } else { "GET" }, path);
    let running = match body {
        Some(body) => gh
            .args(["--method=POST", "--input=-"])
            .input(body.to_string())
            .run_logged(WRITE_TIMEOUT, log),
        None => gh.run_logged(READ_TIMEOUT, log),
    };
    let failed = |why: String| Error::new(GithubCode::GhFailed, why);

    let output = running.await.map_err(|why| {
        let has_run = !matches!(why, Failure::NotStarted(_));
        failed(format!("gh {why}")).unknown_if(is_write && has_run)
    })?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    match Response::parse(&stdout) {
        Some(response) if response.status >= 300 => {
            // A redirect or a refusal did nothing. A 5xx may come after the work was done.
            Err(response.failure(path).unknown_if(is_write && response.status >= 500))
        }
        Some(response) if output.status.success() => {
            serde_json::from_str(response.body).map_err(|why| {
                failed(format!("gh's answer cannot be read: {why}")).unknown_if(is_write)
            })
        }
        _ => {
            let said = inert::excerpt(output.stderr.trim(), REASON_CHARS);
            let may_have_sent = output.status.code() != Some(NOT_LOGGED_IN);
            Err(failed(format!("gh failed on {path}: {said}"))
                .unknown_if(is_write && may_have_sent))
        }
    }
}

impl<'a> Response<'a> {
    fn parse(printed: &'a str) -> Option<Self> {
        let (head, body) = printed.split_once("\n\r\n")?;
        let status = head.strip_prefix("HTTP/")?.split_whitespace().nth(1)?.parse().ok()?;
        Some(Self { status, body })
    }

    fn failure(&self, path: &str) -> Error {
        let mut message = format!("GitHub answered {path} with HTTP {}", self.status);
        match self.reason().as_str() {
            "" => message.push('.'),
            reason => message.extend([": ", &inert::excerpt(reason, REASON_CHARS)]),
        }
        let error = Error::new(GithubCode::GhFailed, message).with("http_status", self.status);
        match self.status {
            300..=399 => error.guide("The repository has just moved. Repeat the call."),
            401 => error.guide("Run `gh auth login`."),
            403 | 404 => error.guide(
                "Check the repository's name, and that the account in `gh auth status` may use it.",
            ),
            429 | 500.. => error.guide("Try again in a while."),
            _ => error.guide("Correct what GitHub objects to, then try again."),
        }
    }

    /// The body's `message` and `errors`. Empty if it is not JSON, as a proxy's page is not.
    fn reason(&self) -> String {
        let body: Value = serde_json::from_str(self.body).unwrap_or_default();
        let errors = match &body["errors"] {
            Value::Array(errors) => errors.as_slice(),
            error => std::slice::from_ref(error),
        };
        let mut parts: Vec<String> = describe(&body["message"]).into_iter().collect();
        parts.extend(errors.iter().filter_map(describe));
        parts.join("; ")
    }
}

/// GitHub gives an error as a text, as an object with a `message`, or as a `field` and a `code`.
fn describe(error: &Value) -> Option<String> {
    if let Some(message) = error.as_str().or(error["message"].as_str()) {
        return Some(message.to_owned());
    }
    Some(format!("{}: {}", error["field"].as_str()?, error["code"].as_str()?))
}
