//! `roomd show`.

use std::process::ExitCode;

use serde_json::json;

use super::Options;
use super::ids::{Kind, WholeId};
use crate::core::view::{self, View};
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    /// A thread, task, request or group
    id: String,

    /// Also say which events, flags and timers decided a Cloud job's state
    #[arg(short, long)]
    verbose: bool,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        let WholeId { kind, id } =
            daemon.complete(&self.id, &[Kind::Thread, Kind::Task, Kind::Request, Kind::Group])?;
        let mut card = match kind {
            Kind::Request => daemon.call("request_show", json!({ "request_id": id }))?,
            Kind::Group => daemon.call("thread_list", json!({ "group": id }))?,
            Kind::Thread | Kind::Task => daemon.call("thread_card", json!({ "id": id }))?,
        };
        if self.verbose && kind != Kind::Group {
            match daemon.call("job_explain", json!({ "id": id })) {
                Ok(explained) => {
                    card.data["explanation"] = explained.data;
                    card.view = card.view.then(explained.view);
                }
                // The card is still worth having, for example while Cloudroom is down.
                Err(error) => {
                    let note =
                        words!["There is no explanation. ", view::prose(&format!("{error:#}"))];
                    options.output().aside(&View::new().line(note))?;
                }
            }
        }
        options.output().done(&card)
    }
}
