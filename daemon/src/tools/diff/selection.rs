//! The changed files that a caller asked for.

use std::path::{Component, Path, PathBuf};

use crate::backends::cloudroom::work::ChangedFile;
use crate::core::{Error, Result};

/// Files and folders, from the top of the repository. With none, every file is selected.
#[derive(Clone, PartialEq)]
pub struct Selection(Vec<PathBuf>);

impl Selection {
    pub fn new(paths: Option<Vec<String>>) -> Self {
        let plain = |path: &String| -> PathBuf {
            Path::new(path).components().filter(|name| *name != Component::CurDir).collect()
        };
        Self(paths.iter().flatten().map(plain).collect())
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.0
    }

    pub fn of<'a>(&self, files: &'a [ChangedFile]) -> Vec<&'a ChangedFile> {
        files.iter().filter(|file| self.covers(file)).collect()
    }

    pub fn require_any(&self, files: &[ChangedFile]) -> Result<()> {
        if self.of(files).is_empty() && !self.0.is_empty() {
            return Err(Error::invalid("paths", "names none of the changed files"));
        }
        Ok(())
    }

    fn covers(&self, file: &ChangedFile) -> bool {
        let mut names = [&file.path].into_iter().chain(&file.previous_path).map(Path::new);
        self.0.is_empty() || names.any(|name| self.0.iter().any(|path| name.starts_with(path)))
    }
}
