//! `roomd status`, `socket` and `shutdown`. None of them starts a daemon.

use std::process::ExitCode;

use roomd_proto::control::Request;
use serde_json::json;

use super::Options;
use super::link::Daemon;
use super::output::print;
use crate::core::view::View;

const NOT_RUNNING: &str = "roomd is not running. It starts when an agent or a command needs it.";

pub fn status(options: &Options) -> anyhow::Result<ExitCode> {
    let mut daemon = without_upgrading(options)?;
    if !daemon.is_running()? {
        options.output().show(&json!({ "running": false }), &View::new().line(NOT_RUNNING))?;
        return Ok(ExitCode::FAILURE);
    }
    let mut status = daemon.request(&Request::Status)?;
    status.data["running"] = true.into();
    options.output().show(&status.data, &status.view)?;
    Ok(ExitCode::SUCCESS)
}

pub fn socket(options: &Options) -> anyhow::Result<ExitCode> {
    let socket = options.daemon()?.client.paths.socket().display().to_string();
    let text = if options.json { format!("{:#}", json!({ "socket": socket })) } else { socket };
    print(format_args!("{text}\n"))?;
    Ok(ExitCode::SUCCESS)
}

pub fn shutdown(options: &Options) -> anyhow::Result<ExitCode> {
    let stopped = without_upgrading(options)?.shut_down(&Request::Shutdown)?;
    let said = if stopped { "roomd has stopped." } else { NOT_RUNNING };
    options.output().show(&json!({ "stopped": stopped }), &View::new().line(said))?;
    Ok(ExitCode::SUCCESS)
}

/// A client that does not ask the running daemon to hand over to a newer one.
fn without_upgrading(options: &Options) -> anyhow::Result<Daemon> {
    let mut daemon = options.daemon()?;
    daemon.client.hello.successor = None;
    Ok(daemon)
}
