//! Handles a request: records it, applies injected faults, checks the token, and routes it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{future, io};

use axum::body::{Body, Bytes};
use axum::extract::{self, Query};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::state::State;
use super::wire::{Outcome, Refusal, Request, ok};
use super::{READ_ONLY_TOKEN, TOKEN, apps, backups, domains, system, users};

#[derive(Clone, Debug)]
pub enum Fault {
    /// Cloudron's own error body, and no effect.
    Refuse(u16, String),
    RateLimit {
        retry_after: String,
    },
    /// The HTML page of the proxy in front, and no effect.
    BadGateway,
    /// The request takes effect, and the proxy answers with its HTML page.
    BadGatewayAfterEffect,
    /// The connection breaks before the request takes effect.
    LoseRequest,
    /// The request takes effect, and the connection breaks.
    LoseReply,
    /// No answer and no effect, ever.
    Stall,
    /// The request takes effect, and no answer ever comes.
    StallAfterEffect,
    Delay(Duration),
    Redirect(String),
    /// A 200 with this body, and no effect.
    Answer(String),
    /// This status and body, and no effect.
    AnswerWith(u16, String),
}

pub fn router(state: &Arc<Mutex<State>>) -> axum::Router {
    axum::Router::new().fallback(receive).with_state(state.clone())
}

async fn receive(
    extract::State(state): extract::State<Arc<Mutex<State>>>,
    method: Method,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let Some(path) = uri.path().strip_prefix("/api/v1/") else {
        return Html("<html><title>Cloudron</title></html>").into_response();
    };
    let authorization = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
    let request = Request {
        method: method.to_string(),
        path: path.split('/').map(decode).collect(),
        query,
        token: authorization.and_then(|value| value.strip_prefix("Bearer ")).map(str::to_owned),
        body: serde_json::from_slice(&body).unwrap_or_default(),
        at: Instant::now(),
    };
    let fault = {
        let mut state = state.lock();
        state.requests.push(request.clone());
        let rule = state.faults.iter().position(|(pattern, _)| request.matches(pattern));
        rule.map(|index| state.faults.remove(index).1)
    };
    let perform = || handle(&mut state.lock(), &request).into_response();

    let Some(fault) = fault else { return perform() };
    if matches!(fault, Fault::BadGatewayAfterEffect | Fault::LoseReply | Fault::StallAfterEffect) {
        perform();
    }
    match fault {
        Fault::Refuse(status, message) => Refusal(status, message).into_response(),
        Fault::RateLimit { retry_after } => {
            (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, retry_after)]).into_response()
        }
        Fault::BadGateway | Fault::BadGatewayAfterEffect => {
            let page = "<html><body><h1>502 Bad Gateway</h1><hr>nginx</body></html>";
            (StatusCode::BAD_GATEWAY, Html(page)).into_response()
        }
        Fault::LoseRequest | Fault::LoseReply => {
            let broken = futures::stream::iter([Err::<Bytes, _>(io::Error::other("injected"))]);
            Body::from_stream(broken).into_response()
        }
        Fault::Stall | Fault::StallAfterEffect => future::pending().await,
        Fault::Delay(delay) => {
            tokio::time::sleep(delay).await;
            perform()
        }
        Fault::Redirect(target) => Redirect::temporary(&target).into_response(),
        Fault::Answer(body) => body.into_response(),
        Fault::AnswerWith(status, body) => {
            (StatusCode::from_u16(status).expect("a status"), body).into_response()
        }
    }
}

fn handle(state: &mut State, request: &Request) -> Outcome {
    state.advance();
    if request.matches("GET /cloudron/status") {
        return ok(json!({ "version": state.version }));
    }
    let reading = request.method == "GET";
    match request.token.as_deref() {
        Some(TOKEN) => {}
        Some(READ_ONLY_TOKEN) if reading => {}
        Some(READ_ONLY_TOKEN) => {
            return Err(Refusal(403, "access token does not have this scope".into()));
        }
        _ => return Err(Refusal(401, "No such token".into())),
    }
    if !reading {
        state.app_listing = None;
    }
    route(state, request)
}

fn route(state: &mut State, request: &Request) -> Outcome {
    let path: Vec<&str> = request.path.iter().map(String::as_str).collect();
    match (request.method.as_str(), path.as_slice()) {
        ("GET", ["apps"]) => apps::list(state),
        ("POST", ["apps"]) => apps::install(state, request),
        ("GET", ["apps", id]) => ok(state.app(id)?.clone()),
        ("POST", ["apps", id, "restart"]) => apps::restart(state, id),
        ("POST", ["apps", id, "configure", name]) => apps::configure(state, id, name, request),
        ("GET", ["apps", id, "logs"]) => apps::logs(state, id, request),

        ("GET", ["backups"]) => backups::list(state, "box", request),
        ("GET", ["backup_sites"]) => backups::sites(state, None),
        ("POST", ["backup_sites", id, "create_backup"]) => backups::of_server(state, id),
        ("GET", ["apps", id, "backups"]) => backups::list(state, id, request),
        ("GET", ["apps", id, "backup_sites"]) => backups::sites(state, Some(id)),
        ("POST", ["apps", id, "backup"]) => backups::of_app(state, id, request),
        ("POST", ["apps", id, "restore"]) => backups::restore(state, id, request),
        ("GET", ["tasks", id]) => system::task(state, id),

        ("GET", ["domains"]) => domains::list(state),
        ("POST", ["domains"]) => domains::add(state, request),
        ("POST", ["domains", "sync_dns"]) => domains::sync(state, request),
        ("GET", ["domains", name]) => domains::get(state, name),
        ("POST", ["domains", name, "config"]) => domains::configure(state, name, request),

        ("GET", ["profile"]) => ok(state.user(users::CALLER)?.clone()),
        ("GET", ["users"]) => request.page("users", state.users.iter()),
        ("POST", ["users"]) => users::create(state, request),
        ("GET", ["users", id]) => ok(state.user(id)?.clone()),
        ("PUT", ["users", id, "role"]) => users::set_role(state, id, request),
        ("POST", ["users", id, "send_invite_email"]) => users::invite(state, id, request),
        ("GET", ["groups"]) => ok(json!({ "groups": state.groups })),
        ("POST", ["groups"]) => users::create_group(state, request),
        ("PUT", ["groups", id, "members"]) => users::set_members(state, id, request),

        ("GET", ["system", "info"]) => system::info(),
        ("GET", ["system", "memory"]) => system::memory(),
        ("GET", ["system", "filesystems"]) => system::filesystems(),
        ("GET", ["system", "logs", "box"]) => system::logs(state, "box", request),
        ("GET", ["services"]) => system::services(state),
        ("GET", ["services", "platform_status"]) => {
            ok(json!({ "message": state.chatter.as_deref().unwrap_or("Ready") }))
        }
        ("GET", ["services", id]) => system::service(state, id),
        ("GET", ["services", id, "logs"]) => {
            system::service(state, id)?;
            system::logs(state, id, request)
        }
        _ => Err(Refusal(404, "No such route".into())),
    }
}
