//! The one server on the socket: its route table, and the check that every request passes.

pub mod inspect;

use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use roomd_proto::handshake::UPGRADE_PATH;
use roomd_proto::paths;
use serde_json::{Value, json};
use tokio::net::unix::UCred;
use tokio::net::{UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;

use super::connect;
use super::listener::{Listener, Pending, Slot};
use crate::core::toolset::Route;
use crate::core::{Code, Core, Error};

/// How long a connection may lie idle between two requests.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Peer(pub Option<UCred>);

pub async fn serve(core: &'static Core, socket: UnixListener) {
    let (mut listener, pending) = (Listener::new(socket), Pending::new());
    let table = routes(core).into_iter();
    let router = table
        .fold(Router::new(), |router, route| router.route(route.path, route.handler))
        .route("/", get(index))
        .route(UPGRADE_PATH, get(connect::upgrade))
        .fallback(async || Error::new(Code::UnknownId, "No such route. GET / lists them."))
        .method_not_allowed_fallback(only_get)
        .layer(middleware::from_fn(same_user_only))
        .layer(Extension(pending.clone()))
        .with_state(core);
    loop {
        let stream = listener.accept().await;
        tokio::spawn(serve_connection(stream, pending.enter().await, router.clone()));
    }
}

async fn serve_connection(stream: UnixStream, slot: Slot, router: Router) {
    let peer = Peer(stream.peer_cred().ok());
    let (router, has_asked) = (TowerToHyperService::new(router), CancellationToken::new());
    let service = service_fn(|mut request: Request<hyper::body::Incoming>| {
        has_asked.cancel();
        request.extensions_mut().insert(peer.clone());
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
        Some(()) = has_asked.run_until_cancelled(slot.expired()) => {
            tracing::debug!("silent connection dropped");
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
            "Lanes that are held, and how many writes wait for each: limit, cursor",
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

async fn same_user_only(
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    match peer.0 {
        Some(peer) if peer.uid() == paths::uid() => next.run(request).await,
        _ => (StatusCode::FORBIDDEN, "This daemon serves only the user who runs it.\n")
            .into_response(),
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let statuses = [
            (Code::InvalidInput, StatusCode::BAD_REQUEST),
            (Code::UnknownId, StatusCode::NOT_FOUND),
            (Code::StorageUnavailable, StatusCode::SERVICE_UNAVAILABLE),
        ];
        let status = statuses.into_iter().find(|(code, _)| self.is(*code));
        let status = status.map_or(StatusCode::INTERNAL_SERVER_ERROR, |(_, status)| status);
        (status, Json(self.envelope())).into_response()
    }
}
