//! HTTP to Cloudroom's local server: the caller proof, limits, and what each failure means for a
//! write. Only this module and the WebSocket see the token.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{Method, StatusCode};
use roomd_proto::json;
use rustix::io::Errno;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::attachments::NewUpload;
use super::{Code, UpstreamCode};
use crate::core::blocking::blocking_if_large;
use crate::core::blocking::blocking_io;
use crate::core::log::{self, RequestLog, Service};
use crate::core::{self, Error, Result};

pub const TOKEN_HEADER: &str = "x-cloudroom-caller";

const AUTH_ROUTE: &str = "/caller-proofs";

/// Twice Cloudroom's largest page of events.
pub const BODY_BYTES: usize = 16 << 20;

/// Longer than Cloudroom's own waits, and than any call's deadline that a write should outlast.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(125);

pub struct Client {
    pub origin: String,
    addresses: [SocketAddr; 2],
    http: reqwest::Client,
    token: parking_lot::Mutex<Option<HeaderValue>>,
    proving: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    Empty,
    Json(&'a Value),
    File(&'a NewUpload<'a>),
}

pub struct Response {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

impl Client {
    /// The loopback names on one port are one server, so both addresses are tried.
    pub fn new(port: u16) -> Self {
        let addresses = [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .resolve_to_addrs("localhost", &addresses)
            // No TLS is spoken, so the system's roots are not worth loading.
            .tls_certs_only([])
            // Node closes an idle connection after five seconds, and a write must not meet that.
            .pool_idle_timeout(Duration::from_secs(3))
            .pool_max_idle_per_host(16)
            .timeout(REQUEST_TIMEOUT)
            .build()
            .expect("the client's settings are fixed");
        let origin = format!("http://localhost:{port}");
        Self { origin, addresses, http, token: Default::default(), proving: Default::default() }
    }

    pub async fn connect(&self) -> Result<TcpStream> {
        TcpStream::connect(&self.addresses[..]).await.map_err(|why| self.connect_failed(&why))
    }

    pub async fn get<T: DeserializeOwned + Send + 'static>(&self, path: &str) -> Result<T> {
        self.request(Method::GET, path, None, BODY_BYTES).await?.decode_large(path).await
    }

    pub async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<T> {
        let response = self.request(method, path, Some(body), BODY_BYTES).await?;
        response.decode(path).map_err(|error| {
            let was_refused = response.status.is_client_error()
                && UpstreamCode::of(&error) != Some(UpstreamCode::CloudroomCommandFailed);
            error.unknown_if(!was_refused)
        })
    }

    pub async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        limit: usize,
    ) -> Result<Response> {
        self.request_with(method, path, body.map_or(Body::Empty, Body::Json), limit).await
    }

    /// A 401 comes before any handler has run, so even a write can be sent again after a proof.
    pub async fn request_with(
        &self,
        method: Method,
        path: &str,
        body: Body<'_>,
        limit: usize,
    ) -> Result<Response> {
        let token = self.token();
        let response = self.exchange(&method, path, body, token.as_ref(), limit).await?;
        if response.status != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        match self.prove(token.as_ref()).await {
            Ok(token) => self.exchange(&method, path, body, Some(&token), limit).await,
            Err(error) if error.is(Code::CloudroomRejected) => Ok(response),
            Err(error) => Err(error),
        }
    }

    pub fn token(&self) -> Option<HeaderValue> {
        self.token.lock().clone()
    }

    /// Gets a new token by Cloudroom's caller proof, unless another task has just replaced the
    /// `refused` one.
    pub async fn prove(&self, refused: Option<&HeaderValue>) -> Result<HeaderValue> {
        let _lock = self.proving.lock().await;
        if let Some(newer) = self.token().filter(|token| Some(token) != refused) {
            return Ok(newer);
        }
        let challenge: Challenge = self.proof_step(AUTH_ROUTE, json!({})).await?;
        let (path, claim) =
            (format!("{AUTH_ROUTE}/{}", challenge.id), json!({ "claim": challenge.claim }));
        let file = blocking_io(move || challenge.answer()).await.map_err(|why| {
            Error::new(
                Code::InvalidCloudroomResponse,
                format!("Cloudroom's caller proof could not be made: {why}."),
            )
        })?;
        let granted: Result<Value> = self.proof_step(&path, claim).await;
        // If the server accepted the file, it has removed it already.
        if let Err(error) = tokio::fs::remove_file(file).await
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!(%error, "a caller proof's file could not be removed");
        }

        let token = granted?["token"].as_str().and_then(|token| HeaderValue::from_str(token).ok());
        let mut token = token.ok_or_else(|| unreadable(AUTH_ROUTE, "it holds no token"))?;
        token.set_sensitive(true);
        *self.token.lock() = Some(token.clone());
        Ok(token)
    }

    /// A failure here is never `outcome_unknown`: the write that needed the token was refused.
    async fn proof_step<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        let response = self.exchange(&Method::POST, path, Body::Json(&body), None, 64 << 10).await;
        match response {
            Ok(response) => response.decode(AUTH_ROUTE),
            Err(error) if error.is(core::Code::Overloaded) => Err(error),
            Err(_logged_by_exchange) => Err(self.unreachable()),
        }
    }

    /// Sends one request and logs how it went.
    async fn exchange(
        &self,
        method: &Method,
        path: &str,
        body: Body<'_>,
        token: Option<&HeaderValue>,
        limit: usize,
    ) -> Result<Response> {
        // The rest of that path is the id of a challenge.
        let route = if path.starts_with(AUTH_ROUTE) { AUTH_ROUTE } else { path };
        let log = RequestLog::begin(Service::Cloudroom, method.as_str(), route);
        let result = self.send_and_read(method, path, body, token, limit).await;
        match &result {
            Ok(Response { status, .. }) => {
                // This is how Cloudroom asks a new client to authenticate.
                let is_expected = *status == StatusCode::UNAUTHORIZED && token.is_none();
                if status.is_success() || is_expected {
                    log.succeeded(status.as_u16());
                } else {
                    log.failed(status.as_u16());
                }
            }
            Err(error) => log.failed(error.code()),
        }
        result
    }

    async fn send_and_read(
        &self,
        method: &Method,
        path: &str,
        body: Body<'_>,
        token: Option<&HeaderValue>,
        limit: usize,
    ) -> Result<Response> {
        let mut request =
            self.http.request(method.clone(), format!("{}/api/v1{path}", self.origin));
        if let Some(token) = token {
            request = request.header(TOKEN_HEADER, token);
        }
        request = match body {
            Body::Empty => request,
            Body::Json(json) => request.json(json),
            Body::File(file) => request.multipart(file.form().await?),
        };
        let is_write = method != Method::GET;
        let broken = |error: reqwest::Error| match error {
            _ if error.is_connect() => self.connect_failed(&error),
            _ if error.is_timeout() => {
                Error::new(core::Code::Timeout, "Cloudroom did not answer in time.")
                    .unknown_if(is_write)
            }
            _ => {
                Error::new(Code::CloudroomUnreachable, "Cloudroom hung up before it had answered.")
                    .unknown_if(is_write)
            }
        };
        let mut response = request.send().await.map_err(broken)?;
        let announced = response.content_length().unwrap_or(0).min(limit as u64);
        let mut body = Vec::with_capacity(announced as usize);
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > limit {
                let message = format!("Cloudroom's answer is longer than {limit} bytes.");
                return Err(Error::new(Code::OutputLimit, message).unknown_if(is_write));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Response { status: response.status(), body })
    }

    /// Running out of file descriptors is roomd's own fault, and is not reported as an outage.
    fn connect_failed(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let mut causes = std::iter::successors(Some(error), |error| error.source());
        match causes.find_map(|cause| Errno::from_io_error(cause.downcast_ref()?)) {
            Some(Errno::MFILE | Errno::NFILE) => {
                Error::new(core::Code::Overloaded, "roomd's daemon has run out of file descriptors.")
                    .guide("Close some of the programs connected to it, or restart it under a higher `ulimit -n`.")
            }
            _ => self.unreachable(),
        }
    }

    pub fn unreachable(&self) -> Error {
        Error::new(
            Code::CloudroomUnreachable,
            format!("Cloudroom does not answer at {}.", self.origin),
        )
    }
}

impl Response {
    /// Like [`Self::decode`], for a body that may take long to parse.
    pub async fn decode_large<T: DeserializeOwned + Send + 'static>(self, path: &str) -> Result<T> {
        let path = path.to_owned();
        blocking_if_large(self.body.len(), move || self.decode(&path)).await
    }

    pub fn decode<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        if self.status.is_success() {
            return json::parse(&self.body).map_err(|why| unreadable(path, why));
        }
        // A proxy's error page is not JSON. The status has been logged.
        let refusal: Value = json::parse(&self.body).unwrap_or_default();
        let said = refusal["message"].as_str().unwrap_or("it gave no reason");
        let message = format!("Cloudroom answered HTTP {}: {said}", self.status.as_u16());
        let error = Error::new(Code::CloudroomRejected, message)
            .with("upstream_code", &refusal["code"])
            .with("http_status", self.status.as_u16());
        Err(match refusal["code"].as_str() {
            Some("not_found") => error
                .guide("This Cloudroom lacks a route that roomd uses. Try ROOMD_TRANSPORT=cli."),
            Some("cloudroom_start_failed") => error.guide(
                "Repeat the thread_spawn that made this thread, with its request_id, to retry its start.",
            ),
            _ => error,
        })
    }
}

pub fn unreadable(path: &str, why: impl std::fmt::Display) -> Error {
    // `why` may quote the answer, so it is not logged.
    tracing::warn!(route = log::without_query(path), "Cloudroom's answer could not be read");
    Error::new(
        Code::InvalidCloudroomResponse,
        format!("Cloudroom's answer to {path} cannot be read: {why}."),
    )
}

#[derive(Deserialize)]
struct Challenge {
    id: String,
    claim: String,
    directory: PathBuf,
}

impl Challenge {
    /// Whatever listens on the port chooses the path, so it is checked before anything is written.
    fn answer(self) -> io::Result<PathBuf> {
        let is_hex = |part: &str, length| {
            part.len() == length && part.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
        };
        let is_well_formed =
            self.id.split_once('-').is_some_and(|(tag, rest)| is_hex(tag, 12) && is_hex(rest, 32))
                && self.claim.len() <= 64
                && self.directory.is_absolute()
                && self.directory.ends_with("caller-proofs");
        if !is_well_formed || !is_our_folder(&self.directory) {
            return Err(io::Error::other(
                "its challenge does not name a caller-proofs folder of this user's",
            ));
        }
        let path = self.directory.join(&self.id);
        let mut file =
            std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        io::Write::write_all(&mut file, self.id.as_bytes()).map(|()| path)
    }
}

fn is_our_folder(path: &Path) -> bool {
    // Collecting the components drops a trailing slash, which would follow a link.
    let found = path.components().collect::<PathBuf>().symlink_metadata();
    found.is_ok_and(|found| found.is_dir() && found.uid() == roomd_proto::sys::uid())
}
