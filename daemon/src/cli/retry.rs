//! `roomd retry`, and the hints that lead to it.

use std::process::ExitCode;

use anyhow::Context;
use roomd_proto::control::{Done, Request};
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::Options;
use super::bulk::Outcomes;
use super::ids::{Kind, short_request};
use super::link::Daemon;
use super::output::{describe, note};
use super::wait::{Timeout, Wait};
use crate::core::view::{self, Line, View};
use crate::tools::retry::{self, Retry};
use crate::words;

#[derive(clap::Args)]
#[command(after_help = "\
A spawn starts again in a new thread, and a tell is sent again to its thread. In a group, the
jobs that were cancelled because of a failure run too. To go on where a job stopped, use
`roomd tell`: `roomd retry GROUP` then leaves that job alone, and starts those after it.")]
pub struct Args {
    /// Groups, or jobs by their name, request or thread
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    agent: OtherAgent,
    /// Then wait for the jobs, as `roomd wait` does
    #[arg(short, long)]
    wait: bool,
    /// With --wait, give up after this long, such as 90s or 1h30m
    #[arg(long, requires = "wait", value_name = "TIME")]
    timeout: Option<Timeout>,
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
            let outcome = self.start(&mut daemon, &whole.id).map(|(done, id)| {
                started.push(id);
                done
            });
            match outcome {
                Err(error) if ids.len() == 1 => return Err(error),
                Err(error) if self.wait => output.aside(&describe(&error).1)?,
                Ok(done) if self.wait => output.aside(&done.view)?,
                outcome => outcomes.add(&whole.id, outcome)?,
            }
        }
        if !self.wait {
            return outcomes.finish();
        }
        anyhow::ensure!(!started.is_empty(), "nothing was retried.");
        let has_refusal = started.len() < ids.len();
        note("")?;
        let wait = Wait { ids: started, any: false, timeout: self.timeout };
        let status = wait.run_on(options, &mut daemon)?;
        Ok(if has_refusal { ExitCode::FAILURE } else { status })
    }

    /// Also gives the id to wait on.
    fn start(&self, daemon: &mut Daemon, id: &str) -> anyhow::Result<(Done, String)> {
        let (request, notes) = daemon.retry_request(id, &self.agent)?;
        let Done { data, view } = daemon.request_with_consent(&request)?;
        let request_id = data["request_id"].as_str().context("the daemon named no request")?;
        let group = data["group"].as_str();
        let next = format!("roomd wait {}", group.unwrap_or(short_request(request_id)));
        let view = notes.then(view).field_if("Next", (!self.wait).then(|| view::name(&next)));
        let id = group.unwrap_or(request_id).to_owned();
        Ok((Done { data, view }, id))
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
    words![view::name(&format!("roomd retry {group}")), " runs what failed again"]
}

pub fn hint_for_job(request: &str, thread: &str) -> Line {
    let retry = view::name(&format!("roomd retry {}", short_request(request)));
    let tell = view::name(&format!("roomd tell {thread}"));
    words![retry, " runs it again, and ", tell, " goes on in its thread"]
}
