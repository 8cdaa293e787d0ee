//! `roomd show`.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::ids::{Kind, WholeId};
use super::{Options, retry};
use crate::core::view::{self, Line, View};
use crate::jobs::State;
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
        card.view = card.view.field_if("Next", hint_after_failure(kind, &id, &card.data));
        options.output().done(&card)
    }
}

fn hint_after_failure(kind: Kind, id: &str, card: &Value) -> Option<Line> {
    let has_failed = |job: &Value| job["state"] == json!(State::Failed);
    match kind {
        Kind::Group if card["threads"].as_array()?.iter().any(has_failed) => {
            Some(retry::hint_for_group(id))
        }
        Kind::Thread if has_failed(card) => {
            Some(retry::hint_for_job(card["request_id"].as_str()?, id))
        }
        Kind::Request if has_failed(&card["proof"]) => {
            Some(retry::hint_for_job(id, card["target"].as_str()?))
        }
        _ => None,
    }
}
