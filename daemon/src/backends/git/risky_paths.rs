//! Which paths agents, editors, shells and git act on by themselves.
//!
//! A pattern matches at any depth and in any case. `*` stays inside one name, and a trailing `/`
//! takes in a whole folder.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

/// Why a path needs consent, in the order in which they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Hook,
    AgentSettings,
    EditorSettings,
    Toolchain,
    GitSettings,
    Instructions,
    LinkTarget,
    Referenced,
    Submodule,
    Symlink,
    UnusualName,
}

impl Kind {
    pub fn words(self) -> &'static str {
        match self {
            Self::Hook => "hook",
            Self::AgentSettings => "agent settings",
            Self::EditorSettings => "editor settings",
            Self::Toolchain => "read on entering the folder",
            Self::GitSettings => "git settings",
            Self::Instructions => "agent instructions",
            Self::LinkTarget => "settings or instructions link to it",
            Self::Referenced => "a hook, a setting or an instruction file loads it",
            Self::Submodule => "submodule",
            Self::Symlink => "symbolic link",
            Self::UnusualName => "name is not plain ASCII",
        }
    }

    /// Whether a file that such a file names may be run or obeyed unasked. An editor's settings
    /// mostly name ordinary sources, such as the program to debug.
    pub fn loads_other_files(self) -> bool {
        matches!(self, Self::Hook | Self::AgentSettings | Self::Toolchain | Self::Instructions)
    }
}

const RISKY: [(Kind, &str); 6] = [
    (
        Kind::Hook,
        ".githooks/ .husky/ .github/hooks/ .pre-commit-config.yaml lefthook.* .lefthook.*
         lefthook-local.* .lefthook-local.* .config/lefthook.* .config/lefthook-local.*
         .lefthook/ .lefthook-local/",
    ),
    (
        Kind::AgentSettings,
        ".agents/ .amazonq/ .claude/ .codex/ .continue/ .cursor/ .devin/ .gemini/ .junie/ .kiro/
         .opencode/ .pi/ .qwen/ .roo/ .windsurf/ .github/agents/ .github/skills/ .github/mcp.json
         .mcp.json opencode.json opencode.jsonc crush.json .crush.json .aider.conf.yml",
    ),
    (
        Kind::EditorSettings,
        ".devcontainer/ .devcontainer.json .helix/ .idea/ .vscode/ .zed/ *.code-workspace
         .dir-locals.el .exrc .nvim.lua .nvimrc",
    ),
    (
        Kind::Toolchain,
        ".envrc .tool-versions mise.toml .mise.toml mise.*.toml .mise.*.toml mise/ .mise/
         .config/mise/ .config/mise.toml .config/mise.*.toml .cargo/config .cargo/config.toml
         rust-toolchain rust-toolchain.toml",
    ),
    // A folder with a `HEAD` can pass for a bare repository, whose configuration git then obeys.
    (Kind::GitSettings, ".gitattributes .gitmodules .lfsconfig HEAD"),
    (
        Kind::Instructions,
        "AGENTS.md AGENTS.*.md CLAUDE.md CLAUDE.*.md GEMINI.md QWEN.md .cursorrules .windsurfrules
         .clinerules/ .github/copilot-instructions.md .github/instructions/ .github/prompts/",
    ),
];

/// These run only when someone builds, and most branches touch one. People approve by habit if
/// they are asked every time, so these are only reported.
const BUILD: &str =
    "package.json .npmrc build.rs Cargo.toml setup.py pyproject.toml go.mod Makefile
    justfile CMakeLists.txt pom.xml *.gradle *.gradle.kts Gemfile Dockerfile .github/workflows/
    .github/actions/";

pub fn risky(path: &str) -> Option<Kind> {
    static PATTERNS: LazyLock<[(Kind, Regex); RISKY.len()]> =
        LazyLock::new(|| RISKY.map(|(kind, patterns)| (kind, compile(patterns))));
    PATTERNS.iter().find(|(_, pattern)| pattern.is_match(path)).map(|(kind, _)| *kind)
}

pub fn is_build_file(path: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| compile(BUILD));
    PATTERN.is_match(path)
}

/// Whether `path` is `folder` or lies in it. The empty folder is the whole tree.
pub fn is_within(path: &str, folder: &str) -> bool {
    let (path, folder) = (path.as_bytes(), folder.as_bytes());
    let has_prefix =
        path.get(..folder.len()).is_some_and(|start| start.eq_ignore_ascii_case(folder));
    folder.is_empty() || (has_prefix && matches!(path.get(folder.len()), None | Some(b'/')))
}

/// Whether either path lies in the other.
pub fn overlap(one: &str, other: &str) -> bool {
    is_within(one, other) || is_within(other, one)
}

fn compile(patterns: &str) -> Regex {
    let alternatives: Vec<String> = patterns.split_whitespace().map(expression).collect();
    let whole = format!("(?:^|/)(?:{})", alternatives.join("|"));
    RegexBuilder::new(&whole).case_insensitive(true).build().expect("the patterns are valid")
}

/// A file or link that takes the name of one of the pattern's folders matches too.
fn expression(pattern: &str) -> String {
    let name = |name: &str| regex::escape(name).replace(r"\*", "[^/]*");
    let names: Vec<String> = pattern.split_terminator('/').map(name).collect();
    let end = if pattern.ends_with('/') { "(?:/|$)" } else { "$" };
    format!("{}{end}{}", names.join("(?:$|/"), ")".repeat(names.len() - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_risky_path_matches_at_any_depth_and_in_any_case() {
        for path in [
            ".claude/settings.json",
            "pkg/.Claude/x",
            ".claude",
            ".github",
            "a/.config",
            ".config/mise/tasks/a",
            "docs/agents.MD",
            "mise.local.toml",
            "x.code-workspace",
            "vendor/trap/HEAD",
            "odd\nfolder/.envrc",
        ] {
            assert!(risky(path).is_some(), "{path}");
        }
    }

    #[test]
    fn a_look_alike_does_not_match() {
        for path in [
            "my.claude/x",
            ".claudex/y",
            ".github/workflows/ci.yml",
            ".config/other.toml",
            "mise.d/x.toml",
            "src/head/mod.rs",
            "package.json",
            "AGENTS.md.txt",
        ] {
            assert_eq!(risky(path), None, "{path}");
        }
    }

    #[test]
    fn a_folder_holds_only_what_is_under_its_whole_name() {
        assert!(is_within("Tools/hooks/pre-push", "tools/hooks"));
        assert!(is_within("tools/hooks", "tools/hooks"));
        assert!(is_within("anything", ""));
        assert!(!is_within("tools/hooks-old/a", "tools/hooks"));
        assert!(!is_within("tools", "tools/hooks"));
    }
}
