//! The ids that a shell offers.

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use serde_json::json;

use crate::cli::link::Daemon;
use crate::core::view::inert;
use crate::tools::jobs::ids::LAST;
use crate::tools::jobs::list::ListOutput;

/// A shell must not hang, even if Cloudroom does.
const TIMEOUT: Duration = Duration::from_secs(3);
const MOST_THREADS: usize = 50;
const TITLE_CHARS: usize = 60;

/// One on each line, with a tab and a description. It starts no daemon.
pub fn recent(daemon: Daemon) -> anyhow::Result<String> {
    let (sender, answer) = mpsc::channel();
    thread::spawn(move || sender.send(fetch(daemon)).is_ok());
    answer.recv_timeout(TIMEOUT).context("no list came in time")?
}

fn fetch(mut daemon: Daemon) -> anyhow::Result<String> {
    let mut lines = format!("{LAST}\tthe newest job\n");
    // Pressing Tab must not replace the daemon.
    daemon.client.hello.successor = None;
    if !daemon.is_running()? {
        return Ok(lines);
    }
    let mut list = |mine: bool| -> anyhow::Result<ListOutput> {
        let listed = daemon.call("thread_list", json!({ "limit": MOST_THREADS, "mine": mine }))?;
        Ok(serde_json::from_value(listed.data)?)
    };
    for row in list(false)?.threads {
        let title = inert::excerpt(row.title.as_deref().unwrap_or_default(), TITLE_CHARS);
        lines += &format!("{}\t{} {title}\n", row.id(), <&str>::from(row.state));
    }
    // Only the list of this directory's work names groups.
    let ListOutput { open_groups, threads, .. } = list(true)?;
    let groups = threads.into_iter().filter_map(|row| row.group).chain(open_groups);
    for group in BTreeSet::from_iter(groups) {
        lines += &format!("{group}\tgroup\n");
    }
    Ok(lines)
}
