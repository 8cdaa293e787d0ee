//! The shim and the daemon as processes: how they meet, start, stop, restart and refuse.

mod admission;
mod commands;
mod control;
mod first_release;
mod handshake;
mod limits;
mod log;
mod one_daemon;
mod restarts;
mod shim;
mod upgrades;

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use roomd_proto::handshake::{Greeting, UPGRADE_REQUEST};
use roomd_tests::cloud::Cloud;
use roomd_tests::cloudroom::{CloudThread, Gate, PERSONAL, Route};
use roomd_tests::{Agent, Call, DEADLINE, World};
use serde_json::{Value, json};

/// A connection that does the handshake by hand, stopped after the greeting.
struct Visitor {
    stream: BufReader<UnixStream>,
    greeting: Greeting,
}

impl Visitor {
    fn greeted_by(world: &World) -> Self {
        let mut socket = UnixStream::connect(world.paths().socket()).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.write_all(UPGRADE_REQUEST.as_bytes()).unwrap();
        let mut stream = BufReader::new(socket);
        let mut lines = (&mut stream).lines().map(Result::unwrap);
        lines.find(String::is_empty);
        let greeting = serde_json::from_str(&lines.next().unwrap()).unwrap();
        Self { stream, greeting }
    }

    /// Passes the challenge, and gives the welcome too.
    fn proved_to(world: &World) -> (Self, Value) {
        let mut visitor = Self::greeted_by(world);
        visitor.prove(world);
        visitor.send(hello(world));
        let welcome = visitor.receive().unwrap();
        (visitor, welcome)
    }

    fn prove(&self, world: &World) {
        File::create_new(world.paths().challenge_file(self.greeting.challenge)).unwrap();
    }

    /// The daemon may have hung up already.
    fn send(&mut self, line: impl ToString) {
        let _ = self.stream.get_mut().write_all((line.to_string() + "\n").as_bytes());
    }

    /// `None` once the daemon has hung up.
    fn receive(&mut self) -> Option<Value> {
        let line = (&mut self.stream).lines().next()?;
        assert!(!line.as_ref().is_err_and(|cause| cause.kind() == std::io::ErrorKind::WouldBlock));
        Some(serde_json::from_str(&line.ok()?).unwrap())
    }
}

/// An agent's hello, with the world's variables.
fn hello(world: &World) -> Value {
    let command = world.command("any");
    let variables =
        command.get_envs().map(|(name, value)| (name.to_str().unwrap(), value.unwrap().to_str()));
    json!({
        "version": roomd_proto::version(),
        "role": "agent",
        "session": uuid::Uuid::new_v4(),
        "directory": world.home(),
        "environment": {"values": Value::from_iter(variables)},
    })
}

/// A request that needs no handshake before it.
fn modern_request(id: usize, method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

/// Leaves a daemon running, with no agent connected.
fn start_daemon(world: &World) -> u32 {
    drop(world.agent());
    world.daemon_pid().unwrap()
}

fn clients(world: &World) -> Option<u64> {
    world.http("GET", "/v1/status").ok()?.json()["clients"].as_u64()
}

#[track_caller]
fn assert_serves(agent: &mut Agent) {
    assert!(agent.tool_names().contains(&"thread_tell".to_owned()));
}

/// The one line with which a shim must have exited 1.
#[track_caller]
fn refusal(shim: &Agent) -> String {
    assert_eq!(shim.exit_status().code(), Some(1));
    let stderr = shim.stderr();
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    stderr
}

fn tell(thread: &CloudThread, prompt: &str) -> Value {
    json!({"thread_id": thread.id, "prompt": prompt})
}

/// A tell that Cloudroom has taken, and will answer when the gate is released.
fn tell_in_flight(cloud: &Cloud, agent: &mut Agent, prompt: &str) -> (Call, Gate) {
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    let gate = cloud.cloudroom.hold_reply(Route::Send);
    let call = agent.start("thread_tell", tell(&thread, prompt));
    gate.wait_for_request();
    (call, gate)
}
