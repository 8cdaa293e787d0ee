//! `roomd retry`, and the hints that lead to it.

use std::process::ExitCode;

use roomd_proto::control::{Done, Request};
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::Options;
use super::afterwards::{ThenWait, id_to_wait_on, with_next_step};
use super::bulk::Outcomes;
use super::ids::{Kind, short_request};
use super::link::Daemon;
use super::output::describe;
use crate::core::view::{self, Line, View};
use crate::tools::retry::{self, Retry};
use crate::words;

#[derive(clap::Args)]
#[command(after_help = "\
A spawn starts again in a new thread, and a tell is sent again to its thread. In a group, the \
jobs that were cancelled because of a failure run too. To go on where a job stopped, use \
`roomd tell`: `roomd retry GROUP` then leaves that job alone, and starts those after it.")]
pub struct Args {
    /// Groups, or jobs by their name, request or thread
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    agent: OtherAgent,
    #[command(flatten)]
    then_wait: ThenWait,
}

#[derive(clap::Args, Default, Serialize)]
pub struct OtherAgent {
    /// Give the jobs that failed to another provider
    #[arg(short, long)]
    provider: Option<String>,
    /// Give the jobs that failed to another model
    #[arg(short, long)]
    model: Option<String>,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let (mut daemon, output) = (options.daemon()?, options.output());
        // In this order, `last` is the whole group of a job that has one.
        let ids = daemon.complete_all(&self.ids, &[Kind::Group, Kind::Request, Kind::Thread])?;
        let (mut outcomes, mut started) = (Outcomes::new(options.output()), Vec::new());
        for whole in &ids {
            match self.start(&mut daemon, &whole.id) {
                Err(error) if ids.len() == 1 => return Err(error),
                Err(error) if self.then_wait.wait => output.aside(&describe(&error).1)?,
                Ok(done) if self.then_wait.wait => {
                    output.aside(&done.view)?;
                    started.push(id_to_wait_on(&done)?);
                }
                outcome => outcomes.add(&whole.id, outcome.and_then(with_next_step))?,
            }
        }
        if !self.then_wait.wait {
            return outcomes.finish();
        }
        anyhow::ensure!(!started.is_empty(), "nothing was retried.");
        let has_refusal = started.len() < ids.len();
        let status = self.then_wait.run(options, &mut daemon, started)?;
        Ok(if has_refusal { ExitCode::FAILURE } else { status })
    }

    fn start(&self, daemon: &mut Daemon, id: &str) -> anyhow::Result<Done> {
        let (request, notes) = daemon.retry_request(id, &self.agent)?;
        let Done { data, view } = daemon.request_with_consent(&request)?;
        Ok(Done { data, view: notes.then(view) })
    }
}

impl Daemon {
    /// The call that retries a job or a group, and notes on the jobs that it leaves out.
    pub fn retry_request(
        &mut self,
        id: &str,
        agent: &OtherAgent,
    ) -> anyhow::Result<(Request, View)> {
        let mut input = json!(agent);
        input["id"] = id.into();
        let Done { data, view } = self.call(retry::NAME, input)?;
        let Retry { tool, mut arguments, .. } = serde_json::from_value(data)?;
        arguments["request_id"] = json!(Uuid::new_v4());
        // A job that had no repository must not get this shell's default one.
        self.default_to_personal();
        Ok((self.call_request(&tool, arguments, None), view))
    }
}

pub fn hint_for_group(group: &str) -> Line {
    let retry = view::name(&format!("roomd retry {group}"));
    words![
        retry,
        " runs what failed again, and ",
        view::name("roomd logs NAME"),
        " shows why it failed"
    ]
}

pub fn hint_for_job(request: &str, thread: &str) -> Line {
    let retry = view::name(&format!("roomd retry {}", short_request(request)));
    let tell = view::name(&format!("roomd tell {thread}"));
    words![retry, " runs it again, and ", tell, " goes on in its thread"]
}
