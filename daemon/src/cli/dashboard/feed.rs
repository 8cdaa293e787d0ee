//! Keeps the list current. Each call to the daemon returns when the list has changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Sender;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::Message;
use crate::cli::link::Daemon;
use crate::tools::jobs::overview::{Overview, Version};

/// How soon a daemon that failed to answer is asked again.
const TRY_AGAIN: Duration = Duration::from_secs(1);

pub struct Feed {
    daemon: Daemon,
    recheck: Duration,
    messages: Sender<Message>,
    /// Counts the filters. A thread for an earlier one ends when its call returns.
    current: Arc<AtomicU64>,
}

impl Feed {
    pub fn new(daemon: Daemon, recheck: Duration, messages: Sender<Message>) -> Self {
        Self { daemon, recheck, messages, current: Arc::default() }
    }

    pub fn is_current(&self, feed: u64) -> bool {
        self.current.load(Ordering::Relaxed) == feed
    }

    pub fn start(&self, filter: Value) {
        let feed = self.current.fetch_add(1, Ordering::Relaxed) + 1;
        let (current, messages) = (self.current.clone(), self.messages.clone());
        let (mut daemon, recheck_ms) = (self.daemon.another(), self.recheck.as_millis() as u64);
        thread::spawn(move || {
            let mut after: Option<Version> = None;
            while current.load(Ordering::Relaxed) == feed {
                let arguments =
                    json!({ "filter": filter, "after": after, "recheck_ms": recheck_ms });
                let read = read(&mut daemon, arguments);
                after = read.as_ref().ok().map(|overview| overview.version.clone());
                if messages.send(Message::Overview { feed, read }).is_err() {
                    return;
                }
                if after.is_none() {
                    thread::sleep(TRY_AGAIN);
                }
            }
        });
    }
}

fn read(daemon: &mut Daemon, arguments: Value) -> anyhow::Result<Overview> {
    Ok(serde_json::from_value(daemon.call("job_overview", arguments)?.data)?)
}
