//! The tower layers around the routes. From the outside in: a span, the check of the peer's user,
//! a timeout and, for routes that read a database, a limit on concurrent requests.
//!
//! The timeout and the limit end when the response's headers are ready. So they do not apply to the
//! body of the event stream, or to a connection that has been upgraded.

use std::time::{Duration, Instant};

use axum::error_handling::HandleErrorLayer;
use axum::extract::{MatchedPath, Request};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::{BoxError, Extension, Router};
use roomd_proto::sys::Peer;
use tower::ServiceBuilder;
use tower::limit::GlobalConcurrencyLimitLayer;
use tracing::Instrument;

use crate::core::{Code, Error};

#[derive(Clone, Copy)]
pub struct Limits {
    /// Includes the time that a request waits for others to finish.
    pub timeout: Duration,
    /// How many requests may read a database at once. The rest wait, so that they cannot fill the
    /// queue that writes also use.
    pub concurrent_reads: usize,
}

pub const LIMITS: Limits = Limits { timeout: Duration::from_secs(30), concurrent_reads: 32 };

/// Joins the routes that answer from memory with those that read a database, and wraps them all.
/// Each request must carry its [`Peer`] as an extension.
pub fn wrap<S>(from_memory: Router<S>, from_database: Router<S>, limits: Limits) -> Router<S>
where
    S: Clone + Send + Sync + 'static,
{
    let limit = GlobalConcurrencyLimitLayer::new(limits.concurrent_reads);
    let stack = ServiceBuilder::new()
        .layer(from_fn(trace))
        .layer(from_fn(same_user_only))
        .layer(HandleErrorLayer::new(timed_out))
        .timeout(limits.timeout);
    from_memory.merge(from_database.route_layer(limit)).layer(stack)
}

/// Logs the route's pattern and never the URL, whose query may hold words from a prompt.
async fn trace(Extension(peer): Extension<Peer>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str);
    let span = tracing::info_span!("http", route, pid = peer.pid);
    let started = Instant::now();
    let response = next.run(request).instrument(span.clone()).await;

    let (status, elapsed_ms) = (response.status().as_u16(), started.elapsed().as_millis());
    if response.status().is_server_error() {
        tracing::warn!(parent: &span, status, elapsed_ms, "request failed");
    } else {
        tracing::debug!(parent: &span, status, elapsed_ms, "request answered");
    }
    response
}

async fn same_user_only(
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    if peer.is_same_user() {
        return next.run(request).await;
    }
    tracing::warn!(uid = peer.uid, reason = "it is from another user", "connection refused");
    (StatusCode::FORBIDDEN, "This daemon serves only the user who runs it.\n").into_response()
}

/// The routes cannot fail, so the only error that reaches here is the timeout's.
async fn timed_out(_: BoxError) -> Error {
    Error::new(Code::Timeout, "The daemon did not answer this request in time.")
        .guide("Try again. If it keeps happening, run `roomd doctor`.")
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::future::pending;

    use axum::body::{Body, to_bytes};
    use axum::routing::get;
    use futures::{FutureExt, StreamExt, stream};
    use roomd_proto::sys::uid;
    use tower::ServiceExt;

    use super::*;

    const SHORT: Duration = Duration::from_millis(20);

    /// One request at a time may read the "database".
    fn router(timeout: Duration) -> Router {
        let late_body = async || {
            let chunk = tokio::time::sleep(SHORT * 3).map(|()| Ok::<_, Infallible>("late"));
            Body::from_stream(stream::once(chunk).boxed())
        };
        let from_memory = Router::new().route("/memory", get(async || "ok"));
        let from_database = Router::new()
            .route("/quick", get(async || "ok"))
            .route("/stuck", get(pending::<()>))
            .route("/stream", get(late_body));
        wrap(from_memory, from_database, Limits { timeout, concurrent_reads: 1 })
    }

    async fn get_as(router: &Router, uid: u32, path: &str) -> Response {
        let request = Request::get(path).extension(Peer { uid, pid: None });
        router.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap()
    }

    #[tokio::test]
    async fn another_user_is_refused_on_every_path() {
        let router = router(LIMITS.timeout);
        for path in ["/memory", "/quick", "/missing"] {
            assert_eq!(get_as(&router, uid() + 1, path).await.status(), 403, "{path}");
        }
        assert_eq!(get_as(&router, uid(), "/quick").await.status(), 200);
    }

    #[tokio::test]
    async fn a_read_over_the_limit_waits_and_other_routes_do_not() {
        let router = router(LIMITS.timeout);
        let mut stuck = get_as(&router, uid(), "/stuck").boxed();
        assert!((&mut stuck).now_or_never().is_none());
        let mut waiting = get_as(&router, uid(), "/quick").boxed();
        assert!((&mut waiting).now_or_never().is_none());
        assert_eq!(get_as(&router, uid(), "/memory").await.status(), 200);

        drop(stuck);
        assert_eq!(waiting.await.status(), 200);
    }

    #[tokio::test]
    async fn the_timeout_covers_both_running_and_waiting_to_run() {
        let router = router(SHORT);
        let mut stuck = get_as(&router, uid(), "/stuck").boxed();
        assert!((&mut stuck).now_or_never().is_none());
        for response in [get_as(&router, uid(), "/quick").await, stuck.await] {
            assert_eq!(response.status(), 503);
            let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
            let body: serde_json::Value = serde_json::from_slice(&body).unwrap();
            assert_eq!(body["error"]["code"], "timeout");
        }
    }

    #[tokio::test]
    async fn a_streaming_body_holds_no_permit_and_outlives_the_timeout() {
        let router = router(SHORT);
        let streaming = get_as(&router, uid(), "/stream").await;
        assert_eq!(get_as(&router, uid(), "/quick").await.status(), 200);
        assert_eq!(to_bytes(streaming.into_body(), usize::MAX).await.unwrap(), "late");
    }
}
