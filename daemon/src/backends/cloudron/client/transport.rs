//! One HTTP exchange, and for each kind of failure, whether a write may have taken effect.

use std::error::Error as _;
use std::time::Duration;
use std::{fs, iter};

use jiff::Timestamp;
use reqwest::header::{AUTHORIZATION, RETRY_AFTER};
use reqwest::{Certificate, Method, NoProxy, Proxy, Response, StatusCode, redirect, retry};
use roomd_proto::json;
use serde::Deserialize;

use super::{Client, Route};
use crate::backends::cloudron::error::Failure;
use crate::backends::cloudron::settings::Https;
use crate::core::blocking::blocking;
use crate::core::log::{RequestLog, Service};
use crate::core::view::inert;
use crate::core::{Code, Error, Result};

const MESSAGE_CHARS: usize = 500;
/// Well below the keep-alive of the nginx in front, so that no write meets a closing connection.
const IDLE_CONNECTION: Duration = Duration::from_secs(20);

impl Client {
    pub(super) async fn exchange(&self, route: &Route) -> Result<Vec<u8>> {
        let log = RequestLog::begin(Service::Cloudron, route.method.as_str(), &route.path);
        match self.send_and_read(route).await {
            Ok((status, body)) => {
                log.succeeded(status.as_u16());
                Ok(body)
            }
            Err(error) => {
                match error.http_status() {
                    Some(status) => log.failed(status),
                    None => log.failed(error.code()),
                }
                Err(error)
            }
        }
    }

    async fn send_and_read(&self, route: &Route) -> Result<(StatusCode, Vec<u8>)> {
        let Route { method, path, query, body, min_timeout, reply_bytes } = route;
        let is_write = method != Method::GET;
        let url = format!("{}/api/v1{path}{query}", self.config.origin);
        let mut request = self
            .http()
            .await?
            .request(method.clone(), url)
            .header(AUTHORIZATION, self.config.authorization.clone())
            .timeout(self.config.timeout.max(*min_timeout));
        if let Some(body) = body {
            request = request.json(body);
        }

        let network_error = |why: reqwest::Error| {
            self.network_error(&why).unknown_if(is_write && !why.is_connect() && !why.is_builder())
        };
        let response = request.send().await.map_err(network_error)?;
        let (status, retry_after) = (response.status(), retry_after(&response));
        let Some(body) = read_at_most(*reply_bytes, response).await.map_err(network_error)? else {
            let message =
                format!("The answer to {method} {path} is over {} MiB.", reply_bytes >> 20);
            let error = Failure::BadResponse.because(message).unknown_if(is_write);
            return Err(error.guide("If this is a log, ask for fewer lines."));
        };
        if status.is_success() {
            return Ok((status, body));
        }
        // A 5xx may come from the proxy in front, after Cloudron has acted.
        let error = self
            .status_error(route, status, &body)
            .unknown_if(is_write && status.is_server_error());
        Err(match retry_after {
            Some(pause) => {
                let advice = format!("Try again in {} s, as Cloudron asks.", pause.as_secs());
                error.with("retry_after_ms", pause.as_millis() as u64).guide(advice)
            }
            None => error,
        })
    }

    /// Loading the system's roots reads files, so it is done once and off the async thread.
    async fn http(&self) -> Result<&reqwest::Client> {
        let build = || async {
            let (https, timeout) = (self.config.https.clone(), self.config.timeout);
            blocking(move || build(https, timeout)).await
        };
        self.http.get_or_try_init(build).await
    }

    fn status_error(&self, route: &Route, status: StatusCode, body: &[u8]) -> Error {
        #[derive(Deserialize)]
        struct Body {
            message: String,
        }
        let reason = json::parse(body).ok().map(|body: Body| body.message);
        let mut message =
            format!("Cloudron answered {} {} with {status}", route.method, route.path);
        match &reason {
            Some(reason) => message.extend([": ", &self.quote(reason)]),
            None => message.push('.'),
        }
        let failure = Failure::of_status(status, reason.as_deref());
        failure.because(message).with("http_status", status.as_u16())
    }

    fn network_error(&self, why: &reqwest::Error) -> Error {
        let origin = &self.config.origin;
        let root = iter::successors(why.source(), |cause| (*cause).source()).last();
        let cause = self.quote(&root.map(ToString::to_string).unwrap_or_default());
        if why.is_timeout() {
            Failure::Timeout.because(format!("{origin} did not answer in time."))
        } else if why.is_connect() && root.is_some_and(is_tls) {
            Failure::TlsFailed.because(format!("No secure connection to {origin}: {cause}."))
        } else if why.is_connect() {
            Failure::Unreachable.because(format!("Cannot connect to {origin}: {cause}."))
        } else {
            Failure::Unreachable.because(format!("The connection to {origin} broke: {cause}."))
        }
    }

    /// A message from the server, shortened and without secrets, so that it can be shown and stored.
    pub fn quote(&self, message: &str) -> String {
        inert::excerpt(&self.secrets.scrub(message), MESSAGE_CHARS).into()
    }
}

/// `io::Error::source` skips the error that it wraps, so that one is taken out by hand.
fn is_tls(cause: &(dyn std::error::Error + 'static)) -> bool {
    match cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(inner) => is_tls(inner),
        None => cause.is::<rustls::Error>(),
    }
}

fn build(https: Option<Https>, timeout: Duration) -> Result<reqwest::Client> {
    let bad_setting = |name: &str, rule: &str| {
        Error::new(Code::InvalidSettings, format!("{name}: {rule}."))
            .guide("Correct it in the agent's environment, then restart the agent.")
    };
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("roomd/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .no_proxy()
        .pool_idle_timeout(IDLE_CONNECTION)
        // Ends before the request's own timeout, which could not tell that nothing was sent.
        .connect_timeout(timeout.mul_f32(0.9));
    match https {
        None => builder = builder.tls_certs_only([]),
        Some(Https { proxy, no_proxy, extra_roots }) => {
            if let Some(url) = proxy {
                let proxy =
                    Proxy::https(url).map_err(|_| bad_setting("HTTPS_PROXY", "is no URL"))?;
                builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&no_proxy)));
            }
            for (name, path) in extra_roots {
                let roots =
                    fs::read(path).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
                let roots = roots.filter(|roots| !roots.is_empty());
                let rule = "must name a readable file of PEM certificates";
                builder = builder.tls_certs_merge(roots.ok_or_else(|| bad_setting(name, rule))?);
            }
        }
    }
    builder.build().map_err(|why| {
        let cause = why.source().map(ToString::to_string).unwrap_or_default();
        Failure::TlsFailed.because(format!("The trusted roots cannot be loaded: {cause}."))
    })
}

/// `None` if the body is longer.
async fn read_at_most(limit: usize, mut response: Response) -> reqwest::Result<Option<Vec<u8>>> {
    let announced = response.content_length().unwrap_or(0) as usize;
    let mut body = Vec::with_capacity(announced.min(limit));
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The header holds seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = value.parse::<u32>() {
        return Some(Duration::from_secs(seconds.into()));
    }
    let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    then.duration_since(Timestamp::now()).try_into().ok()
}
