//! How an agent is set up before its shim starts.

use std::ffi::{OsStr, OsString};
use std::io::BufReader;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Agent, Era};
use crate::programs;
use crate::wait::DEADLINE;
use crate::world::World;

#[must_use]
#[derive(Clone)]
pub struct Launch<'a> {
    world: &'a World,
    era: Era,
    name: String,
    capabilities: Value,
    program: PathBuf,
    arguments: Vec<OsString>,
    directory: PathBuf,
    variables: Vec<(String, Option<OsString>)>,
}

impl<'a> Launch<'a> {
    pub(crate) fn new(world: &'a World) -> Self {
        Self {
            world,
            era: Era::Legacy,
            name: "test-agent".to_owned(),
            capabilities: json!({}),
            program: programs::room_mcp().to_owned(),
            arguments: Vec::new(),
            directory: world.home().to_owned(),
            variables: Vec::new(),
        }
    }

    pub fn era(self, era: Era) -> Self {
        Self { era, ..self }
    }

    /// The name in `clientInfo`.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// Declares that this client can show forms.
    pub fn forms(mut self) -> Self {
        self.capabilities["elicitation"] = json!({"form": {}});
        self
    }

    /// Declares that this client can list its open folders.
    pub fn roots(mut self) -> Self {
        self.capabilities["roots"] = json!({"listChanged": true});
        self
    }

    /// Declares that this client takes MCP tasks.
    pub fn tasks(mut self) -> Self {
        self.capabilities["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
        self
    }

    pub fn directory(self, directory: impl AsRef<Path>) -> Self {
        Self { directory: directory.as_ref().to_owned(), ..self }
    }

    /// Runs this instead of the built `room-mcp`.
    pub fn program(self, program: impl AsRef<Path>) -> Self {
        Self { program: program.as_ref().to_owned(), ..self }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    /// Sets a variable for this agent alone.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.to_owned(), Some(value.as_ref().to_owned())));
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.variables.push((name.to_owned(), None));
        self
    }

    /// Starts the shim and finishes the handshake.
    #[track_caller]
    pub fn start(self) -> Agent {
        let mut agent = self.spawn();
        agent.handshake().result();
        agent
    }

    /// Starts the shim and says nothing to it.
    pub fn spawn(self) -> Agent {
        // Socket pairs, which is what Node gives its children. They can time out.
        let (input, stdin) = UnixStream::pair().expect("a socket pair");
        let (output, stdout) = UnixStream::pair().expect("a socket pair");
        input.set_write_timeout(Some(DEADLINE)).expect("a timeout");
        let stderr = NamedTempFile::new().expect("a file");

        let mut command = self.world.command(&self.program);
        command.args(&self.arguments).current_dir(&self.directory);
        command.stdin(OwnedFd::from(stdin)).stdout(OwnedFd::from(stdout));
        command.stderr(stderr.reopen().expect("a file"));
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Agent {
            shim: self.world.spawn(&mut command),
            era: self.era,
            info: json!({"name": self.name, "version": "1"}),
            capabilities: self.capabilities,
            input,
            output: BufReader::new(output),
            timeout: None,
            stderr,
            line: Vec::new(),
            inbox: Default::default(),
            calls: Default::default(),
            last_id: 0,
        }
    }
}
