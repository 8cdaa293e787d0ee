//! `roomd stop`.

use std::process::ExitCode;
use std::time::Duration;

use roomd_proto::control::Done;
use serde_json::json;

use super::Options;
use super::bulk::Outcomes;
use super::confirm::Confirm;
use super::ids::{Kind, WholeId};
use super::link::Daemon;
use crate::core::Error;
use crate::core::registry::TOOLSETS;
use crate::core::view::{self, Line, View};
use crate::tools::jobs::ids::UNSENT_JOB;
use crate::tools::jobs::wait_result::{JobResult, WaitOutput};

#[derive(clap::Args)]
pub struct Args {
    /// Threads, tasks or groups. A job stands for its thread, and is cancelled if it has none yet
    #[arg(required_unless_present = "cancel_request", value_name = "ID")]
    ids: Vec<String>,
    /// Also cancel every message in the thread's queue
    #[arg(long)]
    clear_queue: bool,
    /// Only withdraw this queued request, or this job of a batch that has not started
    #[arg(long, value_name = "REQUEST", conflicts_with = "clear_queue")]
    cancel_request: Option<String>,
    /// Repeating the command with the same id cannot stop a later turn
    #[arg(long, value_name = "UUID")]
    request_id: Option<String>,
    #[command(flatten)]
    confirm: Confirm,
}

impl Args {
    pub fn run(mut self, options: &Options) -> anyhow::Result<ExitCode> {
        let (mut daemon, output) = (options.daemon()?, options.output());
        if self.ids.len() > 1 && (self.cancel_request.is_some() || self.request_id.is_some()) {
            let rule = "must be a single one with --cancel-request or --request-id";
            return Err(Error::invalid("id", rule).into());
        }
        let is_about_queue = self.clear_queue || self.cancel_request.is_some();
        let kinds: &[Kind] = if is_about_queue {
            &[Kind::Thread, Kind::Group]
        } else {
            &[Kind::Thread, Kind::Task, Kind::Group]
        };
        if let Some(typed) = &self.cancel_request {
            self.cancel_request = Some(daemon.complete(typed, &[Kind::Request])?.id);
        }
        if let (Some(request), []) = (&self.cancel_request, &self.ids[..]) {
            return output.done(&self.cancel(&mut daemon, request)?);
        }

        let ids = match daemon.complete_all(&self.ids, kinds) {
            Ok(ids) => ids,
            Err(error) => match unsent_job(&error).filter(|_| self.ids.len() == 1) {
                Some(job) if !is_about_queue => {
                    return output.done(&self.cancel(&mut daemon, &job)?);
                }
                _ => return Err(error),
            },
        };
        let is_one_job = matches!(&ids[..], [only] if only.kind != Kind::Group);
        if !is_one_job && self.cancel_request.is_none() {
            self.confirm.require(&output, &present_states(&mut daemon, &ids)?, "Stop these")?;
        }
        if let [only] = &ids[..] {
            return output.done(&self.stop(options, &mut daemon, only)?);
        }
        let mut outcomes = Outcomes::new(output);
        for whole in &ids {
            outcomes.add(&whole.id, self.stop(options, &mut daemon, whole))?;
        }
        outcomes.finish()
    }

    fn cancel(&self, daemon: &mut Daemon, request: &str) -> anyhow::Result<Done> {
        let arguments = json!({ "cancel_request": request, "request_id": self.request_id });
        daemon.call("thread_stop", arguments)
    }

    fn stop(
        &self,
        options: &Options,
        daemon: &mut Daemon,
        whole: &WholeId,
    ) -> anyhow::Result<Done> {
        let target = match whole.kind {
            Kind::Task => return cancel_task(options.daemon()?, &whole.id),
            Kind::Group => "group",
            Kind::Thread | Kind::Request => "thread_id",
        };
        let arguments = json!({
            target: whole.id,
            "clear_queue": self.clear_queue,
            "cancel_request": self.cancel_request,
            "request_id": self.request_id,
        });
        daemon.call("thread_stop", arguments)
    }
}

fn unsent_job(error: &anyhow::Error) -> Option<String> {
    Some(error.downcast_ref::<Error>()?.field(UNSENT_JOB)?.as_str()?.to_owned())
}

pub fn cancel_task(mut daemon: Daemon, id: &str) -> anyhow::Result<Done> {
    // The toolset may be on only in the settings of the agent that started the task.
    let mut settings = daemon.client.hello.environment.clone();
    settings.set(TOOLSETS.name, "tasks");
    daemon.with_settings(settings).call("cancel_task", json!({ "taskId": id }))
}

fn present_states(daemon: &mut Daemon, ids: &[WholeId]) -> anyhow::Result<View> {
    let ids: Vec<&str> = ids.iter().map(|whole| whole.id.as_str()).collect();
    let look = daemon.call_request("thread_wait", json!({ "ids": ids }), Some(Duration::ZERO));
    let WaitOutput { results, .. } = serde_json::from_value(daemon.request(&look)?.data)?;
    let row = |job: &JobResult| {
        let label = job.name.as_deref().or(job.title.as_deref()).unwrap_or_default();
        [view::name(job.own_id().unwrap_or("-")), view::state(job.status.state), view::text(label)]
            .map(Line::from)
    };
    Ok(View::new().table(["Id", "State", "Job"], results.iter().map(row)))
}
