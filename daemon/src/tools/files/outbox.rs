//! The private folder for copies of what is being sent. The copy is what gets checked and uploaded,
//! so a later change to the original cannot slip past a check.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use roomd_proto::paths::Paths;
use tempfile::TempDir;

use crate::core::Result;
use crate::core::blocking::{in_background, on_disk};

/// Longer than any call. A scratch folder that is older was left by a crash.
const SCRATCH_LIFETIME: Duration = Duration::from_hours(1);

/// A batch's job starts within a day or never. The second day leaves time to retry it.
const KEPT_LIFETIME: Duration = Duration::from_hours(48);

/// One call's folder in the outbox. It is removed when this is dropped.
pub struct Scratch {
    path: PathBuf,
}

pub fn folder(paths: &Paths) -> PathBuf {
    paths.state().join("outbox")
}

/// Blocks.
pub fn temporary_folder(outbox: &Path) -> io::Result<TempDir> {
    fs::create_dir_all(outbox)?;
    tempfile::tempdir_in(outbox)
}

impl Scratch {
    pub async fn new(paths: &Paths) -> Result<Self> {
        let outbox = folder(paths);
        let made = on_disk(move || temporary_folder(&outbox)).await?;
        Ok(Self { path: made.keep() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Moves these files up into the outbox itself, where they outlast the call and a power cut.
    pub async fn keep(&self, names: Vec<String>) -> Result<()> {
        let scratch = self.path.clone();
        on_disk(move || {
            let outbox = scratch.parent().unwrap_or(&scratch);
            for name in names {
                // Two attachments with the same content are one file.
                if scratch.join(&name).exists() {
                    File::open(scratch.join(&name))?.sync_all()?;
                    fs::rename(scratch.join(&name), outbox.join(&name))?;
                }
            }
            File::open(outbox)?.sync_all()
        })
        .await
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.path);
        in_background(move || {
            if let Err(error) = fs::remove_dir_all(path) {
                tracing::warn!(%error, "cannot remove the copies of attachments");
            }
        });
    }
}

/// Starts the lifetime of a kept file anew. False if it is gone.
pub async fn renew(kept: PathBuf) -> Result<bool> {
    on_disk(move || match File::open(kept) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
        opened => opened?.set_modified(SystemTime::now()).map(|()| true),
    })
    .await
}

/// Blocks. Removes what nothing can need any more.
pub fn sweep(outbox: &Path) -> io::Result<()> {
    if !outbox.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(outbox)? {
        let entry = entry?;
        let found = entry.metadata()?;
        let age = SystemTime::now().duration_since(found.modified()?).unwrap_or_default();
        if found.is_dir() && age > SCRATCH_LIFETIME {
            fs::remove_dir_all(entry.path())?;
        } else if !found.is_dir() && age > KEPT_LIFETIME {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
