//! The one WebSocket to a Cloudroom. It carries change notices, never data, and nothing is replayed
//! after a gap. Cloudroom handles frames in order. So a pong shows that every subscription sent
//! before its ping is active, and that no earlier notice is still on its way.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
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

use crate::backends::cloudroom::client::{Client, TOKEN_HEADER};
use crate::backends::cloudroom::names::ThreadId;
use crate::core::clock::{self, Millis};
use crate::core::log::{RequestLog, Service};
use crate::core::task::spawn_task;

/// How long a thread or the list is watched after someone last asked about it.
pub(super) const KEEP_WATCHING_FOR: Duration = Duration::from_mins(2);

const PING_EVERY: Duration = Duration::from_secs(1);
/// The cache is served for this long after a ping that was answered.
const TRUSTED_FOR: Duration = Duration::from_millis(2500);
const GIVE_UP_AFTER: Duration = Duration::from_secs(5);

type Socket = WebSocketStream<TcpStream>;
type Subscriber = (ThreadId, watch::Sender<Subscription>);

/// Whether change notices arrive for one thread. Only [`PushSocket`] changes it, under its lock.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subscription {
    Unwanted,
    Pending,
    Active,
    /// The socket is down.
    Lost,
}

pub trait PushListener: Sync {
    /// The socket has connected. Anything may have changed while it was down.
    fn on_connected(&self);
    /// The socket was up, and has gone down.
    fn on_lost(&self);
    /// A thread's subscription became active or was lost, so notices may have been missed.
    fn on_gap(&self, id: &ThreadId);
    fn on_notice(&self, notice: &ChangeNotice);
}

#[derive(Deserialize)]
pub struct ChangeNotice {
    pub entity: Option<String>,
    pub id: Option<String>,
    #[serde(default)]
    pub changes: Vec<String>,
}

pub struct PushSocket {
    client: Arc<Client>,
    listener: OnceLock<&'static dyn PushListener>,
    /// One lock, so that the task cannot end between a new subscription and its command.
    demand: Mutex<Demand>,
    status: watch::Sender<SocketStatus>,
}

/// What the socket is kept open for.
#[derive(Default)]
struct Demand {
    threads: HashMap<ThreadId, watch::Sender<Subscription>>,
    list_wanted_at: Option<Instant>,
    /// Set while the task that owns the socket runs.
    commands: Option<mpsc::UnboundedSender<Command>>,
}

#[derive(Clone, Copy, Default)]
enum SocketStatus {
    #[default]
    Connecting,
    /// When the last answered ping was sent. The monotonic clock stands still while the machine
    /// sleeps, so the wall clock's time is kept too.
    Answered(Instant, Millis),
    Down,
}

enum Command {
    Subscribe(Subscriber),
    Unsubscribe(ThreadId),
}

/// A ping on its way, with the subscriptions that its pong will confirm.
struct Ping {
    status_once_answered: SocketStatus,
    confirms: Vec<Subscriber>,
}

impl PushSocket {
    pub(super) fn new(client: Arc<Client>) -> Self {
        let (listener, demand, status) = Default::default();
        Self { client, listener, demand, status }
    }

    /// Must be called once, before the first subscription.
    pub fn set_listener(&self, listener: &'static dyn PushListener) {
        self.listener.get_or_init(|| listener);
    }

    fn listener(&self) -> &'static dyn PushListener {
        *self.listener.get().expect("the server sets the listener when it is created")
    }

    pub fn is_live(&self) -> bool {
        let SocketStatus::Answered(at, wall) = *self.status.borrow() else { return false };
        at.elapsed() < TRUSTED_FOR && (clock::ago(TRUSTED_FOR)..=clock::now()).contains(&wall)
    }

    pub fn subscribed_threads(&self) -> Vec<ThreadId> {
        self.demand.lock().threads.keys().cloned().collect()
    }

    pub(super) fn subscribe(&'static self, id: &ThreadId, state: &watch::Sender<Subscription>) {
        let mut demand = self.demand.lock();
        if *state.borrow() != Subscription::Unwanted {
            return;
        }
        let is_down = matches!(*self.status.borrow(), SocketStatus::Down);
        state.send_replace(if is_down { Subscription::Lost } else { Subscription::Pending });
        demand.threads.insert(id.clone(), state.clone());
        self.start_task(&mut demand);
        demand.send(Command::Subscribe((id.clone(), state.clone())));
    }

    pub(super) fn unsubscribe(&self, id: &ThreadId, state: &watch::Sender<Subscription>) {
        let mut demand = self.demand.lock();
        state.send_replace(Subscription::Unwanted);
        // A newer copy of the thread may have subscribed meanwhile.
        if demand.threads.get(id).is_some_and(|current| current.same_channel(state)) {
            demand.threads.remove(id);
            demand.send(Command::Unsubscribe(id.clone()));
        }
    }

    /// Keeps the socket open for a while, for the notices about the list of threads.
    pub(super) async fn subscribe_to_list(&'static self) {
        {
            let mut demand = self.demand.lock();
            demand.list_wanted_at = Some(Instant::now());
            self.start_task(&mut demand);
        }
        let mut status = self.status.subscribe();
        let connected = status.wait_for(|status| !matches!(status, SocketStatus::Connecting));
        // After a timeout, the list is read without being trusted afterwards.
        let _ = timeout(PING_EVERY / 4, connected).await;
    }

    fn start_task(&'static self, demand: &mut Demand) {
        if demand.commands.is_none() {
            let (sender, commands) = mpsc::unbounded_channel();
            demand.commands = Some(sender);
            spawn_task(self.keep_connected(commands));
        }
    }

    /// If this returns true, the task has to end. The next subscription starts another.
    fn stop_if_unwanted(&self) -> bool {
        let mut demand = self.demand.lock();
        let wants_list = demand.list_wanted_at.is_some_and(|at| at.elapsed() < KEEP_WATCHING_FOR);
        if wants_list || !demand.threads.is_empty() {
            return false;
        }
        demand.commands = None;
        self.status.send_replace(SocketStatus::Connecting);
        true
    }

    async fn keep_connected(&self, mut commands: mpsc::UnboundedReceiver<Command>) {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(GIVE_UP_AFTER);
        let mut pauses = backoff.without_max_times().build();
        while !self.stop_if_unwanted() {
            let began = Instant::now();
            let Err(error) = self.listen(&mut commands).await else { return };
            self.mark_down(&error);
            if began.elapsed() > PING_EVERY {
                pauses = backoff.without_max_times().build();
            }
            tokio::time::sleep(pauses.next().unwrap_or(GIVE_UP_AFTER)).await;
            while commands.try_recv().is_ok() {}
        }
    }

    /// Returns `Ok` once nothing is watched any more.
    async fn listen(&self, commands: &mut mpsc::UnboundedReceiver<Command>) -> anyhow::Result<()> {
        let mut socket = timeout(GIVE_UP_AFTER, self.connect()).await??;
        subscribe_to_lists(&mut socket).await?;
        let subscribers = {
            // The map already reflects every command that is waiting.
            let demand = self.demand.lock();
            while commands.try_recv().is_ok() {}
            demand.threads.clone().into_iter().collect()
        };
        let mut pings = VecDeque::from([ping(&mut socket, subscribers).await?]);

        let mut ticks = tokio::time::interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut silent_ticks = 0;
        loop {
            tokio::select! {
                biased;
                message = socket.next() => {
                    let Message::Text(text) = message.context("closed")?? else { continue };
                    let frame: Value = roomd_proto::json::parse(text.as_bytes()).ok().context("unreadable frame")?;
                    if frame["type"] == "pong" {
                        silent_ticks = 0;
                        self.confirm(pings.pop_front().context("pong without a ping")?);
                    } else if frame["type"] == "changed" {
                        let notice = ChangeNotice::deserialize(frame).ok().context("unreadable change notice")?;
                        self.listener().on_notice(&notice);
                    }
                }
                Some(command) = commands.recv() => match command {
                    Command::Subscribe(subscriber) => pings.push_back(ping(&mut socket, vec![subscriber]).await?),
                    Command::Unsubscribe(id) => socket.send(frame("unsubscribe", thread_target(&id))).await?,
                },
                _ = ticks.tick() => {
                    if self.stop_if_unwanted() {
                        return Ok(());
                    }
                    silent_ticks += 1;
                    ensure!(PING_EVERY * silent_ticks <= GIVE_UP_AFTER, "no pong");
                    pings.push_back(ping(&mut socket, Vec::new()).await?);
                }
            }
        }
    }

    fn confirm(&self, Ping { status_once_answered, confirms }: Ping) {
        let was_connected = matches!(*self.status.borrow(), SocketStatus::Answered(..));
        if !was_connected {
            self.listener().on_connected();
        }
        self.status.send_replace(status_once_answered);
        for (id, state) in confirms {
            let demand = self.demand.lock();
            if *state.borrow() == Subscription::Unwanted {
                continue;
            }
            state.send_replace(Subscription::Active);
            drop(demand);
            self.listener().on_gap(&id);
        }
    }

    fn mark_down(&self, error: &anyhow::Error) {
        let previous = {
            let demand = self.demand.lock();
            for state in demand.threads.values() {
                state.send_replace(Subscription::Lost);
            }
            self.status.send_replace(SocketStatus::Down)
        };
        // A failure to connect has been logged as a failed request.
        if matches!(previous, SocketStatus::Answered(..)) {
            let (server, code) = (&self.client.origin, failure_code(error));
            tracing::warn!(server, code, "push channel lost");
            self.listener().on_lost();
        }
        for id in self.subscribed_threads() {
            self.listener().on_gap(&id);
        }
    }

    /// Whether a new socket gets a pong. Cloudroom hangs up on a subscription that it rejects.
    pub async fn probe(&self) -> anyhow::Result<()> {
        let exchange = async {
            let mut socket = self.connect().await?;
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

    async fn connect(&self) -> anyhow::Result<Socket> {
        let log = RequestLog::begin(Service::CloudroomSocket, "GET", "/ws");
        let result = self.handshake().await;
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

    async fn handshake(&self) -> anyhow::Result<Socket> {
        let url = format!("{}/ws", self.client.origin.replacen("http", "ws", 1));
        let mut token = self.client.token();
        for is_second_try in [false, true] {
            let mut request = url.as_str().into_client_request()?;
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
                    let proved = self.client.prove(token.as_ref()).await;
                    token = Some(proved.ok().context("the caller proof failed")?);
                }
                opened => return Ok(opened?.0),
            }
        }
        bail!("refused")
    }
}

impl Demand {
    fn send(&self, command: Command) {
        if let Some(commands) = &self.commands
            && commands.send(command).is_err()
        {
            tracing::warn!("the task of the push channel has ended");
        }
    }
}

/// What the log says of a failure. It holds no text that came from the server.
fn failure_code(error: &anyhow::Error) -> String {
    if let Some(own_words) = error.downcast_ref::<&'static str>() {
        return own_words.to_string();
    }
    match error.downcast_ref::<tungstenite::Error>() {
        Some(tungstenite::Error::Io(error)) => error.kind().to_string(),
        Some(_) => "protocol error".to_owned(),
        None => "timeout".to_owned(),
    }
}

async fn subscribe_to_lists(socket: &mut Socket) -> anyhow::Result<()> {
    for list in ["thread-list", "project-list"] {
        socket.feed(frame("subscribe", json!({ "kind": list }))).await?;
    }
    Ok(())
}

/// Subscribes to these threads, and asks for the pong that will confirm it.
async fn ping(socket: &mut Socket, confirms: Vec<Subscriber>) -> anyhow::Result<Ping> {
    let status_once_answered = SocketStatus::Answered(Instant::now(), clock::now());
    let send = async {
        for (id, _) in &confirms {
            socket.feed(frame("subscribe", thread_target(id))).await?;
        }
        socket.send(Message::text(r#"{"type":"ping"}"#)).await
    };
    timeout(GIVE_UP_AFTER, send).await??;
    Ok(Ping { status_once_answered, confirms })
}

fn thread_target(id: &ThreadId) -> Value {
    json!({ "kind": "thread-detail", "threadId": id })
}

fn frame(verb: &str, target: Value) -> Message {
    Message::text(json!({ "type": verb, "target": target }).to_string())
}
