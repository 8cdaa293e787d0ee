//! Cloudron's REST API for one connection. Reads are retried. A write is journaled first, and is
//! sent only once.

mod rate_limit;
mod transport;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use roomd_proto::json;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::OnceCell;

use self::rate_limit::RateLimiter;
use super::error::Failure;
use super::rows::Rows;
use super::secrets::{Secrets, SecretsByServer};
use super::settings::{Config, DnsCredential};
use super::text::Text;
use crate::core::tool::Session;
use crate::core::write::Attempt;
use crate::core::{Core, Error, Result};

const OLDEST_MAJOR_VERSION: u32 = 9;
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 1000;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
/// If the server asks for a longer pause, the call fails and tells the caller how long to wait.
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// What a call may take beyond one request. With the default timeout, it makes 50 seconds.
const CALL_MARGIN: Duration = Duration::from_secs(20);

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct Client {
    pub core: &'static Core,
    pub config: Config,
    pub secrets: Arc<Secrets>,
    http: OnceCell<reqwest::Client>,
    version_is_supported: AtomicBool,
}

/// One request. Its path is made of escaped segments, so no name can lead to another route.
pub struct Route {
    method: Method,
    path: String,
    query: String,
    body: Option<Value>,
    /// Raises the timeout for a slow route, for which `CLOUDRON_TIMEOUT` may be too short.
    min_timeout: Duration,
    reply_bytes: usize,
}

impl Route {
    pub fn get(path: &[&str]) -> Self {
        let segments =
            path.iter().map(|segment| format!("/{}", utf8_percent_encode(segment, ESCAPED)));
        Self {
            method: Method::GET,
            path: segments.collect(),
            query: String::new(),
            body: None,
            min_timeout: Duration::ZERO,
            reply_bytes: 32 << 20,
        }
    }

    pub fn post(path: &[&str], body: Value) -> Self {
        Self { method: Method::POST, body: Some(body), ..Self::get(path) }
    }

    pub fn put(path: &[&str], body: Value) -> Self {
        Self { method: Method::PUT, ..Self::post(path, body) }
    }

    pub fn with_min_timeout(self, min_timeout: Duration) -> Self {
        Self { min_timeout, ..self }
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        let body = json::repair(if body.trim_ascii().is_empty() { b"{}" } else { body });
        // Checking UTF-8 once is faster than for each string.
        let parsed = str::from_utf8(&body).ok().and_then(|text| serde_json::from_str(text).ok());
        // The parser's own message would quote the value that it choked on.
        parsed.ok_or_else(|| {
            let Self { method, path, .. } = self;
            let message =
                format!("The answer to {method} {path} is not what Cloudron's API sends.");
            Failure::BadResponse.because(message).unknown_if(method != Method::GET)
        })
    }

    /// One pass is faster, so the rows are read one by one only if that fails.
    fn parse_list<T: DeserializeOwned>(&self, body: &[u8]) -> Result<Rows<T>> {
        if let Ok(Wrapped::<T> { items }) = self.parse(body) {
            return Ok(items.into());
        }
        let Wrapped::<Box<RawValue>> { items } = self.parse(body)?;
        Ok(Rows::parse(items))
    }
}

impl Session for Client {
    fn timeout(&self) -> Duration {
        self.config.timeout + CALL_MARGIN
    }
}

impl Client {
    pub fn new(core: &'static Core, config: Config) -> Self {
        let secrets = core.shared::<SecretsByServer>().of(&config.server);
        secrets.learn("token", &config.token);
        for credential in config.dns_credentials.values() {
            match credential {
                DnsCredential::Token(token) => secrets.learn("token", token),
                DnsCredential::Fields(fields) => secrets.learn_all(fields),
            }
        }
        Self { core, config, secrets, http: OnceCell::new(), version_is_supported: false.into() }
    }

    /// Fails if roomd does not support the API of this version.
    pub async fn version(&self) -> Result<Text> {
        #[derive(Deserialize)]
        struct Status {
            version: Text,
        }
        let route = Route::get(&["cloudron", "status"]);
        let Status { version } = route.parse(&self.retrying(&route).await?)?;
        match version.split('.').next().and_then(|major| major.parse().ok()) {
            Some(OLDEST_MAJOR_VERSION..) => {
                self.version_is_supported.store(true, Ordering::Relaxed);
                Ok(version)
            }
            Some(major) => Err(Failure::UnsupportedVersion
                .because(format!("Cloudron {major} is an unsupported version."))
                .with("version", version)),
            None => Err(Failure::BadResponse.because("The server names no Cloudron version.")),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        let route = Route::get(path);
        route.parse(&self.read(&route).await?)
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Rows<T>> {
        let route = Route::get(path);
        route.parse_list(&self.read(&route).await?)
    }

    /// Like [`Self::list`], for a route that pages. Only a short page says that it was the last.
    pub async fn every_page<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Rows<T>> {
        let mut all = Rows::from(Vec::new());
        for page in 1..=MAX_PAGES {
            let query = format!("?page={page}&per_page={PAGE_SIZE}");
            let route = Route { query, ..Route::get(path) };
            let Rows { readable, unreadable } = route.parse_list(&self.read(&route).await?)?;
            let is_last = readable.len() + unreadable < PAGE_SIZE;
            all.readable.extend(readable);
            all.unreadable += unreadable;
            if is_last {
                return Ok(all);
            }
        }
        Err(Failure::BadResponse.because(format!("The list goes on past {MAX_PAGES} pages.")))
    }

    /// The last lines of a log, as they came.
    pub async fn log(&self, path: &[&str], lines: usize) -> Result<String> {
        let query = format!("?lines={lines}&format=json");
        let route = Route { query, reply_bytes: 4 << 20, ..Route::get(path) };
        Ok(String::from_utf8_lossy(&self.read(&route).await?).into_owned())
    }

    /// Journals the intent with `note`, then makes the request, once.
    pub async fn send<T: DeserializeOwned>(
        &self,
        attempt: &Attempt,
        note: impl Serialize,
        route: Route,
    ) -> Result<T> {
        self.require_supported_version().await?;
        self.wait_for_rate_limit().await;
        attempt.send(note, async { route.parse(&self.exchange(&route).await?) }).await
    }

    async fn read(&self, route: &Route) -> Result<Vec<u8>> {
        self.require_supported_version().await?;
        self.retrying(route).await
    }

    async fn retrying(&self, route: &Route) -> Result<Vec<u8>> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_BACKOFF)
            .with_max_delay(LONGEST_BACKOFF)
            .with_max_times(self.config.retries)
            .with_jitter();
        let once = || async {
            self.wait_for_rate_limit().await;
            self.exchange(route).await
        };
        once.retry(backoff).when(Failure::is_transient).adjust(pause_after).await
    }

    async fn require_supported_version(&self) -> Result<()> {
        if !self.version_is_supported.load(Ordering::Relaxed) {
            self.version().await?;
        }
        Ok(())
    }

    async fn wait_for_rate_limit(&self) {
        self.core
            .shared::<RateLimiter>()
            .wait(&self.config.server, self.config.requests_per_second)
            .await;
    }
}

/// The wrapper of a list, such as `{"apps": [...]}`.
#[derive(Deserialize)]
struct Wrapped<T> {
    #[serde(alias = "apps", alias = "backups", alias = "backupSites", alias = "domains")]
    #[serde(alias = "groups", alias = "services", alias = "users")]
    items: Vec<T>,
}

/// The backoff, or the server's `Retry-After` if that is longer. `None` gives up.
fn pause_after(error: &Error, backoff: Option<Duration>) -> Option<Duration> {
    let asked = error.field("retry_after_ms").and_then(Value::as_u64).unwrap_or(0);
    let asked = Duration::from_millis(asked);
    if asked > LONGEST_BACKOFF {
        return None;
    }
    Some(backoff?.max(asked))
}
