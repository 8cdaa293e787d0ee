//! `roomd ls`.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use serde_json::json;

use super::Options;
use super::link::Daemon;
use crate::core::jobs::State;
use crate::core::view::Render;
use crate::toolsets::follow::list::{LONGEST_PAGE, Listed};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Show at most this many
    #[arg(short = 'n', long, default_value = "20", value_name = "COUNT")]
    limit: NonZeroUsize,
    /// Show every one
    #[arg(short, long, conflicts_with = "limit")]
    all: bool,
}

/// Which threads and tasks to show.
#[derive(clap::Args)]
pub struct Filter {
    /// Only those with all these words in their title, prompts or answers
    words: Vec<String>,
    /// Only those in this state
    #[arg(short, long)]
    state: Option<State>,
    /// Only the threads of this GitHub repository
    #[arg(short, long, alias = "github-repo", value_name = "OWNER/NAME")]
    repo: Option<String>,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let limit = if self.all { usize::MAX } else { self.limit.get() };
        let mut listed = self.filter.list(&mut options.daemon()?, limit)?;
        let data = json!(listed);
        let more =
            listed.next_cursor.take().map(|_| "There are more: add --all, or words to look for.");
        options.output().show(&data, &listed.view().line_if(more))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Filter {
    /// As many pages as it takes, joined into one.
    pub fn list(&self, daemon: &mut Daemon, limit: usize) -> anyhow::Result<Listed> {
        let (mut threads, mut cursor) = (Vec::new(), None);
        loop {
            let arguments = json!({
                "query": self.words.join(" "),
                "state": self.state,
                "github_repo": self.repo,
                "limit": LONGEST_PAGE.min(limit - threads.len()),
                "cursor": cursor,
            });
            let mut page: Listed =
                serde_json::from_value(daemon.call("thread_list", arguments)?.data)?;
            threads.append(&mut page.threads);
            if page.next_cursor.is_none() || threads.len() >= limit {
                page.threads = threads;
                return Ok(page);
            }
            cursor = page.next_cursor;
        }
    }
}
