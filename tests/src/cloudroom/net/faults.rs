//! Things that go wrong between a client and a handler.
//!
//! A fault meets only requests that passed the guards, so a 401 never uses one up. The
//! exception is a fault of the whole server.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use serde_json::Value;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::cloudroom::Route;
use crate::cloudroom::api::call::{json_text, refuse};

#[derive(Clone, Debug)]
pub enum Fault {
    /// Nothing goes wrong. Injected before another fault, it moves that to the next request.
    Pass,
    /// The connection closes and nothing is handled.
    DropRequest,
    /// The request is handled, then the connection closes.
    DropReply,
    /// This status and error code, and nothing is handled.
    FailBefore(u16, &'static str),
    /// The request is handled, then answered with this status and error code.
    FailAfter(u16, &'static str),
    /// The request is handled late, even if its client has left by then.
    DelayRequest(Duration),
    DelayReply(Duration),
    /// The request is handled, then answered 200 with a body that is not JSON.
    Garbage,
    /// The request is handled, then answered 200 with this many bytes of JSON.
    Oversized(usize),
    /// The request is handled, and its JSON answer is changed on the way out.
    Rewrite(fn(&mut Value)),
    /// A 307 to this location, and nothing is handled.
    Redirect(String),
    /// The connection stays open, and nothing is ever handled or answered.
    Hang,
    /// An HTML page with this status, as from a proxy or another program. Nothing is handled.
    Html(u16),
}

/// Holds one request, until released or dropped.
pub struct Gate {
    arrival: mpsc::Receiver<()>,
    _release: DropGuard,
}

impl Gate {
    /// Blocks until the request is being held.
    pub fn wait_for_request(&self) {
        self.arrival.recv_timeout(Duration::from_secs(60)).expect("no request reached the gate");
    }

    /// Whether the request has arrived since this was last asked.
    pub fn was_reached(&self) -> bool {
        self.arrival.try_recv().is_ok()
    }

    pub fn release(self) {}

    /// Releases a request that is being held, and blocks until it has been handled.
    pub fn let_through(self) {
        let Gate { arrival, _release: release } = self;
        drop(release);
        // The server's side goes with the request.
        while arrival.recv().is_ok() {}
    }
}

#[derive(Clone)]
pub enum Effect {
    Fault(Fault),
    HoldRequest(Arc<Barrier>),
    HoldReply(Arc<Barrier>),
}

/// The server's side of a [`Gate`].
pub struct Barrier {
    arrival: mpsc::Sender<()>,
    released: CancellationToken,
}

impl Barrier {
    pub fn new() -> (Arc<Barrier>, Gate) {
        let (sender, arrival) = mpsc::channel();
        let released = CancellationToken::new();
        let gate = Gate { arrival, _release: released.clone().drop_guard() };
        (Arc::new(Barrier { arrival: sender, released }), gate)
    }

    async fn pass(&self) {
        // The test may have dropped the gate already.
        let _ = self.arrival.send(());
        self.released.cancelled().await;
    }
}

#[derive(Default)]
pub struct Faults {
    /// Each meets one request, in the order they were added.
    pub once: Vec<(Route, Effect)>,
    pub standing: Vec<Standing>,
    /// Meets every request, in place of the guards and of any other fault.
    pub everywhere: Option<Fault>,
    pub notice_loss: Option<NoticeLoss>,
}

pub struct NoticeLoss {
    pub probability: f64,
    pub rng: fastrand::Rng,
}

/// How often some faults have struck.
#[derive(Default)]
pub struct Counts {
    pub requests_hung: AtomicUsize,
    pub notices_dropped: AtomicUsize,
    pub bad_rows: AtomicUsize,
}

pub struct Standing {
    pub routes: Vec<Route>,
    pub fault: Fault,
    pub probability: f64,
    pub rng: fastrand::Rng,
}

impl Faults {
    pub fn loses_next_notice(&mut self) -> bool {
        self.notice_loss.as_mut().is_some_and(|loss| loss.rng.f64() < loss.probability)
    }

    pub fn draw(&mut self, route: Route) -> Option<Effect> {
        if let Some(position) = self.once.iter().position(|(aimed_at, _)| *aimed_at == route) {
            return Some(self.once.remove(position).1);
        }
        let mut candidates = self.standing.iter_mut().filter(|rule| rule.routes.contains(&route));
        candidates.find_map(|rule| {
            (rule.rng.f64() < rule.probability).then(|| Effect::Fault(rule.fault.clone()))
        })
    }
}

/// Handles a request under an effect. `None` means that the connection is to be closed.
pub async fn apply(
    effect: Option<Effect>,
    handle: impl Future<Output = Response>,
) -> Option<Response> {
    let failure = |status, code| refuse(status, code, format!("Injected {code}")).into_response();
    let effect = effect.unwrap_or(Effect::Fault(Fault::Pass));
    match &effect {
        Effect::Fault(Fault::DropRequest) => return None,
        Effect::Fault(Fault::FailBefore(status, code)) => return Some(failure(*status, code)),
        Effect::Fault(Fault::Redirect(to)) => return Some(Redirect::temporary(to).into_response()),
        Effect::Fault(Fault::Html(status)) => return Some(html_page(*status)),
        Effect::Fault(Fault::Hang) => std::future::pending().await,
        Effect::Fault(Fault::DelayRequest(delay)) => tokio::time::sleep(*delay).await,
        Effect::HoldRequest(barrier) => barrier.pass().await,
        _ => {}
    }
    let response = handle.await;
    match &effect {
        Effect::Fault(Fault::DropReply) => return None,
        Effect::Fault(Fault::FailAfter(status, code)) => return Some(failure(*status, code)),
        Effect::Fault(Fault::Garbage) => return Some(json_text(200, "<html>{\"ok".to_owned())),
        Effect::Fault(Fault::Oversized(bytes)) => {
            // A debug build serialises this much text so slowly that the client may give up.
            return Some(json_text(200, format!(r#"{{"padding":"{}"}}"#, "x".repeat(*bytes))));
        }
        Effect::Fault(Fault::Rewrite(change)) => return rewrite(response, *change).await,
        Effect::Fault(Fault::DelayReply(delay)) => tokio::time::sleep(*delay).await,
        Effect::HoldReply(barrier) => barrier.pass().await,
        _ => {}
    }
    Some(response)
}

fn html_page(status: u16) -> Response {
    let status = StatusCode::from_u16(status).expect("an HTTP status");
    let page = format!("<!DOCTYPE html>\n<html><body><h1>{status}</h1></body></html>\n");
    (status, Html(page)).into_response()
}

async fn rewrite(response: Response, change: fn(&mut Value)) -> Option<Response> {
    let status = response.status().as_u16();
    let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.ok()?;
    let mut body = serde_json::from_slice(&body).ok()?;
    change(&mut body);
    Some(json_text(status, body.to_string()))
}
