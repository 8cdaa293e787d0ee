//! The one WebSocket to a Cloudroom. It carries hints, never data, and nothing is replayed after a
//! gap. Cloudroom handles frames in order, so a pong shows that every subscription before its ping
//! is live and that no hint from before is still on its way.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, timeout};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use super::TrackedThread;
use super::threads::INTEREST;
use super::tracked::Subscription;
use crate::backends::cloudroom::Server;
use crate::backends::cloudroom::client::TOKEN_HEADER;
use crate::backends::cloudroom::names::ThreadId;
use crate::core::clock::{self, Millis};
use crate::core::log::{RequestLog, Service};

const PING_EVERY: Duration = Duration::from_secs(1);
/// The cache is served for this long after a ping that was answered.
const TRUSTED_FOR: Duration = Duration::from_millis(2500);
const GIVE_UP_AFTER: Duration = Duration::from_secs(5);

type Socket = WebSocketStream<TcpStream>;

#[derive(Default)]
pub struct PushSocket {
    /// Set while the task that keeps the socket runs.
    orders: Mutex<Option<mpsc::UnboundedSender<Order>>>,
    link: watch::Sender<Link>,
    list_wanted_at: Mutex<Option<Instant>>,
}

#[derive(Clone, Copy, Default)]
enum Link {
    #[default]
    Connecting,
    /// By both clocks, since the monotonic one stands still while the machine sleeps.
    Answered(Instant, Millis),
    Down,
}

enum Order {
    Subscribe(Weak<TrackedThread>),
    Unsubscribe(ThreadId),
}

/// A ping on its way, with the subscriptions that its pong will confirm.
struct Ping {
    sent: Link,
    confirms: Vec<Weak<TrackedThread>>,
}

#[derive(Deserialize)]
struct ChangeNotice {
    entity: Option<String>,
    id: Option<String>,
    #[serde(default)]
    changes: Vec<String>,
}

impl PushSocket {
    pub fn is_live(&self) -> bool {
        let is_recent = |at: Instant, wall| {
            at.elapsed() < TRUSTED_FOR && (clock::ago(TRUSTED_FOR)..=clock::now()).contains(&wall)
        };
        matches!(*self.link.borrow(), Link::Answered(at, wall) if is_recent(at, wall))
    }

    pub(super) fn unsubscribe(&self, id: &ThreadId) {
        if let Some(orders) = &*self.orders.lock() {
            let _ = orders.send(Order::Unsubscribe(id.clone()));
        }
    }
}

impl Server {
    pub(super) fn subscribe(&'static self, tracked: &Arc<TrackedThread>) {
        let is_down = matches!(*self.push.link.borrow(), Link::Down);
        tracked.subscription.send_replace(if is_down {
            Subscription::Lost
        } else {
            Subscription::Subscribing
        });
        let _ = self.orders().send(Order::Subscribe(Arc::downgrade(tracked)));
    }

    /// Keeps the socket open for a while, for the sake of the list of threads.
    pub(super) async fn subscribe_to_list(&'static self) {
        *self.push.list_wanted_at.lock() = Some(Instant::now());
        self.orders();
        let mut link = self.push.link.subscribe();
        let _ =
            timeout(PING_EVERY / 4, link.wait_for(|link| !matches!(link, Link::Connecting))).await;
    }

    fn orders(&'static self) -> mpsc::UnboundedSender<Order> {
        let start = || {
            let (sender, orders) = mpsc::unbounded_channel();
            tokio::spawn(self.keep_socket(orders));
            sender
        };
        self.push.orders.lock().get_or_insert_with(start).clone()
    }

    fn pushed(&self) -> Vec<Arc<TrackedThread>> {
        let mut all = self.threads.all();
        all.retain(|tracked| *tracked.subscription.borrow() != Subscription::Unwanted);
        all
    }

    fn wants_socket(&self) -> bool {
        self.push.list_wanted_at.lock().is_some_and(|at| at.elapsed() < INTEREST)
            || !self.pushed().is_empty()
    }

    async fn keep_socket(&'static self, mut orders: mpsc::UnboundedReceiver<Order>) {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(GIVE_UP_AFTER);
        let mut pauses = backoff.without_max_times().build();
        while self.wants_socket() {
            let began = Instant::now();
            let Err(why) = self.listen(&mut orders).await else { break };
            if matches!(self.push.link.send_replace(Link::Down), Link::Answered(..)) {
                tracing::info!(server = self.name(), %why, "push channel lost");
            }
            self.pushed().iter().for_each(|tracked| tracked.cover(Subscription::Lost));
            if began.elapsed() > PING_EVERY {
                pauses = backoff.without_max_times().build();
            }
            tokio::time::sleep(pauses.next().unwrap_or(GIVE_UP_AFTER)).await;
            while orders.try_recv().is_ok() {}
        }
        *self.push.orders.lock() = None;
        self.push.link.send_replace(Link::Connecting);
    }

    /// Returns once nothing is followed any more.
    async fn listen(&self, orders: &mut mpsc::UnboundedReceiver<Order>) -> anyhow::Result<()> {
        let mut socket = timeout(GIVE_UP_AFTER, self.open_socket()).await??;
        let mut pings = VecDeque::new();
        subscribe_to_lists(&mut socket).await?;
        while orders.try_recv().is_ok() {}
        pings.push_back(
            ping(&mut socket, self.pushed().iter().map(Arc::downgrade).collect()).await?,
        );

        let mut beat = tokio::time::interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut silent_beats = 0;
        loop {
            tokio::select! {
                biased;
                message = socket.next() => {
                    let Message::Text(text) = message.context("closed")?? else { continue };
                    let frame: Value = roomd_proto::json::parse(text.as_bytes()).ok().context("a frame that cannot be read")?;
                    if frame["type"] == "pong" {
                        silent_beats = 0;
                        self.confirm(pings.pop_front().context("a pong without a ping")?);
                    } else if frame["type"] == "changed" {
                        self.hint(&ChangeNotice::deserialize(frame).ok().context("a hint that cannot be read")?);
                    }
                }
                Some(order) = orders.recv() => match order {
                    Order::Subscribe(tracked) => pings.push_back(ping(&mut socket, vec![tracked]).await?),
                    Order::Unsubscribe(id) => socket.send(frame("unsubscribe", detail(&id))).await?,
                },
                _ = beat.tick() => {
                    if !self.wants_socket() {
                        return Ok(());
                    }
                    silent_beats += 1;
                    ensure!(PING_EVERY * silent_beats <= GIVE_UP_AFTER, "no pong");
                    pings.push_back(ping(&mut socket, Vec::new()).await?);
                }
            }
        }
    }

    /// Whether a socket of its own gets a pong. Cloudroom hangs up on a subscription it dislikes.
    pub async fn probe_push(&self) -> anyhow::Result<()> {
        let exchange = async {
            let mut socket = self.open_socket().await?;
            subscribe_to_lists(&mut socket).await?;
            ping(&mut socket, Vec::new()).await?;
            loop {
                let Message::Text(text) = socket.next().await.context("closed")?? else { continue };
                if serde_json::from_str(&text).is_ok_and(|frame: Value| frame["type"] == "pong") {
                    return Ok(());
                }
            }
        };
        timeout(GIVE_UP_AFTER, exchange).await.context("no pong")?
    }

    async fn open_socket(&self) -> anyhow::Result<Socket> {
        let log = RequestLog::begin(Service::CloudroomSocket, "GET", "/ws");
        let result = self.connect_socket().await;
        match &result {
            Ok(_) => log.succeeded(101),
            Err(error) => {
                match (error.downcast_ref(), error.downcast_ref::<crate::core::Error>()) {
                    (Some(tungstenite::Error::Http(refusal)), _) => {
                        log.failed(refusal.status().as_u16())
                    }
                    (_, Some(error)) => log.failed(error.code()),
                    _ => log.failed("handshake_failed"),
                }
            }
        }
        result
    }

    async fn connect_socket(&self) -> anyhow::Result<Socket> {
        let mut token = self.client.token();
        for is_second_try in [false, true] {
            let mut request =
                format!("{}/ws", self.name().replacen("http", "ws", 1)).into_client_request()?;
            if let Some(token) = &token {
                request.headers_mut().insert(TOKEN_HEADER, token.clone());
            }
            let stream = self.client.connect().await?;
            stream.set_nodelay(true)?;
            let config =
                WebSocketConfig::default().read_buffer_size(8192).max_message_size(Some(1 << 20));
            match client_async_with_config(request, stream, Some(config)).await {
                Err(tungstenite::Error::Http(refusal))
                    if refusal.status() == 401 && !is_second_try =>
                {
                    token = Some(
                        self.client
                            .prove(token.as_ref())
                            .await
                            .ok()
                            .context("the caller proof failed")?,
                    );
                }
                opened => return Ok(opened?.0),
            }
        }
        bail!("refused")
    }

    fn confirm(&self, Ping { sent, confirms }: Ping) {
        if !matches!(self.push.link.send_replace(sent), Link::Answered(..)) {
            self.projects.invalidate();
            self.listing.invalidate();
        }
        let wanted = confirms.iter().filter_map(Weak::upgrade);
        wanted
            .filter(|tracked| *tracked.subscription.borrow() != Subscription::Unwanted)
            .for_each(|tracked| tracked.cover(Subscription::Covered));
    }

    fn hint(&self, ChangeNotice { entity, id, changes }: &ChangeNotice) {
        let has = |kind: &str| changes.iter().any(|change| change == kind);
        match (entity.as_deref(), id.as_deref().and_then(|id| id.parse::<ThreadId>().ok())) {
            (Some("thread"), Some(id)) => {
                if let Some(tracked) = self
                    .threads
                    .get(&id)
                    .filter(|_| has("history-rewritten") || has("interactions-changed"))
                {
                    tracked.sync_state.lock().needs_thorough_read = true;
                }
                self.touch(&id);
            }
            (Some("thread"), None) => {
                self.listing.invalidate();
                self.pushed().iter().for_each(TrackedThread::touch);
            }
            (Some("project"), _) if changes != &["threads-changed"] => {
                self.projects.invalidate();
                self.listing.invalidate();
            }
            _ => {}
        }
    }
}

async fn subscribe_to_lists(socket: &mut Socket) -> anyhow::Result<()> {
    for list in ["thread-list", "project-list"] {
        socket.feed(frame("subscribe", json!({ "kind": list }))).await?;
    }
    Ok(())
}

/// Subscribes to these threads, and asks for the pong that will confirm it.
async fn ping(socket: &mut Socket, confirms: Vec<Weak<TrackedThread>>) -> anyhow::Result<Ping> {
    let sent = Link::Answered(Instant::now(), clock::now());
    let targets: Vec<Value> =
        confirms.iter().filter_map(Weak::upgrade).map(|tracked| detail(&tracked.id)).collect();
    let send = async {
        for target in targets {
            socket.feed(frame("subscribe", target)).await?;
        }
        socket.send(Message::text(r#"{"type":"ping"}"#)).await
    };
    timeout(GIVE_UP_AFTER, send).await??;
    Ok(Ping { sent, confirms })
}

fn detail(id: &ThreadId) -> Value {
    json!({ "kind": "thread-detail", "threadId": id })
}

fn frame(verb: &str, target: Value) -> Message {
    Message::text(json!({ "type": verb, "target": target }).to_string())
}
