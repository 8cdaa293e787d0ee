//! Wraps rmcp's line transport to see some things before rmcp queues them: that the agent has hung
//! up, which replies it has received, when each call was made, and which calls are resent.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, GetExtensions, RequestId as CallId,
    ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use roomd_proto::handshake::{CLOCK_METHOD, CLOCK_STEP, DELIVERED_METHOD, RESENT_METHOD};
use roomd_proto::limits::{CALLS_IN_FLIGHT, LINE_BYTES};
use serde::Deserialize;
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::api::lines::Stream;
use crate::core::Core;
use crate::core::journal::RequestId;
use crate::core::write::PendingAck;

/// The shim replaces a call's id, which may lengthen its line.
const SLACK_BYTES: usize = 1024;

/// What the transport and the server both need to know about a connection's calls.
#[derive(Default)]
pub struct CallTracker {
    /// Definite answers that are on their way to the agent.
    receipts: Mutex<HashMap<CallId, PendingAck>>,
    /// How long ago each resent call was first made. An entry is removed when its call starts.
    ages: Mutex<HashMap<CallId, Duration>>,
}

impl CallTracker {
    pub fn expect_receipt(&self, call: CallId, awaited: PendingAck) {
        self.receipts.lock().insert(call, awaited);
    }

    pub fn take_age(&self, call: &CallId) -> Duration {
        self.ages.lock().remove(call).unwrap_or_default()
    }
}

#[derive(Deserialize)]
struct Resent {
    id: CallId,
    age_ms: u64,
}

/// The latest time at which the agent can have made a request. It travels in the request's
/// extensions. The shim of release 0.1.0 does not tell the time.
#[derive(Clone, Copy)]
pub struct MadeAt(pub Instant);

pub struct ShimTransport {
    core: &'static Core,
    lines: AsyncRwTransport<RoleServer, ReadHalf<Stream>, WriteHalf<Stream>>,
    tracker: Arc<CallTracker>,
    hang_up: CancellationToken,
    unwritten: watch::Sender<usize>,
    opened: Instant,
    made_at: Option<MadeAt>,
}

impl ShimTransport {
    pub fn new(
        core: &'static Core,
        stream: Stream,
        tracker: Arc<CallTracker>,
        hang_up: CancellationToken,
    ) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        let lines =
            AsyncRwTransport::new(reader, writer).with_max_line_length(LINE_BYTES + SLACK_BYTES);
        Self {
            core,
            lines,
            tracker,
            hang_up,
            unwritten: watch::Sender::new(0),
            opened: Instant::now(),
            made_at: None,
        }
    }

    /// Returns true if the notification is one of roomd's own, which rmcp must not see.
    fn handle_own_notification(&mut self, notification: &ClientNotification) -> bool {
        match notification {
            ClientNotification::CustomNotification(note) if note.method == DELIVERED_METHOD => {
                let receipt = note.params.as_ref().and_then(|params| params["receipt"].as_str());
                if let Some(id) = receipt.and_then(|receipt| receipt.parse::<RequestId>().ok()) {
                    self.tracker.receipts.lock().retain(|_, awaited| awaited.id != id);
                    self.core.writes.delivered(&self.core.journal, id);
                }
                true
            }
            ClientNotification::CustomNotification(note) if note.method == RESENT_METHOD => {
                let mut ages = self.tracker.ages.lock();
                if let Some(Ok(Resent { id, age_ms })) =
                    note.params.as_ref().map(Resent::deserialize)
                    && ages.len() < CALLS_IN_FLIGHT
                {
                    ages.insert(id, Duration::from_millis(age_ms));
                }
                true
            }
            ClientNotification::CustomNotification(note) if note.method == CLOCK_METHOD => {
                let ms = note.params.as_ref().and_then(|params| params["ms"].as_u64());
                let elapsed = ms.map(|ms| Duration::from_millis(ms) + CLOCK_STEP);
                self.made_at = elapsed.and_then(|time| self.opened.checked_add(time)).map(MadeAt);
                true
            }
            ClientNotification::CancelledNotification(note) => {
                if let Some(call) = &note.params.request_id {
                    self.tracker.receipts.lock().remove(call);
                }
                false
            }
            _ => false,
        }
    }
}

impl Transport<RoleServer> for ShimTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (sending, unwritten) = (self.lines.send(message), self.unwritten.clone());
        unwritten.send_modify(|count| *count += 1);
        async move {
            let sent = sending.await;
            unwritten.send_if_modified(|count| {
                *count -= 1;
                *count == CALLS_IN_FLIGHT
            });
            sent
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            // Stop reading from a peer that has stopped reading, or its replies would pile up.
            self.unwritten.subscribe().wait_for(|count| *count <= CALLS_IN_FLIGHT).await.ok()?;
            match self.lines.receive().await {
                Some(ClientJsonRpcMessage::Notification(note))
                    if self.handle_own_notification(&note.notification) => {}
                Some(ClientJsonRpcMessage::Request(mut message)) => {
                    if let Some(made_at) = self.made_at {
                        message.request.extensions_mut().insert(made_at);
                    }
                    return Some(ClientJsonRpcMessage::Request(message));
                }
                Some(message) => return Some(message),
                None => {
                    // rmcp would let queued writes run on for five seconds.
                    self.hang_up.cancel();
                    self.tracker.receipts.lock().clear();
                    return None;
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}
