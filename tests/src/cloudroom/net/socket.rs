//! One WebSocket: subscriptions and pings in, change notices and pongs out.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Server;
use crate::cloudroom::model::hub::{Socket, Target};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Command {
    Subscribe { target: Target },
    Unsubscribe { target: Target },
    Ping,
}

pub async fn serve(server: Arc<Server>, mut socket: WebSocket, shutdown: CancellationToken) {
    let state = &server.state;
    let (id, mut outbox) = state.lock().host.hub.open();
    let close_code = loop {
        tokio::select! {
            biased;
            () = shutdown.cancelled() => break Some(close_code::AWAY),
            frame = outbox.recv() => {
                let Some(frame) = frame else { break None };
                if is_lost(&server, &frame) {
                    server.counts.notices_dropped.fetch_add(1, Relaxed);
                } else if socket.send(Message::text(frame)).await.is_err() {
                    break None;
                }
            }
            message = socket.recv() => match message {
                Some(Ok(Message::Text(text))) => {
                    let Ok(command) = serde_json::from_str(&text) else {
                        break Some(close_code::POLICY);
                    };
                    if let Some(subscriber) = state.lock().host.hub.socket(id) {
                        obey(subscriber, command);
                    }
                }
                Some(Ok(Message::Binary(_))) => break Some(close_code::POLICY),
                Some(Ok(_)) => {}
                Some(Err(_)) | None => break None,
            },
        }
    };
    state.lock().host.hub.close(id);
    if let Some(code) = close_code {
        // The peer may have gone first.
        let _ = socket.send(Message::Close(Some(CloseFrame { code, reason: "".into() }))).await;
    }
}

fn is_lost(server: &Server, frame: &str) -> bool {
    let is_notice =
        || serde_json::from_str(frame).is_ok_and(|frame: Value| frame["type"] == "changed");
    server.faults.lock().loses_next_notice() && is_notice()
}

fn obey(socket: &mut Socket, command: Command) {
    match command {
        Command::Subscribe { target } => {
            socket.targets.insert(target);
        }
        Command::Unsubscribe { target } => {
            socket.targets.remove(&target);
        }
        Command::Ping => socket.send(&json!({"type": "pong"})),
    }
}
