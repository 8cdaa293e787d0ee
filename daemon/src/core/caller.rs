//! Who is on the other end of a connection, and the list of those connected.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use roomd_proto::Version;
use roomd_proto::environment::Environment;
use roomd_proto::handshake::{Hello, Role};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::clock::{self, Millis};
use super::settings::{BadSetting, Settings, Variable};
use super::{Core, Toolset, registry};

pub const WORKSPACE: Variable = Variable::new(
    "ROOMD_WORKSPACE",
    "",
    "The absolute path of the agent's project, for a client that starts servers elsewhere and lists no MCP roots",
);

/// An agent or a terminal that has passed the file challenge.
pub struct Caller {
    pub core: &'static Core,
    /// Where its process was started. Its project is [`Self::workspace`].
    pub directory: PathBuf,
    /// Held in memory only, for this caller's own calls and child processes.
    pub environment: Environment,
    /// The process that started the client: for a shim, its agent.
    pub host_pid: Option<u32>,
    pub umask: Option<u32>,
    /// The folders that an editor has open.
    roots: Mutex<Vec<PathBuf>>,
    /// Whether its shim makes follow-up calls, which background waits need.
    pub makes_follow_ups: bool,
    pub(super) session: Uuid,
    role: Role,
    version: Version,
    pid: Option<i32>,
    name: OnceLock<String>,
    connected_at: Millis,
}

/// In whose name a write is made. It holds no environment, so it can be stored. What that caller may
/// do is a backend's policy, which can be stored beside it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallerIdentity {
    /// What the client calls itself. It is untrusted text.
    pub client: String,
    pub directory: String,
}

impl Caller {
    pub fn join(core: &'static Core, hello: Hello, pid: Option<i32>) -> Arc<Self> {
        let Hello { version, role, session, directory, environment, host_pid, umask, .. } = hello;
        let (name, connected_at) = (OnceLock::new(), clock::now());
        let caller = Self {
            core,
            directory,
            environment,
            host_pid,
            makes_follow_ups: hello.makes_follow_ups,
            umask,
            roots: Mutex::default(),
            session,
            role,
            version,
            pid,
            name,
            connected_at,
        };
        let caller = Arc::new(caller);
        let mut callers = core.callers.0.lock();
        callers.retain(|caller| caller.strong_count() > 0);
        callers.push(Arc::downgrade(&caller));
        caller
    }

    /// The person's own commands are not bound by an agent's allowlist.
    pub fn is_person(&self) -> bool {
        self.role == Role::Terminal
    }

    /// The folders that the caller works in. There is at least one, and the main one comes first.
    pub fn workspaces(&self) -> Vec<PathBuf> {
        // An editor with no folder open passes `${workspaceFolder}` as it is.
        let named = self.settings().text(WORKSPACE).filter(|path| path.starts_with('/'));
        let roots = self.roots.lock();
        match named {
            Some(path) if !self.is_person() => vec![path.into()],
            _ if roots.is_empty() => vec![self.directory.clone()],
            _ => roots.clone(),
        }
    }

    pub fn workspace(&self) -> PathBuf {
        self.workspaces().swap_remove(0)
    }

    pub fn set_roots(&self, roots: Vec<PathBuf>) {
        *self.roots.lock() = roots;
    }

    pub fn identity(&self) -> CallerIdentity {
        let directory = self.workspace().display().to_string();
        CallerIdentity { client: self.name().to_owned(), directory }
    }

    pub fn settings(&self) -> Settings<'_> {
        Settings(&self.environment)
    }

    /// Its variables, less the secrets that are for roomd alone.
    pub fn child_environment(&self) -> impl Iterator<Item = (&str, &str)> {
        let secrets =
            Vec::from_iter(registry::variables(self.core.toolsets).filter(|one| one.secret));
        let is_secret = move |name: &str| secrets.iter().any(|secret| secret.covers(name));
        self.environment.iter().filter(move |(name, _)| !is_secret(name))
    }

    /// What the client calls itself. It is untrusted text.
    pub fn name(&self) -> &str {
        let unnamed = if self.is_person() { "terminal" } else { "agent" };
        self.name.get().map_or(unnamed, String::as_str)
    }

    /// Sets the name, unless the client has given one already.
    pub fn introduce(&self, name: impl FnOnce() -> Option<String>) {
        if self.name.get().is_none()
            && let Some(name) = name()
        {
            self.name.get_or_init(|| name.chars().take(128).collect());
        }
    }

    /// Those that its settings choose, and for a terminal also those that its commands need.
    pub fn toolsets(&self) -> Result<Vec<&'static dyn Toolset>, BadSetting> {
        let chosen = registry::chosen(self.settings(), self.core.toolsets)?;
        let is_on = |toolset: &&dyn Toolset| {
            (self.is_person() && toolset.on_in_terminal())
                || chosen.iter().any(|other| other.name() == toolset.name())
        };
        Ok(self.core.toolsets.iter().copied().filter(is_on).collect())
    }
}

#[derive(Default)]
pub struct Callers(Mutex<Vec<Weak<Caller>>>);

/// What anyone on the socket may know of a connected agent.
#[derive(Serialize)]
pub struct Client {
    name: String,
    pid: Option<i32>,
    version: Version,
    directory: PathBuf,
    connected_at: Millis,
}

impl Callers {
    pub fn agents(&self) -> Vec<Client> {
        let callers = self.0.lock();
        let agents = callers.iter().filter_map(Weak::upgrade).filter(|caller| !caller.is_person());
        let describe = |caller: Arc<Caller>| Client {
            name: caller.name().to_owned(),
            pid: caller.pid,
            version: caller.version.clone(),
            directory: caller.workspace(),
            connected_at: caller.connected_at,
        };
        agents.map(describe).collect()
    }

    pub fn count(&self) -> usize {
        self.0.lock().iter().filter(|caller| caller.strong_count() > 0).count()
    }
}
