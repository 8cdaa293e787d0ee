//! Why sending a file needs the person's consent.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::outbox;
use crate::core::Caller;
use crate::core::secrets::paths::SecretPaths;
use crate::core::view::{self, Line};
use crate::words;

/// The gravest sorts first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Concern {
    #[serde(flatten)]
    reason: Reason,
    path: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Reason {
    /// `line` is left out for a change, whose lines are counted in no single file.
    SecretText {
        rule: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        line: Option<usize>,
    },
    SecretPath,
    Unfiltered,
    HardLink,
    OutsideDirectory,
}

/// Where one caller may send files from without asking.
#[derive(Clone)]
pub struct Bounds {
    secrets: SecretPaths,
    /// `None` for the person, whose files may be anywhere.
    own_folders: Option<Vec<PathBuf>>,
    home: PathBuf,
    outbox: PathBuf,
}

impl Concern {
    pub fn new(path: impl AsRef<Path>, reason: Reason) -> Self {
        Self { reason, path: path.as_ref().display().to_string() }
    }

    pub fn line(&self) -> Line {
        let path = view::name(&self.path);
        match self.reason {
            Reason::SecretText { rule, line: Some(line) } => {
                words![
                    path,
                    " seems to hold a secret in line ",
                    view::number(line),
                    " (",
                    rule,
                    ")"
                ]
            }
            Reason::SecretText { rule, line: None } => {
                words![
                    path,
                    " seems to gain a secret in an edit or an unpushed commit (",
                    rule,
                    ")"
                ]
            }
            Reason::SecretPath => words![path, " is a place where credentials are kept"],
            Reason::Unfiltered => {
                words![
                    path,
                    " would go as it is on disk, without its git filter (such as encryption)"
                ]
            }
            Reason::HardLink => words![path, " is a hard link, so it may be a file from elsewhere"],
            Reason::OutsideDirectory => words![path, " is outside the agent's project folder"],
        }
    }
}

impl Bounds {
    pub fn of(caller: &Caller) -> Self {
        Self {
            secrets: SecretPaths::of(caller),
            own_folders: (!caller.is_person()).then(|| caller.workspaces()),
            home: caller.settings().home(),
            outbox: outbox::folder(&caller.core.paths),
        }
    }

    /// Blocks. Has to come before any path is judged.
    pub fn resolve_links(&mut self) {
        self.secrets.add_real_places();
        let home = self.home.canonicalize().unwrap_or_else(|_| self.home.clone());
        if let Some(folders) = &mut self.own_folders {
            *folders = folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
            // Some clients start every server in the home folder, which does not make it a project.
            folders.retain(|folder| !home.starts_with(folder));
        }
    }

    pub fn is_for_agent(&self) -> bool {
        self.own_folders.is_some()
    }

    /// The agent's own folder that holds this path, which has no link in it.
    pub fn own_folder_of(&self, real: &Path) -> Option<&Path> {
        self.own_folders.iter().flatten().map(PathBuf::as_path).find(|own| real.starts_with(own))
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        // The terminal puts long input into the outbox, which is in the state folder.
        let is_piped_input = !self.is_for_agent() && path.starts_with(&self.outbox);
        self.secrets.has(path) && !is_piped_input
    }

    /// Judges a path that has no link in it.
    pub fn judge(&self, real: &Path) -> Option<Reason> {
        if self.is_secret(real) {
            return Some(Reason::SecretPath);
        }
        let is_outside = self.is_for_agent() && self.own_folder_of(real).is_none();
        is_outside.then_some(Reason::OutsideDirectory)
    }
}
