//! One agent's settings for its tasks.

use std::path::{Path, PathBuf};

use roomd_proto::paths;

use super::grant::PiTool;
use super::models::{Allowed, ModelRef, Policy, ScopeRule};
use super::task::Clipping;
use crate::core::settings::{BadSetting, Settings, Variable};

const PI_PATH: Variable = Variable::new("ROOMD_PI_PATH", "pi", "The Pi program");
const EXTENSIONS: Variable = Variable::new(
    "ROOMD_PI_EXTENSIONS",
    "",
    "Pi extensions to load, such as a provider's: paths, or `builtin:NAME`",
);
const ALLOWED_MODELS: Variable = Variable::new(
    "PI_EXEC_ALLOWED_MODELS",
    "",
    "The only models for tasks: a list of `provider/id` or `provider/*`",
);
const MODEL: Variable = Variable::new(
    "PI_EXEC_MODEL",
    "",
    "The model of a task that names none. Without it, Pi's default",
);
const IGNORE_SCOPE: Variable =
    Variable::new("PI_EXEC_IGNORE_SCOPE", "0", "`1` ignores Pi's `enabledModels`");
const STRICT_SCOPE: Variable = Variable::new(
    "PI_EXEC_STRICT_SCOPE",
    "0",
    "`1` holds the providers in `models.json` to `enabledModels` too",
);
const ALLOW_TOOLS: Variable = Variable::new(
    "PI_EXEC_ALLOW_TOOLS",
    "",
    "Which of `edit`, `write`, `bash` and `powershell` a task may ask for",
);
const ALLOW_WRITE: Variable =
    Variable::new("PI_EXEC_ALLOW_WRITE", "0", "`1` lets a task ask for any of them");
const MIN_FREE_MB: Variable = Variable::new(
    "PI_EXEC_MIN_FREE_MB",
    "0",
    "The `MemAvailable` below which no task starts. Linux only",
);
const MAX_CONCURRENCY: Variable =
    Variable::new("PI_EXEC_MAX_CONCURRENCY", "2", "Tasks that may run at once, over all agents");
const HISTORY: Variable = Variable::new(
    "PI_EXEC_HISTORY",
    "50",
    "Finished tasks that are kept, at least one, for up to 30 days",
);
const TRACE_ARGS: Variable =
    Variable::new("PI_EXEC_TRACE_ARGS", "400", "Characters of a tool's arguments in the trace");
const TRACE_RESULT: Variable =
    Variable::new("PI_EXEC_TRACE_RESULT", "600", "Characters of a tool's result in the trace");
const STATE_DIR: Variable = Variable::new(
    "PI_EXEC_STATE_DIR",
    "~/.local/state/pi-exec-mcp",
    "Holds a JSON file for each running task, for status lines",
);
pub const AGENT_DIR: Variable =
    Variable::new("PI_CODING_AGENT_DIR", "~/.pi/agent", "Pi's own configuration");

pub const VARIABLES: &[Variable] = &[
    PI_PATH,
    EXTENSIONS,
    ALLOWED_MODELS,
    MODEL,
    IGNORE_SCOPE,
    STRICT_SCOPE,
    ALLOW_TOOLS,
    ALLOW_WRITE,
    MIN_FREE_MB,
    MAX_CONCURRENCY,
    HISTORY,
    TRACE_ARGS,
    TRACE_RESULT,
    STATE_DIR,
    AGENT_DIR,
];

pub struct Config {
    pub home: PathBuf,
    pub pi: PathBuf,
    pub extensions: Vec<PathBuf>,
    pub agent_dir: PathBuf,
    pub state_dir: PathBuf,
    pub model: Option<ModelRef>,
    pub allowed_models: Vec<Allowed>,
    pub scope_rule: ScopeRule,
    /// Every tool that a task may ask for.
    pub allowed_tools: Vec<PiTool>,
    pub min_free_mb: u64,
    pub max_concurrency: usize,
    pub history: u32,
    pub clipping: Clipping,
}

impl Config {
    pub fn read(settings: Settings, directory: &Path) -> Result<Self, BadSetting> {
        let home = match settings.0.get("HOME").filter(|home| !home.is_empty()) {
            Some(home) => PathBuf::from(home),
            None => paths::home().map_err(|why| settings.refuse("HOME", why))?,
        };
        let expand = |path: PathBuf| path.strip_prefix("~").map_or(path.clone(), |p| home.join(p));
        let absolute = |path| directory.join(expand(path));
        let extension = |path: PathBuf| if is_builtin(&path) { path } else { absolute(path) };
        let characters = |variable| settings.number(variable, 0..=10_000).map(|n| n as usize);

        let widened = settings.list(ALLOW_TOOLS)?;
        Ok(Self {
            pi: expand(settings.required(PI_PATH)?),
            extensions: settings.list(EXTENSIONS)?.into_iter().map(extension).collect(),
            agent_dir: absolute(settings.required(AGENT_DIR)?),
            state_dir: absolute(settings.required(STATE_DIR)?),
            model: settings.optional(MODEL)?,
            allowed_models: settings.list(ALLOWED_MODELS)?,
            scope_rule: match (settings.flag(IGNORE_SCOPE)?, settings.flag(STRICT_SCOPE)?) {
                (true, _) => ScopeRule::Ignored,
                (false, true) => ScopeRule::Strict,
                (false, false) => ScopeRule::ExceptCustomProviders,
            },
            allowed_tools: PiTool::allowed(&widened, settings.flag(ALLOW_WRITE)?),
            min_free_mb: settings.number(MIN_FREE_MB, 0..=1_000_000_000)?,
            max_concurrency: settings.number(MAX_CONCURRENCY, 1..=256)? as usize,
            // The newest is always kept, or nobody could read its result.
            history: settings.number(HISTORY, 0..=10_000)?.max(1) as u32,
            clipping: Clipping { args: characters(TRACE_ARGS)?, result: characters(TRACE_RESULT)? },
            home,
        })
    }

    /// Reads Pi's settings files, so it blocks.
    pub fn model_policy(&self, named: Option<&ModelRef>) -> crate::core::Result<Policy> {
        Policy::load(&self.agent_dir, self.scope_rule, &self.allowed_models, named)
    }
}

/// Pi's name for an extension that it ships. Anything else is made a path, so that Pi never takes it
/// for a package to install.
fn is_builtin(extension: &Path) -> bool {
    extension.to_string_lossy().starts_with("builtin:")
}
