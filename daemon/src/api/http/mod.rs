//! The HTTP server on the socket, and its route table. Agents and the `roomd` command also start
//! here, with a request to upgrade the connection.

pub mod inspect;
mod layers;

use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use roomd_proto::handshake::UPGRADE_PATH;
use roomd_proto::sys::{self, AsyncStream, Peer};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::connect;
use super::listener::{Listener, PendingConnections, Slot};
use crate::core::task::spawn_task;
use crate::core::toolset::Route;
use crate::core::{Code, Core, Error};

/// How long a connection may lie idle between two requests.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// The routes that read no database. They answer even while every other route is waiting for one.
const FROM_MEMORY: [&str; 4] = ["/v1/status", "/v1/clients", "/v1/locks", "/v1/stream"];

pub async fn serve(core: &'static Core, socket: sys::Listener) {
    let (mut listener, pending) = (Listener::new(socket), PendingConnections::new());
    let router = router(core, pending.clone());
    loop {
        let stream = listener.accept().await;
        spawn_task(serve_connection(stream, pending.enter().await, router.clone()));
    }
}

fn router(core: &'static Core, pending: PendingConnections) -> Router {
    let mut from_memory = Router::new()
        .route("/", get(index))
        .route(UPGRADE_PATH, get(connect::upgrade).layer(Extension(pending)))
        .fallback(async || Error::new(Code::UnknownId, "No such route. GET / lists them."));
    let mut from_database = Router::new();
    for route in routes(core) {
        if FROM_MEMORY.contains(&route.path) {
            from_memory = from_memory.route(route.path, route.handler);
        } else {
            from_database = from_database.route(route.path, route.handler);
        }
    }
    let from_memory = from_memory.method_not_allowed_fallback(only_get);
    let from_database = from_database.method_not_allowed_fallback(only_get);
    layers::wrap(from_memory, from_database, layers::LIMITS).with_state(core)
}

async fn serve_connection(stream: AsyncStream, slot: Slot, router: Router) {
    let peer = match Peer::of(&stream) {
        Ok(peer) => peer,
        Err(cause) => {
            tracing::warn!(reason = "its user cannot be read", %cause, "connection refused");
            return;
        }
    };
    let (router, got_request) = (TowerToHyperService::new(router), CancellationToken::new());
    let service = service_fn(|mut request: Request<hyper::body::Incoming>| {
        got_request.cancel();
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(KEEP_ALIVE)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    tokio::select! {
        biased;
        served = connection => {
            if let Err(error) = served {
                tracing::debug!(%error, "connection lost");
            }
        }
        Some(()) = got_request.run_until_cancelled(slot.expired()) => {
            tracing::warn!(pid = peer.pid, reason = "it sent no request", "connection refused");
        }
    }
}

fn routes(core: &Core) -> Vec<Route> {
    let route = |path, about, handler| Route { path, about, handler };
    let own = [
        route("/v1/status", "Version, pid and load", get(inspect::status)),
        route("/v1/clients", "Connected agents: limit, cursor", get(inspect::clients)),
        route(
            "/v1/locks",
            "Locks that are held, and how many writes wait for each: limit, cursor",
            get(inspect::locks),
        ),
        route(
            "/v1/requests",
            "The journal, newest first: stage, target, prefix, limit, cursor",
            get(inspect::requests),
        ),
        route("/v1/requests/{id}", "One request, without its text", get(inspect::request)),
        route(
            "/v1/stream",
            "Server-sent events as requests and threads change",
            get(inspect::stream),
        ),
    ];
    own.into_iter().chain(core.toolsets.iter().flat_map(|toolset| toolset.routes())).collect()
}

async fn index(State(core): State<&'static Core>) -> Json<Value> {
    let describe = |route: Route| json!({ "path": route.path, "about": route.about });
    Json(json!({ "routes": routes(core).into_iter().map(describe).collect::<Value>() }))
}

async fn only_get() -> impl IntoResponse {
    let error = Error::new(Code::InvalidInput, "These routes only read, so they take only GET.");
    (StatusCode::METHOD_NOT_ALLOWED, error.guide("`roomd call` runs a tool."))
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let statuses = [
            (Code::InvalidInput, StatusCode::BAD_REQUEST),
            (Code::UnknownId, StatusCode::NOT_FOUND),
            (Code::StorageUnavailable, StatusCode::SERVICE_UNAVAILABLE),
            (Code::Timeout, StatusCode::SERVICE_UNAVAILABLE),
        ];
        let status = statuses.into_iter().find(|(code, _)| self.is(*code));
        let status = status.map_or(StatusCode::INTERNAL_SERVER_ERROR, |(_, status)| status);
        (status, Json(self.envelope())).into_response()
    }
}
