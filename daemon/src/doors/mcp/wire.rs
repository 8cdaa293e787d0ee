//! rmcp's line transport, with what roomd needs to know at once and in order: that the agent has
//! gone, and which replies it got.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, RequestId as CallId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use roomd_proto::handshake::DELIVERED_METHOD;
use roomd_proto::limits::{CALLS_IN_FLIGHT, LINE_BYTES};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::core::Core;
use crate::core::journal::RequestId;
use crate::core::write::Awaited;
use crate::doors::connect::Stream;

/// The shim replaces a call's id, which may lengthen its line.
const SLACK_BYTES: usize = 1024;

/// Definite answers that are on their way to the agent.
#[derive(Default)]
pub struct Receipts(Mutex<HashMap<CallId, Awaited>>);

impl Receipts {
    pub fn expect(&self, call: CallId, awaited: Awaited) {
        self.0.lock().insert(call, awaited);
    }
}

pub struct Wire {
    core: &'static Core,
    lines: AsyncRwTransport<RoleServer, ReadHalf<Stream>, WriteHalf<Stream>>,
    receipts: Arc<Receipts>,
    hang_up: CancellationToken,
    unwritten: watch::Sender<usize>,
}

impl Wire {
    pub fn new(
        core: &'static Core,
        stream: Stream,
        receipts: Arc<Receipts>,
        hang_up: CancellationToken,
    ) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        let lines =
            AsyncRwTransport::new(reader, writer).with_max_line_length(LINE_BYTES + SLACK_BYTES);
        Self { core, lines, receipts, hang_up, unwritten: watch::Sender::new(0) }
    }

    /// True if the notification is roomd's own, and no business of rmcp's.
    fn take_note(&self, notification: &ClientNotification) -> bool {
        match notification {
            ClientNotification::CustomNotification(note) if note.method == DELIVERED_METHOD => {
                let receipt = note.params.as_ref().and_then(|params| params["receipt"].as_str());
                if let Some(id) = receipt.and_then(|receipt| receipt.parse::<RequestId>().ok()) {
                    self.receipts.0.lock().retain(|_, awaited| awaited.id != id);
                    self.core.writes.delivered(&self.core.journal, id);
                }
                true
            }
            ClientNotification::CancelledNotification(note) => {
                if let Some(call) = &note.params.request_id {
                    self.receipts.0.lock().remove(call);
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
                Some(message) => return Some(message),
                None => {
                    // rmcp would let queued writes run on for five seconds.
                    self.hang_up.cancel();
                    self.receipts.0.lock().clear();
                    return None;
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}
