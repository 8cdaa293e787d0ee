//! `roomd call`: any tool, as an agent would call it. It never asks for consent, or gives it.

use std::io::{self, Read};
use std::process::ExitCode;

use roomd_proto::control::Request;
use roomd_proto::json;
use roomd_proto::limits::LINE_BYTES;
use serde_json::{Map, Value};

use super::Options;
use crate::core::Error;

/// Half of a line, which leaves room for the rest of the request.
const ARGUMENT_BYTES: usize = LINE_BYTES / 2;

#[derive(clap::Args)]
pub struct Args {
    /// Without it, the tools are listed, and with --json their schemas too
    tool: Option<String>,
    /// Its arguments as a JSON object, or - to read them from standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        let done = match &self.tool {
            Some(tool) => daemon.call(tool, self.arguments()?)?,
            None => daemon.request(&Request::Tools)?,
        };
        options.output().done(&done)
    }

    fn arguments(&self) -> anyhow::Result<Map<String, Value>> {
        let mut text = self.arguments.clone().into_bytes();
        if self.arguments == "-" {
            text.clear();
            io::stdin().take(ARGUMENT_BYTES as u64 + 1).read_to_end(&mut text)?;
        }
        let refuse = |rule| Error::invalid("arguments", rule).into();
        if text.len() > ARGUMENT_BYTES {
            return Err(refuse(format!("must be at most {ARGUMENT_BYTES} bytes")));
        }
        json::parse(&text).map_err(|why| refuse(format!("must be a JSON object: {why}")))
    }
}
