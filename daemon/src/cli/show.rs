//! `roomd show`.

use std::process::ExitCode;

use serde_json::json;

use super::Options;
use super::ids::{Kind, WholeId};
use crate::core::view::{self, View};
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    /// A thread, task or request
    id: String,

    /// Also say which events, flags and timers decided a Cloud job's state
    #[arg(short, long)]
    verbose: bool,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        let WholeId { kind, id } =
            daemon.complete(&self.id, &[Kind::Thread, Kind::Task, Kind::Request])?;
        let mut card = match kind {
            Kind::Request => daemon.call("request_show", json!({ "request_id": id }))?,
            _ => daemon.call("thread_card", json!({ "id": id }))?,
        };
        if self.verbose {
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
