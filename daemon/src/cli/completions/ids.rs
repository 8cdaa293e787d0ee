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
    let listed = daemon.call("thread_list", json!({ "limit": MOST_THREADS }))?;
    let ListOutput { threads, groups, .. } = serde_json::from_value(listed.data)?;
    for row in threads {
        let title = inert::excerpt(row.title.as_deref().unwrap_or_default(), TITLE_CHARS);
        lines += &format!("{}\t{} {title}\n", row.id(), <&str>::from(row.state));
    }
    // A group whose jobs all wait has no thread yet.
    let mine = daemon.call("thread_list", json!({ "limit": 1, "mine": true }))?;
    let ListOutput { open_groups, .. } = serde_json::from_value(mine.data)?;
    for group in BTreeSet::from_iter(groups.into_iter().chain(open_groups)) {
        lines += &format!("{group}\tgroup\n");
    }
    Ok(lines)
}
