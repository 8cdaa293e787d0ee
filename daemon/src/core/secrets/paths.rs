//! Which paths hold credentials. Attachments are checked here, and the guard of a local task is
//! given the same rules.

use std::iter;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::RegexSet;
use roomd_proto::paths;
use serde::Serialize;

use crate::core::blocking::blocking;
use crate::core::{Caller, Result};

/// Secret at any depth, with all that lies below. Case is ignored, as macOS ignores it. The agents'
/// settings files hold their servers' keys: a test beside `roomd setup`'s table checks for each.
const NAMES: &[&str] = &[
    ".aws",
    ".azure",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude",
    ".claude.json",
    ".codex",
    ".config/devin",
    ".config/gcloud",
    ".config/gh",
    ".config/opencode",
    ".credentials.json",
    ".cursor/mcp.json",
    ".devin/config.json",
    ".devin/config.local.json",
    ".devin/mcp_config.json",
    ".devin/mcp_config.local.json",
    ".docker",
    ".gemini",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".mcp.json",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pi/agent",
    ".pi/mcp.json",
    ".pypirc",
    ".ssh",
    ".vault-token",
    ".vscode/mcp.json",
    "auth.json",
    "Code/User/mcp.json",
    "devin/config.json",
    "devin/mcp_config.json",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "Library/Keychains",
    "opencode.json",
    "opencode.jsonc",
    "opencode/config.json",
];

/// `.env*`, and every process's own folder, which holds its environment, arguments and memory. Both
/// Rust and JavaScript read these.
const PATTERNS: &[&str] = &[r"/\.env", "^/proc/([0-9]+|self|thread-self)/"];

/// Agents that keep ordinary checkouts in a `worktrees` folder beside their keys.
const WITH_WORKTREES: &[&str] = &[".claude", ".codex"];

/// Settings files whose names say nothing once a variable has moved their folder.
pub const MOVABLE: &[(&str, &str)] =
    &[("CODEX_HOME", "config.toml"), ("PI_CODING_AGENT_DIR", "mcp.json")];

static PATTERN_SET: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(PATTERNS).expect("the patterns are valid"));

/// The rules for one caller.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SecretPaths {
    names: &'static [&'static str],
    patterns: &'static [&'static str],
    with_worktrees: &'static [&'static str],
    /// Files and folders that are secret whatever they are called.
    places: Vec<String>,
}

impl SecretPaths {
    /// Every file that gave this caller a setting counts too.
    pub fn of(caller: &Caller) -> Self {
        let given = caller.environment.files().map(|file| caller.directory.join(file));
        let moved = MOVABLE.iter().filter_map(|(variable, file)| {
            let folder = caller.environment.get(variable).filter(|folder| !folder.is_empty())?;
            Some(caller.directory.join(folder).join(file))
        });
        let own = iter::once(caller.core.paths.state().to_owned()).chain(paths::settings_file());
        Self::with_places(&Vec::from_iter(own.chain(given).chain(moved)))
    }

    pub fn with_places(places: &[PathBuf]) -> Self {
        let places = places.iter().map(|place| place.display().to_string()).collect();
        Self { names: NAMES, patterns: PATTERNS, with_worktrees: WITH_WORKTREES, places }
    }

    /// Blocks. A place may have been named through a link, or with `.` or `..` in its path.
    pub fn add_real_places(&mut self) {
        let real = self.places.iter().filter_map(|place| Path::new(place).canonicalize().ok());
        let real = Vec::from_iter(real.map(|place| place.display().to_string()));
        self.places.extend(real);
    }

    pub async fn with_real_places(mut self) -> Result<Self> {
        blocking(move || {
            self.add_real_places();
            Ok(self)
        })
        .await
    }

    /// Judges an absolute path as it is spelt, and follows no link.
    pub fn has(&self, path: &Path) -> bool {
        let mut path = format!("{}/", path.display()).to_lowercase();
        for agent in self.with_worktrees {
            path = path.replace(&format!("/{agent}/worktrees/"), "/");
        }
        self.names.iter().any(|name| path.contains(&format!("/{}/", name.to_lowercase())))
            || PATTERN_SET.is_match(&path)
            || self.places.iter().any(|place| path.starts_with(&format!("{place}/").to_lowercase()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_secret_by_a_name_a_pattern_or_a_place() {
        let secrets = SecretPaths::with_places(&["/srv/agent/settings".into()]);
        for (path, is_secret) in [
            ("/home/a/.SSH/config", true),
            ("/work/app/.env.local", true),
            ("/proc/41/environ", true),
            ("/srv/agent/settings", true),
            ("/home/a/.claude/settings.json", true),
            ("/home/a/.claude/worktrees/app/main.rs", false),
            ("/work/app/src/environment.rs", false),
            ("/work/app/not_id_rsa", false),
            ("/srv/agent/settings.md", false),
        ] {
            assert_eq!(secrets.has(path.as_ref()), is_secret, "{path}");
        }
    }
}
