//! Handles a request: checks it, records it, applies faults, runs its handler, and damages the
//! answer if a test asked for that.

pub mod bad_json;
pub mod bad_rows;
pub mod faults;
mod guards;
pub mod listener;
mod socket;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{FromRequestParts, Path, Query, Request, WebSocketUpgrade};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use parking_lot::Mutex;
use serde_json::json;

use super::api::call::{Call, Reply, ok, refuse};
use super::api::{self, Handler};
use super::model::{State, record};
use super::{Route, Variant};
use faults::{Effect, Fault};
use listener::Connection;

pub struct Server {
    pub variant: Variant,
    pub state: Arc<Mutex<State>>,
    pub callers: Mutex<guards::Callers>,
    pub faults: Mutex<faults::Faults>,
    pub bad_rows: Mutex<Vec<bad_rows::Rule>>,
    pub counts: faults::Counts,
}

const NOT_FOUND: Handler = Handler::State(|_, _| Err(refuse(404, "not_found", "Not found")));

impl Server {
    pub fn new(variant: Variant, state: Arc<Mutex<State>>) -> Self {
        Server {
            variant,
            state,
            callers: Mutex::new(guards::Callers::new()),
            faults: Mutex::default(),
            bad_rows: Mutex::default(),
            counts: faults::Counts::default(),
        }
    }

    pub fn router(self: &Arc<Self>) -> Router {
        let endpoint = |route, handler| {
            let server = self.clone();
            move |request: Request| server.serve(route, handler, request)
        };
        let mut router = Router::new();
        for (route, method, path, handler) in api::table() {
            if self.variant == Variant::Newer || !route.is_only_newer() {
                let method = MethodFilter::try_from(method).expect("a standard method");
                router =
                    router.route(&format!("/api/v1{path}"), on(method, endpoint(route, handler)));
            }
        }
        let health = Handler::State(|_, _| ok(json!({"ok": true})));
        router
            .route("/health", get(endpoint(Route::Health, health)))
            .route("/ws", get(endpoint(Route::Socket, NOT_FOUND)))
            .method_not_allowed_fallback(endpoint(Route::Unknown, NOT_FOUND))
            .fallback(endpoint(Route::Unknown, NOT_FOUND))
    }

    async fn serve(self: Arc<Self>, route: Route, handler: Handler, request: Request) -> Response {
        let (mut parts, body) = request.into_parts();
        let connection = parts.extensions.remove::<Connection>().expect("set by the listener");
        let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
            return connection.hang_up().await;
        };
        let outage = self.faults.lock().everywhere.clone().map(Effect::Fault);
        let refusal = if outage.is_some() { None } else { guards::check(&self, route, &parts) };
        self.note(route, &parts, &body, refusal.is_none());
        if let Some(refusal) = refusal {
            return refusal;
        }

        let fault = outage.or_else(|| self.faults.lock().draw(route));
        if matches!(fault, Some(Effect::Fault(Fault::Hang))) {
            self.counts.requests_hung.fetch_add(1, Relaxed);
        }
        let shutdown = connection.shutdown.clone();
        let handle = async move {
            if route == Route::Socket
                && let Ok(upgrade) = WebSocketUpgrade::from_request_parts(&mut parts, &()).await
            {
                return upgrade.on_upgrade(|socket| socket::serve(self, socket, shutdown));
            }
            let call = read_call(&mut parts, body).await;
            let response = self.handle(handler, &call).await.into_response();
            bad_rows::damage(&self, route, response).await
        };
        let answer = match fault {
            None if route != Route::Register => Some(handle.await),
            // Work that waits goes on when its client gives up, and ends only with the server.
            fault => connection.detach(faults::apply(fault, handle)).await.flatten(),
        };
        match answer {
            Some(response) => response,
            None => connection.hang_up().await,
        }
    }

    async fn handle(&self, handler: Handler, call: &Call) -> Reply {
        match handler {
            Handler::State(handler) => handler(&mut self.state.lock(), call),
            Handler::Challenge => self.callers.lock().challenge(),
            Handler::Prove => self.callers.lock().prove(call),
            Handler::Register => api::register(&self.state, call).await,
            Handler::Upload => api::attachments::upload(&self.state, call).await,
            Handler::WaitForEvent => api::events::wait(&self.state, call).await,
        }
    }

    fn note(&self, route: Route, parts: &Parts, body: &Bytes, admitted: bool) {
        let record = &mut self.state.lock().host.record;
        *record.counts.entry(route).or_default() += usize::from(admitted);
        if !record.counts_only {
            // A copy, so that the log does not keep the connection's whole buffer alive.
            let (uri, body) = (parts.uri.to_string(), body.to_vec().into());
            record.requests.push(record::Request { route, uri, body, admitted });
        }
    }
}

async fn read_call(parts: &mut Parts, body: Bytes) -> Call {
    let path = Path::<HashMap<String, String>>::from_request_parts(parts, &()).await;
    let mut path = path.map(|path| path.0).unwrap_or_default();
    Call {
        id: path.remove("id").unwrap_or_default(),
        key: path.remove("key").unwrap_or_default(),
        query: Query::try_from_uri(&parts.uri).map(|query| query.0).unwrap_or_default(),
        content_type: parts.headers.remove("content-type"),
        body,
    }
}
