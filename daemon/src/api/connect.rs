//! The daemon's half of the handshake, which decides who may act.
//!
//! Being the same user is not enough. Cloudroom keeps sandboxed programs out by making them create
//! a file in a private folder, and a daemon that acted for anyone on its socket would let them in.
//! So every connection has to create such a file too.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use roomd_proto::handshake::{Greeting, HEARTBEAT, Hello, MAX_MISSED_HEARTBEATS, Role, Welcome};
use roomd_proto::limits;
use roomd_proto::paths::{self, Paths};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};
use uuid::Uuid;

use super::http::Peer;
use super::listener::Pending;
use super::{control, mcp};
use crate::core::lifetime::Exit;
use crate::core::registry::ToolRegistry;
use crate::core::{Caller, Core};

/// However short its calls, a client must bear with a daemon on a busy machine.
const MIN_MISSED_HEARTBEATS: u32 = 4;

pub(super) type Stream = BufReader<TokioIo<Upgraded>>;

pub(super) async fn upgrade(
    State(core): State<&'static Core>,
    Extension(peer): Extension<Peer>,
    Extension(pending): Extension<Pending>,
    mut request: Request,
) -> Response {
    let Some(upgrade) = request.extensions_mut().remove::<OnUpgrade>() else {
        return (StatusCode::UPGRADE_REQUIRED, "This route is for room-mcp and roomd.\n")
            .into_response();
    };
    tokio::spawn(async move {
        let pid = peer.0.and_then(|peer| peer.pid());
        if let Err(error) = converse(core, upgrade, pending, pid).await {
            tracing::debug!(kind = %error.kind(), "connection lost");
        }
    });
    let headers = [(header::CONNECTION, "upgrade"), (header::UPGRADE, "roomd")];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

async fn converse(
    core: &'static Core,
    upgrade: OnUpgrade,
    pending: Pending,
    pid: Option<i32>,
) -> io::Result<()> {
    let upgraded = upgrade.await.map_err(io::Error::other)?;
    let mut stream = BufReader::with_capacity(1024, TokioIo::new(upgraded));
    let challenge = Uuid::new_v4();
    let greeting = Greeting { version: roomd_proto::version(), pid: std::process::id(), challenge };
    send(&mut stream, &greeting).await?;

    let slot = pending.enter().await;
    let hello = tokio::select! {
        biased;
        hello = receive::<Hello>(&mut stream) => hello,
        // A refusal would be final, and a client that was merely slow should try again.
        () = slot.expired() => return Err(io::ErrorKind::TimedOut.into()),
    };
    let inspect = move || (take_proof(&core.paths, challenge), core.program.was_replaced());
    let (proved, replaced) = tokio::task::spawn_blocking(inspect).await?;
    let Ok(Some(hello)) = hello else { return refuse(stream, "the hello could not be read").await };
    if !proved {
        return refuse(stream, "the file that the challenge names was not created").await;
    }

    if let Some(successor) = successor(core, &hello, replaced) {
        core.lifetime.ask(Exit::WhenIdle { successor: Some(successor) });
    }
    if core.lifetime.is_closing() {
        return send(&mut stream, &Welcome::Leaving).await;
    }
    let role = hello.role;
    if role == Role::Agent && core.callers.count() >= limits::CONNECTIONS {
        let reason = format!("{} agents are connected already", limits::CONNECTIONS);
        return refuse(stream, &reason).await;
    }

    let caller = Caller::join(core, hello, pid);
    match (role, ToolRegistry::open(&caller)) {
        (Role::Agent, Err(bad)) => refuse(stream, &bad.to_string()).await,
        (Role::Agent, Ok(registry)) => {
            send(&mut stream, &ready(Some(&registry))).await?;
            mcp::serve(registry, stream).await;
            Ok(())
        }
        // A bad setting must not keep the person from `status`, `doctor` or `shutdown`.
        (Role::Terminal, registry) => {
            send(&mut stream, &ready(registry.as_ref().ok())).await?;
            control::serve(caller, registry, stream).await
        }
    }
}

/// A client whose calls all have short deadlines gives up on a silent daemon just after them.
fn ready(registry: Option<&ToolRegistry>) -> Welcome {
    let longest =
        registry.and_then(|registry| registry.tools.iter().map(|tool| tool.timeout).max());
    let heartbeats = match longest {
        Some(timeout) => timeout.div_duration_f32(HEARTBEAT).ceil() as u32 + 1,
        None => MAX_MISSED_HEARTBEATS,
    };
    let heartbeats = heartbeats.clamp(MIN_MISSED_HEARTBEATS, MAX_MISSED_HEARTBEATS);
    Welcome::Ready { max_missed_heartbeats: Some(heartbeats) }
}

/// The program to hand over to: the client's if it is of a newer release, or this daemon's own if
/// an install has replaced it.
fn successor(core: &Core, hello: &Hello, was_replaced: bool) -> Option<PathBuf> {
    let offered = hello.successor.as_ref()?;
    if hello.version > roomd_proto::version() {
        return Some(offered.clone());
    }
    was_replaced.then(|| core.program.path.clone())
}

/// A second name for an older file would not show that the peer can create one here.
fn take_proof(paths: &Paths, challenge: Uuid) -> bool {
    let (path, spare) = (paths.challenge_file(challenge), paths.spare_challenge_file());
    let is_fresh =
        |file: fs::Metadata| file.is_file() && file.uid() == paths::uid() && file.nlink() == 1;
    let proved = path.symlink_metadata().is_ok_and(is_fresh);
    // There is no spare before the first client, or after one has used it as its proof.
    if proved && !spare.exists() && fs::rename(&path, spare).is_ok() {
        return true;
    }
    fs::remove_file(path).is_ok() && proved
}

async fn refuse(mut stream: Stream, reason: &str) -> io::Result<()> {
    tracing::info!("connection refused");
    send(&mut stream, &Welcome::Refused { reason: reason.to_owned() }).await
}

pub(super) async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line).await
}

/// `None` at the end of the stream.
pub(super) async fn receive<T: DeserializeOwned>(
    stream: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    match stream.take(limits::LINE_BYTES as u64).read_until(b'\n', &mut line).await? {
        0 => Ok(None),
        _ => Ok(Some(serde_json::from_slice(&line)?)),
    }
}
