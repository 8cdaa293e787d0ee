//! What a toolset gives the daemon. Each is a unit struct, and a row in `tools::ALL`.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use axum::routing::MethodRouter;
pub use roomd_proto::control::{Check, Health};

use super::error::CodeRow;
use super::settings::{BadSetting, Settings, Variable};
use super::tool::{Bound, Session, Turn};
use super::{Caller, Core, Tool};

#[async_trait]
pub trait Toolset: Send + Sync {
    /// Its word in `ROOMD_TOOLSETS`.
    fn name(&self) -> &'static str;

    fn on_by_default(&self) -> bool {
        false
    }

    /// Whether the person's own commands have it, whatever the agents are given.
    fn on_in_terminal(&self) -> bool {
        self.on_by_default()
    }

    /// Every variable that it reads. A `ROOMD_*` variable that no toolset lists is refused.
    fn variables(&self) -> &'static [Variable];

    /// The error codes that it adds to the core's. A test holds the manual to them.
    fn codes(&self) -> Vec<CodeRow>;

    /// Parses the settings that [`Self::connect`] would use. It starts nothing and sends nothing, so
    /// it is safe on settings from a stranger's repository.
    fn check_settings(&self, settings: Settings, directory: &Path) -> Result<(), BadSetting>;

    /// Reads one connection's settings and gives it its tools. Runs on the async thread while the
    /// agent waits, so anything slow is spawned.
    fn connect(&self, caller: &Arc<Caller>) -> Result<BoundToolset, BadSetting>;

    /// A sentence for an agent's instructions that takes a look at the disk. The agent waits for it.
    async fn workspace_note(&self, _caller: &Caller) -> Option<String> {
        None
    }

    /// What its tool of this name declares with [`Tool::starts_turn`].
    fn turn_started_by(&self, _tool: &str) -> Option<Turn> {
        None
    }

    /// What `roomd setup` installs when the toolset is on.
    fn skill(&self) -> Option<Skill> {
        None
    }

    /// `GET` routes, which anyone on the socket may read.
    fn routes(&self) -> Vec<Route> {
        Vec::new()
    }

    /// What `roomd doctor` shows.
    async fn checks(&self, _caller: &Arc<Caller>) -> Vec<Check> {
        Vec::new()
    }

    /// What `roomd doctor --contract` shows. It goes into bug reports, so it holds nothing private.
    async fn contract(&self, _caller: &Arc<Caller>) -> Vec<Check> {
        Vec::new()
    }

    /// Picks up after the last daemon, in the background. It sends nothing but the jobs of a
    /// batch that it has accepted.
    async fn recover(&self, _core: &'static Core) {}

    /// Ends what must not outlive the daemon. Writes have drained by now.
    async fn stop(&self, _core: &'static Core) {}
}

/// What one connection gets from one toolset.
pub struct BoundToolset {
    pub tools: Vec<Bound>,
    /// A sentence or two for the server's instructions. May be empty.
    pub instructions: String,
}

impl BoundToolset {
    pub fn new<S: Session>(
        session: Arc<S>,
        tools: impl IntoIterator<Item = &'static Tool<S>>,
        instructions: impl Into<String>,
    ) -> Self {
        let tools = tools.into_iter().map(|tool| tool.bind(&session)).collect();
        Self { tools, instructions: instructions.into() }
    }
}

pub struct Skill {
    pub name: &'static str,
    /// The whole `SKILL.md`.
    pub text: &'static str,
}

pub struct Route {
    pub path: &'static str,
    pub about: &'static str,
    pub handler: MethodRouter<&'static Core>,
}
