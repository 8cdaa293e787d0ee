//! The settings of the hook and the desktop. They come from the person's own file alone, so that no
//! agent's entry can name a program for the daemon to run. The file is read at each use.

use std::path::{Path, PathBuf};
use std::time::Duration;

use roomd_proto::environment::Environment;

use crate::core::blocking::blocking;
use crate::core::settings::{BadSetting, Settings, Variable};

pub const VARIABLES: [Variable; 3] = [HOOK, HOOK_TIMEOUT, NOTIFY];

const HOOK: Variable = Variable::new(
    "ROOMD_HOOK",
    "",
    "A program to run with each [event](notifications.md) on its input. Read only from `~/.config/roomd/env`",
);

const HOOK_TIMEOUT: Variable = Variable::new(
    "ROOMD_HOOK_TIMEOUT_MS",
    "30000",
    "How long the hook may run, at most 600000. Read only from the same file",
);

pub const NOTIFY: Variable = Variable::new(
    "ROOMD_NOTIFY",
    "group,consent",
    "Which of `job`, `group` and `consent` give a desktop notification, or `none`. Read only from the same file",
);

const EVENT_NAMES: [&str; 3] = ["job", "group", "consent"];

const USUAL_PATH: &str = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin";

pub struct SettingsFile(pub Environment);

pub struct HookProgram {
    pub path: PathBuf,
    pub timeout: Duration,
}

impl SettingsFile {
    /// The error names the file and the line, and quotes nothing.
    pub async fn read() -> anyhow::Result<Self> {
        let load = || Ok(Environment::load_inheriting(None, |_| false));
        Ok(Self(blocking(load).await??))
    }

    pub fn home(&self) -> PathBuf {
        Settings(&self.0).home()
    }

    /// The `PATH` of the hook, and of the programs that show notifications.
    pub fn search_path(&self) -> &str {
        self.0.get("PATH").unwrap_or(USUAL_PATH)
    }

    pub fn hook(&self) -> Result<Option<HookProgram>, BadSetting> {
        let settings = Settings(&self.0);
        let Some(named) = settings.text(HOOK) else { return Ok(None) };
        let path = match named.strip_prefix("~/") {
            Some(rest) => self.home().join(rest),
            None if Path::new(named).is_absolute() => PathBuf::from(named),
            None => {
                let rule = "must be a path that starts with / or ~/, without arguments";
                return Err(settings.refuse(HOOK.name, rule));
            }
        };
        let timeout = Duration::from_millis(settings.number(HOOK_TIMEOUT, 1..=600_000)?);
        Ok(Some(HookProgram { path, timeout }))
    }

    /// The names of the events that give a desktop notification.
    pub fn notified_events(&self) -> Result<Vec<String>, BadSetting> {
        let settings = Settings(&self.0);
        let names: Vec<String> = settings.list(NOTIFY)?;
        // Someone who leaves it blank wants none, not the default.
        if names == ["none"] || settings.raw(NOTIFY).trim().is_empty() {
            return Ok(Vec::new());
        }
        if names.iter().any(|name| !EVENT_NAMES.contains(&name.as_str())) {
            let rule = format!("must be none, or list only: {}", EVENT_NAMES.join(", "));
            return Err(settings.refuse(NOTIFY.name, rule));
        }
        Ok(names)
    }
}
