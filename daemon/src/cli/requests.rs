//! `roomd requests`.

use std::process::ExitCode;

use serde_json::json;

use super::Options;
use super::ids::Kind;
use crate::core::journal::Stage;
use crate::core::view;
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    /// Show this one request in full
    #[arg(conflicts_with_all = ["stage", "thread", "limit", "cursor"])]
    id: Option<String>,
    /// Only those at this stage
    #[arg(short, long)]
    stage: Option<Stage>,
    /// Only those for this thread
    #[arg(short, long)]
    thread: Option<String>,
    /// Show at most this many
    #[arg(short = 'n', long, default_value_t = 20, value_name = "COUNT")]
    limit: usize,
    /// Go on where an earlier page ended
    #[arg(long)]
    cursor: Option<i64>,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let Self { id, stage, thread, limit, cursor } = self;
        let mut daemon = options.daemon()?;
        if let Some(typed) = id {
            let id = daemon.complete(&typed, &[Kind::Request])?.id;
            return options
                .output()
                .done(&daemon.call("request_show", json!({ "request_id": id }))?);
        }
        let thread = thread.map(|typed| daemon.complete(&typed, &[Kind::Thread])).transpose()?;
        let target = thread.map(|thread| thread.id);
        let filter = json!({ "stage": stage, "target": target, "limit": limit, "cursor": cursor });
        let listed = daemon.call("request_list", filter)?;
        let more = listed.data["next_cursor"].as_i64();
        let more = more.map(|cursor| words!["There are more: add --cursor ", view::number(cursor)]);
        options.output().show(&listed.data, &listed.view.line_if(more))?;
        Ok(ExitCode::SUCCESS)
    }
}
