//! `roomd trace`.

use std::process::ExitCode;

use serde_json::json;

use super::ids::Kind;
use super::{Options, output};

#[derive(clap::Args)]
pub struct Args {
    /// A spawn or a tell, or a thread for its newest job
    id: String,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        let id = daemon.complete(&self.id, &[Kind::Thread, Kind::Request])?.id;
        let trace = daemon.call("job_trace", json!({ "id": id }))?;
        output::print(format_args!("{:#}\n", trace.data))?;
        Ok(ExitCode::SUCCESS)
    }
}
