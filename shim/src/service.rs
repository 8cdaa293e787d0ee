//! The record that `roomd service install` leaves in the state folder. While it stands, only the
//! service manager starts a daemon there.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use roomd_proto::paths::Paths;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Service {
    /// The manager's file for the service.
    pub unit: PathBuf,
    /// The `roomd` program that it runs.
    pub daemon: PathBuf,
    /// The manager's own program, with what makes it start the service.
    pub tool: PathBuf,
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
}

impl Service {
    /// A record whose unit was deleted by hand no longer counts.
    pub fn find(paths: &Paths) -> Option<Self> {
        let record = fs::read(paths.service_record()).ok()?;
        serde_json::from_slice(&record).ok().filter(|service: &Self| service.unit.exists())
    }
}
