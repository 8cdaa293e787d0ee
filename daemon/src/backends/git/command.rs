//! Runs git with the caller's credentials. Hooks and filters are off, so that a fetched branch
//! cannot make git run code.

use std::collections::{HashMap, HashSet};
use std::convert::identity;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use regex::Regex;

use super::fetch::Tips;
use super::worktree_lock::WorktreeLock;
use super::{GitCode, access};
use crate::core::child::{Output, Program};
use crate::core::{Caller, Error, Result};

/// Enough to fetch or write out a very large repository.
pub const TIMEOUT: Duration = Duration::from_mins(10);
/// How many paths go on one command line.
pub const PATHS_PER_COMMAND: usize = 200;
const OUTPUT_BYTES: usize = 64 << 20;

const SAFEGUARDS: [&str; 8] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.protectHFS=true",
    "core.protectNTFS=true",
    "submodule.recurse=false",
    "fetch.recurseSubmodules=false",
    "maintenance.auto=false",
    "gc.auto=0",
];

/// The `GIT_*` variables that carry settings and credentials. Others, such as `GIT_DIR` and
/// `GIT_INDEX_FILE`, could point git at another repository or index.
const INHERITED: [&str; 10] = [
    "GIT_ALLOW_PROTOCOL",
    "GIT_ASKPASS",
    "GIT_CEILING_DIRECTORIES",
    "GIT_COMMITTER_",
    "GIT_CONFIG_",
    "GIT_EXEC_PATH",
    "GIT_HTTP_",
    "GIT_PROXY_",
    "GIT_SSH",
    "GIT_SSL_",
];

/// `-c` cannot set a key that holds `=`, as a filter's name may. `--config-env` can, from these.
const EMPTY: &str = "ROOMD_GIT_EMPTY";
const FALSE: &str = "ROOMD_GIT_FALSE";

/// Git, as configured for one working tree.
pub struct Git {
    pub config: Config,
    environment: Vec<(String, String)>,
    umask: Option<u32>,
    /// Where processes start. Never a worktree of an untrusted branch.
    directory: PathBuf,
    /// Which tree git works on, if not the one around `directory`.
    location: Vec<OsString>,
    overrides: Vec<String>,
    lock: WorktreeLock,
    /// By remote.
    pub(super) fetched: Mutex<HashMap<String, Tips>>,
    /// Held while branches are fetched, so that none is fetched twice.
    pub(super) fetching: tokio::sync::Mutex<()>,
}

/// The person's configuration, in order of rising precedence.
#[derive(Default)]
pub struct Config(Vec<(String, String)>);

impl Git {
    /// Git for one of the caller's folders.
    pub fn at(caller: &Caller, directory: &Path) -> Self {
        let is_inherited = |name: &str| {
            !name.starts_with("GIT_") || INHERITED.iter().any(|prefix| name.starts_with(prefix))
        };
        let own = |(name, value): (&str, &str)| match name {
            "PATH" => (name.to_owned(), absolute_entries(value)),
            _ => (name.to_owned(), value.to_owned()),
        };
        let environment =
            caller.child_environment().filter(|(name, _)| is_inherited(name)).map(own);
        Self::new(environment.collect(), caller.umask, directory)
    }

    /// Git for a linked worktree, where conditional includes may give it other filters.
    pub async fn enter(&self, worktree: &Path) -> Result<Self> {
        // Given explicitly, or git would use an enclosing repository if the worktree is damaged.
        let location = [OsStr::new("-C"), worktree.as_os_str()].into_iter();
        let location = location.chain(["--git-dir=.git", "--work-tree=."].map(OsStr::new));
        let mut git = Self::new(self.environment.clone(), self.umask, &self.directory);
        git.location = location.map(OsStr::to_owned).collect();
        git.lock = WorktreeLock::acquire(worktree, TIMEOUT).await;
        git.read_config().await?;
        Ok(git)
    }

    fn new(environment: Vec<(String, String)>, umask: Option<u32>, directory: &Path) -> Self {
        let (config, directory) = (Config::default(), directory.to_owned());
        let (overrides, lock) = (config.overrides(), WorktreeLock::default());
        let (location, fetched, fetching) = Default::default();
        Self { config, environment, umask, directory, location, overrides, lock, fetched, fetching }
    }

    /// Has to come before any command that changes something.
    pub async fn read_config(&mut self) -> Result<()> {
        self.overrides.clear();
        self.config = Config::parse(&self.text(["config", "--list", "-z"]).await?);
        self.overrides = self.config.overrides();
        Ok(())
    }

    /// The output of a command that has to succeed.
    pub async fn run(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Vec<u8>> {
        self.run_with(args, identity).await
    }

    /// Like [`Self::run`], after `adjust` has given the process its input or more variables.
    pub async fn run_with(
        &self,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
        adjust: impl FnOnce(Program) -> Program,
    ) -> Result<Vec<u8>> {
        let output = self.output_with(args, adjust).await?;
        if output.status.success() { Ok(output.stdout) } else { Err(failure(&output)) }
    }

    pub async fn text(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String> {
        self.run(args).await.map(|stdout| trimmed(&stdout))
    }

    /// For a command that exits with 1 to say "no" or "none".
    pub async fn query(
        &self,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<Option<String>> {
        let output = self.output(args).await?;
        match output.status.code() {
            Some(0) => Ok(Some(trimmed(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(failure(&output)),
        }
    }

    /// Runs a command, and leaves it to the caller to check the exit status.
    pub async fn output(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Output> {
        self.output_with(args, identity).await
    }

    async fn output_with(
        &self,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
        adjust: impl FnOnce(Program) -> Program,
    ) -> Result<Output> {
        let git = adjust(self.program("git").args(&self.location).args(&self.overrides).args(args));
        let git = git.env(EMPTY, "").env(FALSE, "false").env("GIT_TERMINAL_PROMPT", "0");
        // A `status` that is killed would leave the index locked.
        let git = self.lock.pass_to(git).env("GIT_OPTIONAL_LOCKS", "0");
        // Some of its messages are read, so they must not be translated.
        let running = git.env("LC_ALL", "C").output_limit(OUTPUT_BYTES).run(TIMEOUT);
        running.await.map_err(|why| {
            let message = format!("git {why}");
            access::explain(Error::new(GitCode::GitFailed, &message), &message)
        })
    }

    pub fn program(&self, name: &str) -> Program {
        let environment = self.environment.iter().map(|(name, value)| (&**name, &**value));
        Program::new(name, environment, &self.directory).umask(self.umask)
    }

    /// A setting that is a path. As for git, it may start with `~/`.
    pub fn path_setting(&self, key: &str) -> Option<PathBuf> {
        let setting = self.config.values(key).last().filter(|setting| !setting.is_empty())?;
        let Some(below_home) = setting.strip_prefix("~/") else { return Some(setting.into()) };
        let (_, home) = self.environment.iter().find(|(name, _)| name == "HOME")?;
        Some(Path::new(home).join(below_home))
    }

    /// The id of the commit that `name` stands for, if it is here.
    pub async fn commit(&self, name: &str) -> Result<Option<String>> {
        self.query(["rev-parse", "--verify", "--quiet", &format!("{name}^{{commit}}")]).await
    }

    /// What differs between two commits or trees, in a `format` whose records end in NUL.
    pub async fn diff_tree(&self, format: &str, from: &str, to: &str) -> Result<String> {
        let options = ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none"];
        self.text([&options[..], &[format, from, to]].concat()).await
    }

    pub async fn changed_paths(&self, from: &str, to: &str) -> Result<HashSet<String>> {
        let listing = self.diff_tree("--name-only", from, to).await?;
        Ok(listing.split_terminator('\0').map(str::to_owned).collect())
    }

    /// Whether `commit` is `earlier` or descends from it.
    pub async fn contains(&self, commit: &str, earlier: &str) -> Result<bool> {
        if commit == earlier {
            return Ok(true);
        }
        let is_here = self.commit(earlier).await?.is_some();
        Ok(is_here && self.query(["merge-base", "--is-ancestor", earlier, commit]).await?.is_some())
    }
}

impl Config {
    fn parse(listing: &str) -> Self {
        let entry = |entry: &str| {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, ""));
            (key.to_owned(), value.to_owned())
        };
        Self(listing.split_terminator('\0').map(entry).collect())
    }

    /// Git lists sections and variables in lower case, so `key` has to be written that way.
    pub fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(other, _)| other == key).map(|(_, value)| value.as_str())
    }

    pub fn is_on(&self, key: &str) -> bool {
        let value = self.values(key).last().map(str::to_ascii_lowercase);
        matches!(value.as_deref(), Some("true" | "yes" | "on" | "1"))
    }

    /// The name and value of each `section.<name>.variable`.
    pub fn named(&self, section: &str, variable: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(move |(key, value)| {
            let name = key.strip_prefix(section)?.strip_prefix('.')?;
            Some((name.strip_suffix(variable)?.strip_suffix('.')?, value.as_str()))
        })
    }

    /// A branch's `.gitattributes` can select any filter that the person has, and hooks that are
    /// defined in the configuration ignore `core.hooksPath`.
    fn overrides(&self) -> Vec<String> {
        let fixed = SAFEGUARDS.iter().flat_map(|setting| ["-c", setting]).map(str::to_owned);
        let mut overrides: Vec<String> = fixed.collect();
        let filters =
            [("smudge", EMPTY), ("clean", EMPTY), ("process", EMPTY), ("required", FALSE)];
        for (variable, value) in filters {
            let off = |(name, _)| format!("--config-env=filter.{name}.{variable}={value}");
            overrides.extend(self.named("filter", variable).map(off));
        }
        let off = |(name, _)| format!("--config-env=hook.{name}.enabled={FALSE}");
        overrides.extend(self.named("hook", "event").map(off));
        overrides
    }
}

/// An error with git's own message, from which credentials in URLs are removed.
pub fn failure(output: &Output) -> Error {
    static CREDENTIALS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"://[^/\s]*@").expect("the pattern is valid"));
    let stderr = CREDENTIALS.replace_all(output.stderr.trim(), "://");
    let stderr = &stderr[..stderr.floor_char_boundary(1000)];
    let message = format!("git failed ({}): {stderr}", output.status);
    access::explain(Error::new(GitCode::GitFailed, message), stderr)
}

/// A relative entry would find programs in the branch's own tree.
fn absolute_entries(path: &str) -> String {
    path.split(':').filter(|entry| entry.starts_with('/')).collect::<Vec<_>>().join(":")
}

pub(super) fn trimmed(stdout: &[u8]) -> String {
    String::from_utf8_lossy(stdout).trim_end_matches('\n').to_owned()
}
