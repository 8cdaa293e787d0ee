//! A simulated Cloudron 9: its REST API on loopback, over HTTP or TLS.
//!
//! It keeps the awkward parts: pages of 25, tasks that lock an app, read-only tokens, empty
//! bodies, settings that are replaced whole, and secrets in replies.

mod apps;
mod backups;
mod domains;
mod network;
mod server;
mod state;
mod system;
mod users;
mod wire;

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::runtime::{self, Runtime};

pub use self::network::Proxy;
pub use self::server::Fault;
pub use self::state::State;
pub use self::wire::Request;

/// An admin's token with read and write scope.
pub const TOKEN: &str = "planted-token-4f1c9a7e2b6d8035";
pub const READ_ONLY_TOKEN: &str = "planted-read-token-91d3b7a5c2e4";
/// The value of `SMTP_PASSWORD` in the environment of every app that the server starts with.
pub const ENV_VALUE: &str = "planted-env-value-7c2e5a91";
/// The body of the private key that comes with every domain.
pub const PRIVATE_KEY: &str = "plantedPrivateKeyMIIEvQIBADANBgkqhkiG9w0BAQEFAASC";
/// The only credential that the DNS providers accept.
pub const DNS_TOKEN: &str = "planted-dns-token-3b8f6d20";
/// In the storage settings of every backup site.
pub const STORAGE_KEY: &str = "planted-storage-key-e5a1c7";

pub const SECRETS: [&str; 6] =
    [TOKEN, READ_ONLY_TOKEN, ENV_VALUE, PRIVATE_KEY, DNS_TOKEN, STORAGE_KEY];

/// A running server. It starts with the domain `example.com`, the apps `wiki` and `git` on it,
/// the users `owner` and `operator` (whose tokens these are), the group `staff`, one backup site
/// and no backups.
pub struct Cloudron {
    url: String,
    certificate: Option<String>,
    state: Arc<Mutex<State>>,
    runtime: Runtime,
}

impl Cloudron {
    pub fn start() -> Self {
        Self::serve(false)
    }

    /// Serves HTTPS with a certificate that only [`Self::certificate`] vouches for.
    pub fn start_tls() -> Self {
        Self::serve(true)
    }

    fn serve(tls: bool) -> Self {
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.expect("a runtime");
        let state = Arc::new(Mutex::new(State::new()));
        let (url, certificate) = runtime.block_on(network::listen(server::router(&state), tls));
        Self { url, certificate, state, runtime }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The root to trust, as PEM.
    pub fn certificate(&self) -> &str {
        self.certificate.as_deref().expect("a server started with TLS")
    }

    /// The variables that point an agent at this server.
    pub fn env(&self) -> [(&'static str, &str); 3] {
        [
            ("ROOMD_TOOLSETS", "cloudron"),
            ("CLOUDRON_BASE_URL", &self.url),
            ("CLOUDRON_API_TOKEN", TOKEN),
        ]
    }

    /// An HTTP proxy that tunnels to this server and nowhere else.
    pub fn proxy(&self) -> Proxy {
        let (_, address) = self.url.split_once("://").expect("a scheme");
        self.runtime.block_on(Proxy::start(address.to_owned()))
    }

    /// Reads or changes the server, as its dashboard would.
    pub fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        state.advance();
        state.app_listing = None;
        action(&mut state)
    }

    /// Applies a fault to the next `times` requests such as `POST /apps/*/restart`.
    pub fn fail(&self, pattern: &str, times: usize, fault: Fault) {
        let rule = (pattern.to_owned(), fault);
        self.state.lock().faults.extend(std::iter::repeat_n(rule, times));
    }

    /// The requests so far that match a pattern such as `GET /users`.
    pub fn received(&self, pattern: &str) -> Vec<Request> {
        let state = self.state.lock();
        state.requests.iter().filter(|request| request.matches(pattern)).cloned().collect()
    }

    /// Every request so far that was not a `GET`.
    pub fn writes(&self) -> Vec<Request> {
        let state = self.state.lock();
        state.requests.iter().filter(|request| request.method != "GET").cloned().collect()
    }

    pub fn app(&self, fqdn: &str) -> Value {
        let app = self.with(|state| state.apps.iter().find(|app| app["fqdn"] == fqdn).cloned());
        app.unwrap_or_else(|| panic!("no app at {fqdn}"))
    }

    pub fn app_id(&self, fqdn: &str) -> String {
        wire::text(&self.app(fqdn)["id"]).to_owned()
    }
}
