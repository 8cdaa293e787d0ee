//! The files that a plan attaches. Someone else may have written it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{env, io};

use serde_json::Value;

use super::Plan;
use crate::tools::files::absolute;

impl Plan {
    /// Those that lie outside the current folder once links are followed. As for an agent, the home
    /// folder does not count as a project.
    pub fn files_from_elsewhere(&self) -> io::Result<BTreeSet<PathBuf>> {
        let (here, home) = (env::current_dir()?, env::home_dir().unwrap_or_default());
        let is_project = !home.canonicalize().is_ok_and(|home| home.starts_with(&here));

        let jobs = self.arguments.get("jobs").and_then(Value::as_array).into_iter().flatten();
        let lists = jobs.map(|job| &job["files"]).chain(self.arguments.get("files"));
        let given = lists.filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        // The daemon refuses a file that does not exist.
        let real = given.filter_map(|path| absolute(path, &here, &home).canonicalize().ok());
        Ok(real.filter(|path| !is_project || !path.starts_with(&here)).collect())
    }
}
