//! A file lock on a worktree. After a crash, it keeps the new daemon out of a worktree in which a
//! git process of the old daemon is still writing.
//!
//! Each git process gets the locked file as its standard input, so the lock is held until both the
//! daemon and that process have exited.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use crate::core::child::Program;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Empty where there is nothing to lock, or the file system has no locks.
#[derive(Default)]
pub struct WorktreeLock(Option<File>);

impl WorktreeLock {
    pub async fn acquire(worktree: &Path, timeout: Duration) -> Self {
        let file = match tokio::fs::File::open(worktree.join(".git")).await {
            Ok(file) => file.into_std().await,
            Err(error) => {
                tracing::debug!(%error, "the worktree has no .git file to lock");
                return Self(None);
            }
        };
        let lock = async {
            while let Err(TryLockError::WouldBlock) = file.try_lock() {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        if tokio::time::timeout(timeout, lock).await.is_err() {
            tracing::warn!("another process still locks the worktree; continuing without the lock");
        }
        Self(Some(file))
    }

    pub fn pass_to(&self, git: Program) -> Program {
        let Some(file) = &self.0 else { return git };
        match file.try_clone() {
            Ok(file) => git.input_file(file),
            Err(error) => {
                tracing::warn!(%error, "cannot pass the worktree's lock to git");
                git
            }
        }
    }
}
