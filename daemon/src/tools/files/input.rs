//! The two inputs that this toolset adds to other tools.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::core::{Caller, Error, Result};

pub const MAX_FILES: usize = 20;

/// Paths of files or images to attach.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-toolset" = "files"))]
pub struct FilePaths(#[schemars(length(max = MAX_FILES))] Vec<String>);

/// Also send this clone's unpushed commits, edits and untracked files.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-toolset" = "files"))]
pub struct LocalChanges(bool);

/// Both inputs, as one job of a batch has them.
pub struct Selection {
    pub files: Option<FilePaths>,
    pub local_changes: Option<LocalChanges>,
}

/// What a caller asks to attach. Nothing has been read yet.
#[derive(Clone)]
pub struct Wanted {
    pub(super) caller: Arc<Caller>,
    pub(super) paths: Vec<String>,
    pub(super) local_changes: bool,
}

impl FilePaths {
    /// What stands for them in a request's arguments. Piped input has another path each time.
    pub fn names(&self) -> Vec<String> {
        names_of(&self.0)
    }
}

impl Wanted {
    /// `None` if the inputs ask for nothing.
    pub fn of(
        caller: &Arc<Caller>,
        files: Option<FilePaths>,
        local_changes: Option<LocalChanges>,
    ) -> Result<Option<Self>> {
        let paths = files.map(|files| files.0).unwrap_or_default();
        let local_changes = local_changes.is_some_and(|flag| flag.0);
        // Only a tool's own inputs are held to their schema, and not those of a batch's jobs.
        if paths.len() > MAX_FILES {
            return Err(Error::invalid("files", format!("must be at most {MAX_FILES} items")));
        }
        if paths.is_empty() && !local_changes {
            return Ok(None);
        }
        if !super::is_on_for(caller) {
            let field = if paths.is_empty() { "local_changes" } else { "files" };
            return Err(Error::invalid(field, "needs the files toolset, which is off"));
        }
        Ok(Some(Self { caller: caller.clone(), paths, local_changes }))
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.paths == other.paths && self.local_changes == other.local_changes
    }

    /// Its share of a request's arguments. The content is left out, so that a repeat of the call is
    /// known as one even after a file has changed, and is not delivered as a second request.
    pub fn arguments(&self) -> Value {
        json!({ "files": names_of(&self.paths), "local_changes": self.local_changes })
    }
}

fn names_of(paths: &[String]) -> Vec<String> {
    paths.iter().map(|path| name_of(path)).collect()
}

pub(super) fn name_of(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}
