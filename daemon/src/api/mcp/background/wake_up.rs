//! The message that wakes an agent, and the file that holds it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use uuid::Uuid;

use super::states::States;
use crate::core::blocking::on_disk;
use crate::core::tool::Answer;
use crate::core::{Core, Result};

const FILE_LIFETIME: Duration = Duration::from_hours(24);

pub fn text(result: Result<Answer>) -> String {
    let news = match result.and_then(|answer| States::of(&answer)) {
        Ok(states) => {
            let ending = if states.timed_out { "has timed out" } else { "is over" };
            format!("{ending}.\n- {}", states.lines().join("\n- "))
        }
        Err(error) => {
            tracing::warn!(code = error.code(), "a background wait failed");
            "has failed.".to_owned()
        }
    };
    format!(
        "[roomd, automatic message] Your background wait {news}\n\
         For the results, call thread_wait with the same ids and wait_ms 0."
    )
}

/// An extension reads its wake-up from this file. That it exists also tells a later daemon that the
/// agent has been woken.
#[derive(Clone)]
pub struct WakeUpFile {
    folder: PathBuf,
    pub path: PathBuf,
}

impl WakeUpFile {
    pub fn new(core: &Core, wait: Uuid) -> Self {
        let folder = core.paths.wake_ups();
        Self { path: folder.join(wait.to_string()), folder }
    }

    /// Makes the folder, and clears old files out of it.
    pub async fn prepare(&self) -> Result<()> {
        let folder = self.folder.clone();
        let prepared = on_disk(move || {
            fs::create_dir_all(&folder)?;
            if let Err(cause) = remove_old_files(&folder) {
                tracing::warn!(%cause, "cannot remove old wake-ups");
            }
            Ok(())
        });
        prepared.await.map_err(|error| error.guide("Wait without background."))
    }

    /// Lets the wake-up be tried again.
    pub async fn remove(&self) {
        if let Err(cause) = tokio::fs::remove_file(&self.path).await
            && cause.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!(%cause, "cannot remove a wake-up that failed");
        }
    }

    /// Does nothing if it has been written before.
    pub async fn write_once(&self, text: &str) -> Result<()> {
        let (Self { folder, path }, text) = (self.clone(), text.to_owned());
        let written = on_disk(move || {
            fs::create_dir_all(&folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(text.as_bytes())?;
            match draft.persist_noclobber(path) {
                Ok(_) => Ok(()),
                Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
                Err(failure) => Err(failure.error),
            }
        });
        written
            .await
            .inspect_err(|error| tracing::warn!(code = error.code(), "cannot write a wake-up"))
    }
}

fn remove_old_files(folder: &Path) -> io::Result<()> {
    for file in fs::read_dir(folder)? {
        let file = file?;
        if file.metadata()?.modified()?.elapsed().is_ok_and(|age| age > FILE_LIFETIME) {
            fs::remove_file(file.path())?;
        }
    }
    Ok(())
}
