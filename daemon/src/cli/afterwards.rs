//! What a command does once it has started work: wait for it, or say how to.

use std::process::ExitCode;

use anyhow::Context;
use roomd_proto::control::Done;

use super::Options;
use super::ids::short_request;
use super::link::Daemon;
use super::output::{note, print};
use super::wait::{Timeout, Wait};
use crate::core::view::{self, View};

#[derive(clap::Args)]
pub struct Afterwards {
    #[command(flatten)]
    then_wait: ThenWait,
    /// Print only an id to wait on: a new thread or group, or a tell's request
    #[arg(short, long, conflicts_with = "wait")]
    quiet: bool,
}

#[derive(clap::Args)]
pub struct ThenWait {
    /// Then wait for the result, as `roomd wait` does
    #[arg(short, long)]
    pub wait: bool,
    /// With --wait, give up after this long, such as 90s or 1h30m
    #[arg(long, requires = "wait", value_name = "TIME")]
    timeout: Option<Timeout>,
}

impl Afterwards {
    /// `id_field` names the id in the result that `--quiet` prints.
    pub fn run(
        &self,
        options: &Options,
        daemon: &mut Daemon,
        started: Done,
        id_field: &str,
    ) -> anyhow::Result<ExitCode> {
        let output = options.output();
        if self.then_wait.wait {
            output.aside(&started.view)?;
            return self.then_wait.run(options, daemon, vec![id_to_wait_on(&started)?]);
        }
        if !self.quiet || options.json {
            return output.done(&with_next_step(started)?);
        }
        output.aside(&View::new().line_if(started.data["warning"].as_str().map(view::prose)))?;
        let id = started.data[id_field].as_str().context("the daemon gave no id")?;
        print(format_args!("{id}\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl ThenWait {
    pub fn run(
        &self,
        options: &Options,
        daemon: &mut Daemon,
        ids: Vec<String>,
    ) -> anyhow::Result<ExitCode> {
        note("")?;
        Wait { ids, any: false, timeout: self.timeout }.run_on(options, daemon)
    }
}

/// A batch's group, or else the request.
pub fn id_to_wait_on(started: &Done) -> anyhow::Result<String> {
    let id = started.data["group"].as_str().or(started.data["request_id"].as_str());
    Ok(id.context("the daemon gave no id")?.to_owned())
}

pub fn with_next_step(started: Done) -> anyhow::Result<Done> {
    let id = id_to_wait_on(&started)?;
    let typed = if started.data["group"].is_null() { short_request(&id) } else { &id };
    let view = started.view.field("Next", view::name(&format!("roomd wait {typed}")));
    Ok(Done { view, data: started.data })
}
