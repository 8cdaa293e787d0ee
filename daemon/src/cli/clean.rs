//! `roomd clean`.

use std::process::ExitCode;

use anyhow::ensure;
use serde_json::json;

use super::Options;
use super::confirm::Confirm;
use super::ids::Kind;
use super::link::Daemon;
use super::work::TIMEOUT;
use crate::core::view::Render;
use crate::jobs::ThreadId;
use crate::tools::checkout::clean::{Action, Checkout, Checkouts, LIST, REMOVE, RemoveInput};

#[derive(clap::Args)]
pub struct Args {
    /// Only those of these threads or groups
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Show the list, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Also remove those with changes, ignored files or commits that exist nowhere else
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    confirm: Confirm,
}

impl Args {
    pub(super) fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let (mut daemon, output) = (options.daemon()?, options.output());
        let request = daemon.call_request(LIST, json!({ "force": self.force }), Some(TIMEOUT));
        let mut list: Checkouts = serde_json::from_value(daemon.request(&request)?.data)?;
        if !self.ids.is_empty() {
            let mut threads = Vec::new();
            for typed in &self.ids {
                threads.extend(checked_out_threads(&mut daemon, typed, &list.checkouts)?);
            }
            list.checkouts.retain(|checkout| threads.contains(&checkout.thread_id));
        }

        let is_to_go = |checkout: &Checkout| checkout.action == Action::Remove;
        let chosen = list.checkouts.iter().filter(|checkout| is_to_go(checkout));
        let keys: Vec<String> = chosen.map(|checkout| checkout.key.clone()).collect();
        if !self.dry_run && !keys.is_empty() {
            let question = format!("Remove {} of {}", keys.len(), list.checkouts.len());
            self.confirm.require(&output, &list.view(), &question)?;
            let request = daemon.call_request(REMOVE, RemoveInput { keys }, Some(TIMEOUT));
            let done: Checkouts = serde_json::from_value(daemon.request(&request)?.data)?;
            list.checkouts.retain(|checkout| !is_to_go(checkout));
            list.checkouts.extend(done.checkouts);
        }
        output.show(&list, &list.view())?;

        let has = |action| list.checkouts.iter().any(|checkout| checkout.action == action);
        let was_refused = !self.ids.is_empty() && !self.dry_run && has(Action::Keep);
        Ok(if was_refused || has(Action::Failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// The threads that `typed` stands for, as far as they have a checkout.
fn checked_out_threads(
    daemon: &mut Daemon,
    typed: &str,
    checkouts: &[Checkout],
) -> anyhow::Result<Vec<String>> {
    let prefix = ThreadId::PREFIX;
    let start = format!("{prefix}{}", typed.strip_prefix(prefix).unwrap_or(typed));
    let known = || checkouts.iter().map(|checkout| checkout.thread_id.clone());
    if known().any(|thread| thread == start) {
        return Ok(vec![start]);
    }
    let threads: Vec<String> = match daemon.complete(typed, &[Kind::Thread, Kind::Group]) {
        Ok(whole) => {
            let meant = daemon.threads_of(whole)?;
            known().filter(|thread| meant.contains(thread)).collect()
        }
        // Cloudroom may have forgotten the thread, or have others with the same start.
        Err(_) => {
            let found = Vec::from_iter(known().filter(|thread| thread.starts_with(&start)));
            ensure!(found.len() <= 1, "{typed} is the start of {} threads' ids.", found.len());
            found
        }
    };
    ensure!(!threads.is_empty(), "this clone has no checkout of {typed}.");
    Ok(threads)
}
