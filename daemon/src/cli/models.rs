//! `roomd models`.

use std::process::ExitCode;

use serde_json::json;

use super::Options;

#[derive(clap::Args)]
pub struct Args {
    /// Only the providers and models with this in their name
    #[arg(value_name = "NAME")]
    query: Option<String>,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let models = options.daemon()?.call("thread_models", json!({ "query": self.query }))?;
        options.output().done(&models)
    }
}
