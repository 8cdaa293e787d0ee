//! A running task's file in `PI_EXEC_STATE_DIR`, in the format that pi-exec-mcp's status lines read.
//!
//! It is named after Pi's process, because those readers delete the file of a process that has died.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::files::replace;
use super::task::Summary;

pub struct StateFile {
    path: PathBuf,
    pid: u32,
    host_pid: Option<u32>,
}

impl StateFile {
    pub fn new(folder: &Path, pid: u32, host_pid: Option<u32>) -> Self {
        Self { path: folder.join(format!("{pid}.json")), pid, host_pid }
    }

    /// A status line is never worth a task, so a fault is ignored.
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
        let _ = spawn_blocking(move || replace(&path, &state.to_string())).await;
    }

    pub async fn remove(self) {
        let _ = tokio::fs::remove_file(self.path).await;
    }
}
