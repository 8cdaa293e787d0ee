//! The one server on the socket: its route table, and the check that every request passes.

use axum::extract::connect_info::{ConnectInfo, Connected};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::IncomingStream;
use axum::{Json, Router};
use roomd_proto::handshake::UPGRADE_PATH;
use roomd_proto::paths;
use serde_json::{Value, json};
use tokio::net::UnixListener;
use tokio::net::unix::UCred;

use super::{connect, inspect};
use crate::core::toolset::Route;
use crate::core::{Code, Core, Error};

#[derive(Clone)]
pub(super) struct Peer(pub Option<UCred>);

pub async fn serve(core: &'static Core, listener: UnixListener) -> std::io::Result<()> {
    let table = routes(core).into_iter();
    let router = table
        .fold(Router::new(), |router, route| router.route(route.path, route.handler))
        .route("/", get(index))
        .route(UPGRADE_PATH, get(connect::upgrade))
        .fallback(async || Error::new(Code::UnknownId, "No such route. GET / lists them."))
        .method_not_allowed_fallback(only_get)
        .layer(middleware::from_fn(same_user_only))
        .with_state(core);
    axum::serve(listener, router.into_make_service_with_connect_info::<Peer>()).await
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
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    match peer.0 {
        Some(peer) if peer.uid() == paths::uid() => next.run(request).await,
        _ => (StatusCode::FORBIDDEN, "This daemon serves only the user who runs it.\n")
            .into_response(),
    }
}

impl Connected<IncomingStream<'_, UnixListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, UnixListener>) -> Self {
        Self(stream.io().peer_cred().ok())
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
