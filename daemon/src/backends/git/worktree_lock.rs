//! Keeping out of a worktree while the git of a daemon that died still writes there.
//!
//! Each git gets a locked file as its standard input, so the lock lasts exactly as long as the
//! daemon or that git does.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use crate::core::child::Program;

const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Empty where there is nothing to lock, or the file system has no locks.
#[derive(Default)]
pub struct WorktreeLock(Option<File>);

impl WorktreeLock {
    pub async fn acquire(worktree: &Path, timeout: Duration) -> Self {
        let Ok(file) = tokio::fs::File::open(worktree.join(".git")).await else {
            return Self(None);
        };
        let file = file.into_std().await;
        let lock = async {
            while let Err(TryLockError::WouldBlock) = file.try_lock() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        let _ = tokio::time::timeout(timeout, lock).await;
        Self(Some(file))
    }

    pub fn pass_to(&self, git: Program) -> Program {
        match self.0.as_ref().and_then(|file| file.try_clone().ok()) {
            Some(file) => git.input_file(file),
            None => git,
        }
    }
}
