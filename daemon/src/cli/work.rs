//! `roomd checkout`.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;

use super::Options;
use super::ids::{Kind, WholeId};
use crate::tools::checkout::group;

/// A first fetch of a large repository takes longer than an agent's call may.
pub const TIMEOUT: Duration = Duration::from_hours(1);

#[derive(clap::Args)]
pub struct Checkout {
    /// The thread, or a group
    id: String,
}

impl Checkout {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        let WholeId { kind, id } = daemon.complete(&self.id, &[Kind::Thread, Kind::Group])?;
        let field = if kind == Kind::Group { "group" } else { "thread_id" };
        let request = daemon.call_request("thread_checkout", json!({ field: id }), Some(TIMEOUT));
        let done = daemon.request_with_consent(&request)?;
        let status = options.output().done(&done)?;
        if kind != Kind::Group {
            return Ok(status);
        }
        let group::Output { skipped, .. } = serde_json::from_value(done.data)?;
        Ok(if skipped.iter().any(|job| job.is_failure()) { ExitCode::FAILURE } else { status })
    }
}
