//! The daemon at a glance.

use std::path::PathBuf;

use roomd_proto::Version;
use serde::Serialize;

use super::Core;
use super::clock::{self, Millis};
use super::view::{self, Render, Tone, View};
use crate::words;

#[derive(Serialize)]
pub struct Status {
    version: Version,
    pid: u32,
    /// Connected agents.
    clients: usize,
    /// Lanes that are held.
    locks: usize,
    started_at: Millis,
    state_dir: PathBuf,
    socket: PathBuf,
}

impl Status {
    pub fn of(core: &Core) -> Self {
        Self {
            version: roomd_proto::version(),
            pid: std::process::id(),
            clients: core.callers.agents().len(),
            locks: core.locks.held().len(),
            started_at: core.started_at,
            state_dir: core.paths.state().to_owned(),
            socket: core.paths.socket().to_owned(),
        }
    }
}

impl Render for Status {
    fn view(&self) -> View {
        let version = view::name(&self.version.to_string());
        View::new()
            .line(words!["roomd ", version, " is ", view::toned(Tone::Good, "running")])
            .field("Pid", view::number(self.pid))
            .field("Uptime", view::duration(clock::now() - self.started_at))
            .field("Agents", view::number(self.clients))
            .field("Lanes held", view::number(self.locks))
            .field("State", view::name(&self.state_dir.to_string_lossy()))
            .field("Socket", view::name(&self.socket.to_string_lossy()))
    }
}
