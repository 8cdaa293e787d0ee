//! Collects and renders the daemon's status.

use roomd_proto::control::Status;

use super::Core;
use super::clock;
use super::view::{self, Render, Tone, View};
use crate::words;

impl Core {
    pub fn status(&self) -> Status {
        Status {
            version: roomd_proto::version(),
            pid: std::process::id(),
            clients: self.callers.agents().len(),
            locks: self.locks.held().len(),
            started_at: self.started_at,
            state_dir: self.paths.state().to_owned(),
            socket: self.paths.socket().to_owned(),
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
            .field("Locks held", view::number(self.locks))
            .field("State", view::name(&self.state_dir.to_string_lossy()))
            .field("Socket", view::name(&self.socket.to_string_lossy()))
    }
}
