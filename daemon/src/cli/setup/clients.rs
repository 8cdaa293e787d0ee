//! The coding agents that `roomd setup` knows. A new one is a row of [`CLIENTS`].

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::document::Syntax;
use super::extensions::{self, Extension};
use super::long_waits::Timeout;

pub struct Client {
    pub name: &'static str,
    pub program: &'static str,
    user_root: Root,
    /// Files that may hold the entry, under the user's root. A new entry prefers the first.
    user_files: &'static [&'static str],
    project_files: &'static [&'static str],
    pub syntax: Syntax,
    /// The table of servers in those files.
    pub table: &'static str,
    pub command_format: CommandFormat,
    pub needs: &'static [(&'static str, Need)],
    pub timeout: Timeout,
    /// What roomd needs in order to wake this client.
    pub extension: Option<Extension>,
    /// For a client that passes only some variables to a server: the key that lists them.
    pub forwards_only: Option<&'static str>,
    user_commands: Commands,
    project_commands: Commands,
    skills: Root,
    /// A table in the user's file whose members each have servers of their own, which win.
    pub folder_table: Option<&'static str>,
    /// What the person still has to do.
    pub next_step: &'static str,
}

#[derive(Clone, Copy)]
pub enum CommandFormat {
    /// `command`, `args` and `env`.
    Split,
    /// The program and its arguments in one `command` list, and `environment`.
    Joined,
}

/// A member that an entry must have. What the person chose stays.
pub enum Need {
    Text(&'static str),
    List(&'static [&'static str]),
}

/// Arguments of the client's own program. `{shim}` is the shim's path, and `{json}` is an object
/// with the entry's name and that path.
#[derive(Clone, Copy)]
pub struct Commands {
    pub add: Option<&'static str>,
    pub remove: Option<&'static str>,
}

const NO_COMMANDS: Commands = Commands { add: None, remove: None };

const fn adds(add: &'static str) -> Commands {
    Commands { add: Some(add), remove: None }
}

const fn adds_and_removes(add: &'static str, remove: &'static str) -> Commands {
    Commands { add: Some(add), remove: Some(remove) }
}

/// A folder in the home folder, or wherever a variable moves it.
#[derive(Clone, Copy)]
struct Root {
    folder: &'static str,
    moved_by: Option<&'static str>,
}

const fn fixed(folder: &'static str) -> Root {
    Root { folder, moved_by: None }
}

const fn movable(folder: &'static str, variable: &'static str) -> Root {
    Root { folder, moved_by: Some(variable) }
}

const XDG_CONFIG: Root = movable(".config", "XDG_CONFIG_HOME");
const SHARED_SKILLS: Root = fixed(".agents");

pub static CLIENTS: [Client; 8] = [
    Client {
        name: "pi",
        program: "pi",
        user_root: movable(".pi/agent", "PI_CODING_AGENT_DIR"),
        user_files: &["mcp.json"],
        project_files: &[".pi/mcp.json"],
        syntax: Syntax::Json,
        table: "mcpServers",
        command_format: CommandFormat::Split,
        // By default Pi offers a server's tools only to scripts.
        needs: &[("exposure", Need::Text("direct"))],
        timeout: Timeout::in_seconds("timeout", Duration::from_mins(1)),
        extension: Some(extensions::PI),
        forwards_only: None,
        user_commands: adds_and_removes("mcp add room -- {shim}", "mcp remove room"),
        project_commands: adds_and_removes("mcp add room -l -- {shim}", "mcp remove room -l"),
        skills: SHARED_SKILLS,
        folder_table: None,
        next_step: "Restart Pi, or type /reload.",
    },
    Client {
        name: "devin",
        program: "devin",
        user_root: XDG_CONFIG,
        user_files: &["devin/mcp_config.json", "devin/config.json"],
        project_files: &[
            ".devin/mcp_config.json",
            ".devin/config.json",
            ".devin/mcp_config.local.json",
            ".devin/config.local.json",
        ],
        syntax: Syntax::Jsonc,
        table: "mcpServers",
        command_format: CommandFormat::Split,
        needs: &[],
        timeout: Timeout::Unknown,
        extension: None,
        forwards_only: None,
        user_commands: adds("mcp add -s user room -- {shim}"),
        project_commands: adds("mcp add -s project room -- {shim}"),
        skills: SHARED_SKILLS,
        folder_table: None,
        next_step: "Restart Devin.",
    },
    Client {
        name: "claude",
        program: "claude",
        user_root: movable("", "CLAUDE_CONFIG_DIR"),
        user_files: &[".claude.json"],
        project_files: &[".mcp.json"],
        syntax: Syntax::Json,
        table: "mcpServers",
        command_format: CommandFormat::Split,
        needs: &[("type", Need::Text("stdio"))],
        timeout: Timeout::in_millis("timeout", Duration::from_hours(27)),
        extension: None,
        forwards_only: None,
        user_commands: adds_and_removes(
            "mcp add --scope user room -- {shim}",
            "mcp remove --scope user room",
        ),
        project_commands: adds_and_removes(
            "mcp add --scope project room -- {shim}",
            "mcp remove --scope project room",
        ),
        skills: movable(".claude", "CLAUDE_CONFIG_DIR"),
        folder_table: Some("projects"),
        next_step: "Restart Claude Code.",
    },
    Client {
        name: "codex",
        program: "codex",
        user_root: movable(".codex", "CODEX_HOME"),
        user_files: &["config.toml"],
        project_files: &[".codex/config.toml"],
        syntax: Syntax::Toml,
        table: "mcp_servers",
        command_format: CommandFormat::Split,
        // Codex passes on few variables, and a checkout fetches with the person's SSH agent.
        needs: &[("env_vars", Need::List(&["SSH_AUTH_SOCK"]))],
        timeout: Timeout::in_seconds("tool_timeout_sec", Duration::from_mins(5)),
        extension: None,
        forwards_only: Some("env_vars"),
        user_commands: adds_and_removes("mcp add room -- {shim}", "mcp remove room"),
        project_commands: NO_COMMANDS,
        skills: SHARED_SKILLS,
        folder_table: None,
        next_step: "Restart Codex.",
    },
    Client {
        name: "gemini",
        program: "gemini",
        user_root: movable("", "GEMINI_CLI_HOME"),
        user_files: &[".gemini/settings.json"],
        project_files: &[".gemini/settings.json"],
        syntax: Syntax::Jsonc,
        table: "mcpServers",
        command_format: CommandFormat::Split,
        needs: &[],
        timeout: Timeout::in_millis("timeout", Duration::from_mins(10)),
        extension: None,
        forwards_only: None,
        // `gemini mcp add` saves other entries with each `$VARIABLE` expanded, secrets included.
        user_commands: NO_COMMANDS,
        project_commands: NO_COMMANDS,
        skills: SHARED_SKILLS,
        folder_table: None,
        next_step: "Restart Gemini CLI. It starts servers only in folders that you trust.",
    },
    Client {
        name: "opencode",
        program: "opencode",
        user_root: XDG_CONFIG,
        user_files: &["opencode/opencode.json", "opencode/opencode.jsonc", "opencode/config.json"],
        project_files: &["opencode.json", "opencode.jsonc"],
        syntax: Syntax::Jsonc,
        table: "mcp",
        command_format: CommandFormat::Joined,
        needs: &[("type", Need::Text("local"))],
        timeout: Timeout::in_millis("timeout", Duration::from_mins(1)),
        extension: Some(extensions::OPENCODE),
        forwards_only: None,
        user_commands: adds("mcp add room -- {shim}"),
        project_commands: NO_COMMANDS,
        skills: SHARED_SKILLS,
        folder_table: None,
        next_step: "Restart OpenCode.",
    },
    Client {
        name: "cursor",
        program: "cursor",
        user_root: fixed(".cursor"),
        user_files: &["mcp.json"],
        project_files: &[".cursor/mcp.json"],
        syntax: Syntax::Jsonc,
        table: "mcpServers",
        command_format: CommandFormat::Split,
        needs: &[("type", Need::Text("stdio"))],
        timeout: Timeout::Unknown,
        extension: None,
        forwards_only: None,
        user_commands: NO_COMMANDS,
        project_commands: NO_COMMANDS,
        skills: SHARED_SKILLS,
        folder_table: None,
        next_step: "Restart Cursor.",
    },
    Client {
        name: "vscode",
        program: "code",
        user_root: if cfg!(target_os = "macos") {
            fixed("Library/Application Support")
        } else {
            XDG_CONFIG
        },
        user_files: &["Code/User/mcp.json"],
        project_files: &[".vscode/mcp.json"],
        syntax: Syntax::Jsonc,
        table: "servers",
        command_format: CommandFormat::Split,
        needs: &[("type", Need::Text("stdio"))],
        timeout: Timeout::Never,
        extension: None,
        forwards_only: None,
        user_commands: adds("--add-mcp {json}"),
        project_commands: NO_COMMANDS,
        skills: SHARED_SKILLS,
        folder_table: None,
        next_step: "Reload the VS Code window.",
    },
];

/// Whose settings are meant, and the folder that they are under.
pub enum Scope {
    User { home: PathBuf },
    Project { folder: PathBuf },
}

impl Client {
    pub fn files(&self, scope: &Scope) -> Vec<PathBuf> {
        let (root, files) = match scope {
            Scope::User { home } => (self.user_root.under(home), self.user_files),
            Scope::Project { folder } => (folder.clone(), self.project_files),
        };
        files.iter().map(|file| root.join(file)).collect()
    }

    pub fn skills_folder(&self, scope: &Scope) -> PathBuf {
        match scope {
            Scope::User { home } => self.skills.under(home).join("skills"),
            Scope::Project { folder } => folder.join(self.skills.folder).join("skills"),
        }
    }

    pub fn extensions_folder(&self, scope: &Scope) -> Option<PathBuf> {
        let extension = self.extension.as_ref()?;
        Some(match scope {
            Scope::User { home } => self.user_root.under(home).join(extension.user_folder),
            Scope::Project { folder } => folder.join(extension.project_folder),
        })
    }

    /// The variable that has moved the client's folder, with its value, if the client would not
    /// pass it on. `codex queue` cannot find a conversation without it.
    pub fn withheld_root(&self) -> Option<(String, String)> {
        let name = self.forwards_only.and(self.user_root.moved_by)?;
        let folder = std::path::absolute(env::var_os(name)?).ok()?;
        Some((name.to_owned(), folder.to_str()?.to_owned()))
    }

    pub fn commands(&self, scope: &Scope) -> Commands {
        match scope {
            Scope::User { .. } => self.user_commands,
            Scope::Project { .. } => self.project_commands,
        }
    }

    /// An editor's program is often not on the `PATH`, so its settings folder counts too.
    pub fn is_installed(&self, home: &Path) -> bool {
        let file = self.user_root.under(home).join(self.user_files[0]);
        let own_folder = file.parent().filter(|folder| *folder != home);
        // Claude Code's file is outside its folder, which is the one that has its skills.
        let has_own_skills = self.skills.folder != SHARED_SKILLS.folder;
        which::which(self.program).is_ok()
            || file.exists()
            || own_folder.is_some_and(Path::is_dir)
            || (has_own_skills && self.skills.under(home).is_dir())
    }
}

impl Root {
    fn under(self, home: &Path) -> PathBuf {
        let moved = self.moved_by.and_then(env::var_os).filter(|path| !path.is_empty());
        moved.map_or_else(|| home.join(self.folder), PathBuf::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::secrets::paths::{MOVABLE, SecretPaths};

    fn is_named(path: &str) -> bool {
        SecretPaths::with_places(&[]).has(format!("/{path}").as_ref())
    }

    /// These files hold the keys of other MCP servers, which a local task must not read.
    #[test]
    fn the_task_guard_covers_every_settings_file() {
        assert!(!is_named("src/config.json"));
        for client in &CLIENTS {
            for file in client.project_files {
                assert!(is_named(file), "{file}");
            }
            let Root { folder, moved_by } = client.user_root;
            for file in client.user_files {
                assert!(is_named(&format!("{folder}/{file}")), "{folder}/{file}");
                if let Some(variable) = moved_by {
                    let is_movable = MOVABLE.contains(&(variable, *file));
                    assert!(is_named(file) || is_movable, "${variable}/{file}");
                }
            }
        }
    }
}
