//! rmcp's line transport, with what roomd needs to know at once and in order: that the agent has
//! gone, which replies it got, when each call was made, and which calls come a second time.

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

/// What the wire and the door know together of a connection's calls.
#[derive(Default)]
pub struct UnackedReplies {
    /// Definite answers that are on their way to the agent.
    receipts: Mutex<HashMap<CallId, PendingAck>>,
    /// Of resent calls that have not begun yet.
    ages: Mutex<HashMap<CallId, Duration>>,
}

impl UnackedReplies {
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

pub struct Wire {
    core: &'static Core,
    lines: AsyncRwTransport<RoleServer, ReadHalf<Stream>, WriteHalf<Stream>>,
    ledger: Arc<UnackedReplies>,
    hang_up: CancellationToken,
    unwritten: watch::Sender<usize>,
    opened: Instant,
    made_at: Option<MadeAt>,
}

impl Wire {
    pub fn new(
        core: &'static Core,
        stream: Stream,
        ledger: Arc<UnackedReplies>,
        hang_up: CancellationToken,
    ) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        let lines =
            AsyncRwTransport::new(reader, writer).with_max_line_length(LINE_BYTES + SLACK_BYTES);
        Self {
            core,
            lines,
            ledger,
            hang_up,
            unwritten: watch::Sender::new(0),
            opened: Instant::now(),
            made_at: None,
        }
    }

    /// True if the notification is roomd's own, and no business of rmcp's.
    fn take_note(&mut self, notification: &ClientNotification) -> bool {
        match notification {
            ClientNotification::CustomNotification(note) if note.method == DELIVERED_METHOD => {
                let receipt = note.params.as_ref().and_then(|params| params["receipt"].as_str());
                if let Some(id) = receipt.and_then(|receipt| receipt.parse::<RequestId>().ok()) {
                    self.ledger.receipts.lock().retain(|_, awaited| awaited.id != id);
                    self.core.writes.delivered(&self.core.journal, id);
                }
                true
            }
            ClientNotification::CustomNotification(note) if note.method == RESENT_METHOD => {
                let mut ages = self.ledger.ages.lock();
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
                    self.ledger.receipts.lock().remove(call);
                }
                false
            }
            _ => false,
        }
    }
}

impl Transport<RoleServer> for Wire {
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
            // A peer that has stopped reading gets no more replies to pile up.
            self.unwritten.subscribe().wait_for(|count| *count <= CALLS_IN_FLIGHT).await.ok()?;
            match self.lines.receive().await {
                Some(ClientJsonRpcMessage::Notification(note))
                    if self.take_note(&note.notification) => {}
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
                    self.ledger.receipts.lock().clear();
                    return None;
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}
