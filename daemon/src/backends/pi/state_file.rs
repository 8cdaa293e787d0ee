//! A running task's file in `PI_EXEC_STATE_DIR`, in the format that pi-exec-mcp's status lines read.
//!
//! It is named after Pi's process, because those readers delete the file of a process that has died.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use serde_json::json;

use super::files::replace;
use super::task::Summary;
use crate::core::blocking::blocking_io;

pub struct StateFile {
    path: PathBuf,
    pid: u32,
    host_pid: Option<u32>,
    has_warned: AtomicBool,
}

impl StateFile {
    pub fn new(folder: &Path, pid: u32, host_pid: Option<u32>) -> Self {
        Self {
            path: folder.join(format!("{pid}.json")),
            pid,
            host_pid,
            has_warned: AtomicBool::new(false),
        }
    }

    /// A failure does not stop the task. It is logged once.
    pub async fn write(&self, task: &Summary) {
        let time = |at| Timestamp::from_millisecond(at).unwrap_or_default().to_string();
        let state = json!({
            "pid": self.pid,
            "hostPid": self.host_pid,
            "updatedAt": time(task.updated_at),
            "sessions": [{
                "id": task.id,
                "label": task.label,
                "state": task.state,
                "model": task.model,
                "cwd": task.cwd,
                "turns": task.turns,
                "questions": 0,
                "startedAt": time(task.started_at),
            }],
        });
        let path = self.path.clone();
        let written = blocking_io(move || replace(&path, &state.to_string())).await;
        if let Err(error) = written
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(%error, "cannot write a task's file in PI_EXEC_STATE_DIR");
        }
    }

    pub async fn remove(self) {
        if let Err(error) = tokio::fs::remove_file(self.path).await
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!(%error, "cannot remove a task's file in PI_EXEC_STATE_DIR");
        }
    }
}
