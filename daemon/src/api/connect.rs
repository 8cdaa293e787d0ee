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
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use roomd_proto::handshake::{
    CONTROL_VERSION, Greeting, HEARTBEAT, Hello, MAX_MISSED_HEARTBEATS, Role, Welcome,
};
use roomd_proto::limits;
use roomd_proto::paths::Paths;
use roomd_proto::sys::{self, Peer};
use tokio::io::BufReader;
use uuid::Uuid;

use super::lines::{Stream, receive, send};
use super::listener::PendingConnections;
use super::{control, mcp};
use crate::core::blocking::blocking_io;
use crate::core::lifetime::Exit;
use crate::core::registry::ToolRegistry;
use crate::core::task::spawn_task;
use crate::core::{Caller, Core, notify};

/// The least that a client allows, even if its calls are short, because the machine may be busy.
const MIN_MISSED_HEARTBEATS: u32 = 4;

pub(super) async fn upgrade(
    State(core): State<&'static Core>,
    Extension(peer): Extension<Peer>,
    Extension(pending): Extension<PendingConnections>,
    mut request: Request,
) -> Response {
    let Some(upgrade) = request.extensions_mut().remove::<OnUpgrade>() else {
        return (StatusCode::UPGRADE_REQUIRED, "This route is for room-mcp and roomd.\n")
            .into_response();
    };
    spawn_task(async move {
        if let Err(error) = handshake_and_serve(core, upgrade, pending, peer.pid).await {
            tracing::debug!(kind = %error.kind(), "connection lost");
        }
    });
    let headers = [(header::CONNECTION, "upgrade"), (header::UPGRADE, "roomd")];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

async fn handshake_and_serve(
    core: &'static Core,
    upgrade: OnUpgrade,
    pending: PendingConnections,
    pid: Option<i32>,
) -> io::Result<()> {
    let upgraded = upgrade.await.map_err(io::Error::other)?;
    let mut stream = BufReader::with_capacity(1024, TokioIo::new(upgraded));
    let challenge = Uuid::new_v4();
    let greeting = Greeting {
        version: roomd_proto::version(),
        control_version: CONTROL_VERSION,
        pid: std::process::id(),
        challenge,
    };
    send(&mut stream, &greeting).await?;

    let slot = pending.enter().await;
    let hello = tokio::select! {
        biased;
        hello = receive::<Hello>(&mut stream) => hello,
        // A refusal would be final, and a client that was merely slow should try again.
        () = slot.expired() => {
            log_refusal(pid, "it sent no hello");
            return Ok(());
        }
    };
    let inspect =
        move || Ok((take_challenge_file(&core.paths, challenge), core.program.was_replaced()));
    let (passed, replaced) = blocking_io(inspect).await?;
    let Ok(Some(hello)) = hello else {
        return refuse(stream, pid, "the hello could not be read").await;
    };
    if !passed {
        return refuse(stream, pid, "the file that the challenge names was not created").await;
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
        return refuse(stream, pid, &reason).await;
    }

    notify::note_session(core, &hello.environment);
    let caller = Caller::join(core, hello, pid);
    match (role, ToolRegistry::open(&caller)) {
        (Role::Agent, Err(bad)) => {
            // The message may quote a setting's value, which must stay out of the log.
            log_refusal(pid, "one of the agent's settings is invalid");
            send(&mut stream, &Welcome::Refused { reason: bad.to_string() }).await
        }
        (Role::Agent, Ok(mut registry)) => {
            send(&mut stream, &ready(Some(&registry))).await?;
            Box::pin(registry.add_workspace_notes()).await;
            mcp::serve(registry, stream).await;
            Ok(())
        }
        // A bad setting must not keep the person from `status`, `doctor` or `shutdown`.
        (Role::Terminal, registry) => {
            send(&mut stream, &ready(registry.as_ref().ok())).await?;
            // Boxed, so that an agent's connection does not hold memory for it.
            Box::pin(control::serve(caller, registry, stream)).await
        }
    }
}

/// Tells the client how long to wait for a silent daemon: just longer than its longest tool's
/// timeout.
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
    if was_replaced { Some(core.program.path.clone()) } else { None }
}

/// Checks and removes the file that answers the challenge. A hard link to an older file is refused,
/// since it would not show that the peer can create a file here.
fn take_challenge_file(paths: &Paths, challenge: Uuid) -> bool {
    let (path, spare) = (paths.challenge_file(challenge), paths.spare_challenge_file());
    let is_fresh =
        |file: fs::Metadata| file.is_file() && file.uid() == sys::uid() && file.nlink() == 1;
    let passed = path.symlink_metadata().is_ok_and(is_fresh);
    // Keep it as the spare file if there is none, as at first or after a client has used it.
    if passed && !spare.exists() && fs::rename(&path, spare).is_ok() {
        return true;
    }
    // If the file is missing, the caller logs the refusal.
    fs::remove_file(path).is_ok() && passed
}

async fn refuse(mut stream: Stream, pid: Option<i32>, reason: &str) -> io::Result<()> {
    log_refusal(pid, reason);
    send(&mut stream, &Welcome::Refused { reason: reason.to_owned() }).await
}

fn log_refusal(pid: Option<i32>, reason: &str) {
    tracing::warn!(pid, reason, "connection refused");
}
