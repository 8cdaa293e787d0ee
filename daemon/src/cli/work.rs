//! `roomd diff` and `roomd checkout`.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::Options;
use crate::doors::terminal::Order;

/// A first fetch of a large repository takes longer than an agent's call may.
const PATIENCE: Duration = Duration::from_hours(1);

#[derive(clap::Args)]
pub struct Diff {
    /// A thread id
    id: String,
    /// Only these files or folders
    paths: Vec<String>,
}

#[derive(clap::Args)]
pub struct Checkout {
    /// A thread id
    id: String,
}

impl Diff {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        run(options, "thread_diff", [("thread_id", json!(self.id)), ("paths", json!(self.paths))])
    }
}

impl Checkout {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        run(options, "thread_checkout", [("thread_id", json!(self.id))])
    }
}

fn run(
    options: &Options,
    tool: &str,
    arguments: impl IntoIterator<Item = (&'static str, Value)>,
) -> anyhow::Result<ExitCode> {
    let arguments: Map<_, _> =
        arguments.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let order = Order::Call { tag: 0, tool: tool.to_owned(), arguments, patience: Some(PATIENCE) };
    let done = options.daemon()?.order_asking(&order)?;
    options.output().show(&done.data, &done.view)?;
    Ok(ExitCode::SUCCESS)
}
