//! The ways in which people and agents call a tool.

use std::path::{Path, PathBuf};
use std::time::Duration;

use roomd_tests::{Agent, Era, Run, World, programs};
use serde_json::{Value, json};

use crate::measure::timed;

#[derive(Clone, Copy, PartialEq)]
pub enum Interface {
    Mcp(Era),
    Command,
}

impl Interface {
    pub const ALL: [Self; 3] = [Self::Mcp(Era::Legacy), Self::Mcp(Era::Modern), Self::Command];
    pub const NAMES: [&str; 3] = ["MCP legacy", "MCP modern", "`roomd call`"];
}

pub struct Caller {
    /// Also there for set-up when the calls go through the command.
    pub agent: Agent,
    interface: Interface,
    directory: PathBuf,
}

impl Caller {
    pub fn new(world: &World, interface: Interface, directory: &Path) -> Self {
        let era = if let Interface::Mcp(era) = interface { era } else { Era::Legacy };
        let agent = world.launch().era(era).forms().directory(directory).start();
        Self { agent, interface, directory: directory.to_owned() }
    }

    pub fn call(&mut self, world: &World, tool: &str, arguments: Value) -> Duration {
        if self.interface == Interface::Command {
            let mut roomd = world.command(programs::roomd());
            roomd.args(["call", tool, &arguments.to_string(), "--json"]);
            return timed(|| Run::of(roomd.current_dir(&self.directory)).ok()).0;
        }
        let (took, reply) = timed(|| self.agent.call(tool, arguments));
        reply.ok();
        took
    }

    /// `None` for the command, which never asks for consent.
    pub fn with_forms(&mut self) -> Option<impl FnMut(&str, Value, &str) -> Duration> {
        (self.interface != Interface::Command).then_some(|tool: &str, arguments, field: &str| {
            let (took, reply) = timed(|| {
                let call = self.agent.start(tool, arguments);
                let form = self.agent.form(call);
                self.agent.accept(&form, json!({ field: true }));
                self.agent.finish(call)
            });
            reply.ok();
            took
        })
    }
}
