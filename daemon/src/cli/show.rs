//! `roomd show`.

use std::process::ExitCode;

use serde_json::json;

use super::Options;
use super::ids::{Kind, WholeId};

#[derive(clap::Args)]
pub struct Args {
    /// A thread, task or request
    id: String,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        let WholeId { kind, id } =
            daemon.complete(&self.id, &[Kind::Thread, Kind::Task, Kind::Request])?;
        let card = match kind {
            Kind::Thread | Kind::Task => daemon.call("thread_card", json!({ "id": id }))?,
            Kind::Request => daemon.call("request_show", json!({ "request_id": id }))?,
        };
        options.output().done(&card)
    }
}
