//! `roomd stop`.

use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

use super::Options;
use super::ids::{Kind, WholeId};
use crate::core::registry::TOOLSETS;

#[derive(clap::Args, Serialize)]
pub struct Args {
    /// A thread or a task
    #[serde(rename = "thread_id")]
    id: String,
    /// Also cancel every message in the thread's queue
    #[arg(long)]
    clear_queue: bool,
    /// Leave the thread running, and only withdraw this queued request
    #[arg(long, value_name = "REQUEST", conflicts_with = "clear_queue")]
    cancel_request: Option<String>,
    /// Repeating the command with the same id cannot stop a later turn
    #[arg(long, value_name = "UUID")]
    request_id: Option<String>,
}

impl Args {
    pub fn run(mut self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        let is_about_queue = self.clear_queue || self.cancel_request.is_some();
        let kinds: &[Kind] =
            if is_about_queue { &[Kind::Thread] } else { &[Kind::Thread, Kind::Task] };
        let WholeId { kind, id } = daemon.complete(&self.id, kinds)?;
        if kind == Kind::Task {
            // The toolset may be on only in the settings of the agent that started the task.
            let mut settings = daemon.client.hello.environment.clone();
            settings.set(TOOLSETS.name, "tasks");
            let stopped =
                daemon.with_settings(settings).call("cancel_task", json!({ "taskId": id }))?;
            return options.output().done(&stopped);
        }
        self.id = id;
        if let Some(typed) = &self.cancel_request {
            self.cancel_request = Some(daemon.complete(typed, &[Kind::Request])?.id);
        }
        options.output().done(&daemon.call("thread_stop", &self)?)
    }
}
