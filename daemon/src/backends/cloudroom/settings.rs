//! One connection's Cloudroom settings. The `CLOUDROOM_*` ones are the Node adapter's.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use rustix::fs::Access;
use serde::{Deserialize, Serialize};
use url::Url;

use super::names::{Branch, GithubRepo, Model, Provider, ReasoningLevel};
use crate::core::settings::{BadSetting, Settings, Variable};

pub const SERVER_URL: Variable = Variable::new(
    "CLOUDROOM_SERVER_URL",
    "http://127.0.0.1:39886",
    "Cloudroom's local server: plain HTTP on loopback",
);
pub const GITHUB_REPO: Variable = Variable::new(
    "CLOUDROOM_GITHUB_REPO",
    "",
    "The default repository, which is also allowed. Without it, Personal",
);
pub const ALLOWED_REPOS: Variable = Variable::new(
    "CLOUDROOM_ALLOWED_GITHUB_REPOS",
    "",
    "More repositories that the agent may use, as `owner/name`",
);
const BASE_BRANCH: Variable = Variable::new(
    "CLOUDROOM_DEFAULT_BASE_BRANCH",
    "",
    "The branch that a spawn in a repository starts from",
);
pub const PROVIDER: Variable =
    Variable::new("CLOUDROOM_DEFAULT_PROVIDER", "acp-devin", "A spawn's provider");
pub const MODEL: Variable = Variable::new(
    "CLOUDROOM_DEFAULT_MODEL",
    "gpt-6-1-sol-high",
    "A spawn's model, when it uses that provider. If only the provider is set, that provider's own default",
);
const REASONING_LEVEL: Variable =
    Variable::new("CLOUDROOM_DEFAULT_REASONING_LEVEL", "high", "A spawn's reasoning level");
const TIMEOUT: Variable = Variable::new(
    "CLOUDROOM_TIMEOUT_MS",
    "45000",
    "The deadline of a whole call, from 100 to 120000",
);
const CLI_PATH: Variable = Variable::new(
    "CLOUDROOM_CLI_PATH",
    "~/.local/bin/room-cli",
    "The absolute path of `room-cli`, for the `cli` transport",
);
const TRANSPORT: Variable =
    Variable::new("ROOMD_TRANSPORT", "http", "`http`, or `cli` to go through `room-cli`");
const CONFIRM_SPAWN: Variable = Variable::new(
    "ROOMD_CONFIRM_SPAWN",
    "",
    "Where a spawn needs consent: a list of repositories, `personal` or `*`",
);
const MAX_RUNNING: Variable = Variable::new(
    "ROOMD_MAX_RUNNING",
    "50",
    "A write that would set more of roomd's threads running than this, over all agents, is refused. The jobs of a batch wait instead",
);

const CACHE_LIMIT: Variable = Variable::new(
    "ROOMD_CACHE_MIB",
    "512",
    "The size limit of `cache.db`, at least 4. Read only from `~/.config/roomd/env`, once by each daemon",
);

pub const VARIABLES: &[Variable] = &[
    SERVER_URL,
    GITHUB_REPO,
    ALLOWED_REPOS,
    BASE_BRANCH,
    PROVIDER,
    MODEL,
    REASONING_LEVEL,
    TIMEOUT,
    CLI_PATH,
    TRANSPORT,
    CONFIRM_SPAWN,
    MAX_RUNNING,
    CACHE_LIMIT,
];

const RETIRED: [&str; 2] = ["CLOUDROOM_PROJECT_ID", "CLOUDROOM_ALLOWED_PROJECT_IDS"];

/// The journal stores them with each batch, so a new field needs a `#[serde(default)]`.
#[derive(Clone, Serialize, Deserialize)]
pub struct CloudroomSettings {
    pub origin: Origin,
    /// Set if the transport is `cli`.
    pub cli: Option<PathBuf>,
    pub default_repo: Option<GithubRepo>,
    /// The default repository included.
    pub allowed_repos: Vec<GithubRepo>,
    pub base_branch: Option<Branch>,
    pub provider: Provider,
    /// What a request that names no model is recorded with. For the one to send, see
    /// [`Self::default_model_of`].
    pub model: Model,
    /// Whether the person set these two, or they are built in.
    #[serde(default)]
    pub provider_is_set: bool,
    #[serde(default)]
    model_is_set: bool,
    pub reasoning_level: ReasoningLevel,
    pub timeout: Duration,
    pub max_running: usize,
    confirm_spawn: Vec<RepoPattern>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TransportKind {
    Http,
    Cli,
}

/// A loopback HTTP origin.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub url: String,
    pub port: u16,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum RepoPattern {
    Anywhere,
    Personal,
    Repo(GithubRepo),
}

/// In bytes.
pub fn cache_limit(settings: Settings) -> Result<i64, BadSetting> {
    Ok((settings.number(CACHE_LIMIT, 4..=1_000_000)? << 20) as i64)
}

impl CloudroomSettings {
    pub fn read(settings: Settings) -> Result<Self, BadSetting> {
        let is_set =
            |name: &&str| settings.0.get(name).is_some_and(|value| !value.trim().is_empty());
        if let Some(name) = RETIRED.into_iter().find(is_set) {
            return Err(settings.refuse(
                name,
                "is retired; use CLOUDROOM_GITHUB_REPO and CLOUDROOM_ALLOWED_GITHUB_REPOS",
            ));
        }
        // The cache reads it for itself, but has nobody to tell of a bad value.
        cache_limit(settings)?;
        let default_repo: Option<GithubRepo> = settings.optional(GITHUB_REPO)?;
        let mut allowed_repos = settings.list(ALLOWED_REPOS)?;
        allowed_repos.extend(default_repo.clone());
        allowed_repos.sort();
        allowed_repos.dedup();
        Ok(Self {
            origin: settings.parse(SERVER_URL, settings.raw(SERVER_URL))?,
            cli: match settings.text(TRANSPORT) {
                Some("http") => None,
                Some("cli") => Some(cli_path(settings)?),
                _ => return Err(settings.refuse(TRANSPORT.name, "must be http or cli")),
            },
            default_repo,
            allowed_repos,
            base_branch: settings.optional(BASE_BRANCH)?,
            provider: settings.parse(PROVIDER, settings.raw(PROVIDER))?,
            model: settings.parse(MODEL, settings.raw(MODEL))?,
            provider_is_set: is_set(&PROVIDER.name),
            model_is_set: is_set(&MODEL.name),
            reasoning_level: settings.parse(REASONING_LEVEL, settings.raw(REASONING_LEVEL))?,
            timeout: Duration::from_millis(settings.number(TIMEOUT, 100..=120_000)?),
            max_running: settings.number(MAX_RUNNING, 1..=1_000_000)? as usize,
            confirm_spawn: settings.list(CONFIRM_SPAWN)?,
        })
    }

    /// The default model goes with the default provider only, and the built-in model with the
    /// built-in provider only. `None` leaves the choice to Cloudroom's catalog.
    pub fn default_model_of(&self, provider: &str) -> Option<&Model> {
        let suits_it = self.model_is_set || provider == PROVIDER.default;
        (*self.provider == *provider && suits_it).then_some(&self.model)
    }

    /// For the jobs of a batch. Their repositories were settled and agreed to when it was accepted.
    pub fn for_batch(self) -> Self {
        Self { default_repo: None, base_branch: None, confirm_spawn: Vec::new(), ..self }
    }

    /// `None` is Personal.
    pub fn spawn_needs_consent(&self, repo: Option<&GithubRepo>) -> bool {
        let here = repo.cloned().map_or(RepoPattern::Personal, RepoPattern::Repo);
        self.confirm_spawn.iter().any(|place| *place == RepoPattern::Anywhere || *place == here)
    }
}

fn cli_path(settings: Settings) -> Result<PathBuf, BadSetting> {
    let path = match settings.0.get(CLI_PATH.name) {
        Some(path) => PathBuf::from(path),
        None => settings.home().join(CLI_PATH.default.trim_start_matches("~/")),
    };
    if path.is_absolute() && path.is_file() && rustix::fs::access(&path, Access::EXEC_OK).is_ok() {
        return Ok(path);
    }
    Err(settings.refuse(
        CLI_PATH.name,
        format!("must be the absolute path of room-cli, which {path:?} is not"),
    ))
}

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_loopback_origin = |url: &Url| {
            url.scheme() == "http"
                && matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"))
                && url.as_str() == format!("{}/", url.origin().ascii_serialization())
        };
        let url = Url::parse(text).ok().filter(is_loopback_origin);
        let url = url.ok_or("must be http://127.0.0.1, http://localhost or http://[::1] and a port, with nothing else")?;
        Ok(Self { url: url.origin().ascii_serialization(), port: url.port().unwrap_or(80) })
    }
}

impl FromStr for RepoPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "*" => Ok(Self::Anywhere),
            _ if text.eq_ignore_ascii_case("personal") => Ok(Self::Personal),
            _ => text
                .parse()
                .map(Self::Repo)
                .map_err(|_| "must list owner/name repositories, personal or *"),
        }
    }
}
