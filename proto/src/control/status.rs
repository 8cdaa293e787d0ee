//! What `roomd status` and `GET /v1/status` show.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Version;

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: Version,
    pub pid: u32,
    /// Connected agents.
    pub clients: usize,
    /// Locks that are held.
    pub locks: usize,
    /// In milliseconds since 1970.
    pub started_at: i64,
    pub state_dir: PathBuf,
    pub socket: PathBuf,
}
