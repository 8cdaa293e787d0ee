//! `roomd statusline`: the threads and tasks that are under way, on one line, for a prompt or an
//! agent's status bar. It starts no daemon, and prints nothing when there is nothing to say.

use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::Options;
use super::link::Daemon;
use super::output::print;
use crate::backends::cloudroom::is_outage;
use crate::core::view::{View, inert};
use crate::core::{Code, Error};
use crate::jobs::Gaps;
use crate::jobs::{JobId, State};
use crate::tools::jobs::list::{ListOutput, Row};

/// A status bar must not hang, even if Cloudroom does.
const TIMEOUT: Duration = Duration::from_secs(5);
const NAMED: usize = 3;
const TITLE_CHARS: usize = 24;

/// What this command prints.
#[derive(Default, Serialize)]
struct Work {
    #[serde(flatten)]
    gaps: Gaps,
    work: Vec<Item>,
}

#[derive(Serialize)]
struct Item {
    id: String,
    state: State,
    title: Option<String>,
}

pub fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let daemon = options.daemon()?;
    let (sender, answer) = mpsc::channel();
    thread::spawn(move || sender.send(fetch(daemon)).is_ok());
    let too_slow = || Work::unknown(&Error::new(Code::Timeout, "No answer came in time."));
    let work = answer.recv_timeout(TIMEOUT).unwrap_or_else(|_| Ok(too_slow()))?;
    if options.json {
        options.output().show(&work, &View::new())?;
    } else if !work.work.is_empty() {
        print(format_args!("{}\n", work.line()))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn fetch(mut daemon: Daemon) -> anyhow::Result<Work> {
    // Showing a status line must not replace the daemon.
    daemon.client.hello.successor = None;
    match daemon.is_running() {
        Ok(true) => {}
        Ok(false) => return Ok(Work::default()),
        // The same as when this command's own time runs out.
        Err(error) if matches!(error.downcast_ref(), Some(roomd_shim::Error::Stuck(_))) => {
            return Ok(Work::unknown(&Error::new(Code::Timeout, error)));
        }
        Err(error) => return Err(error),
    }
    // The list has what needs the person first, then what runs, so one page is enough.
    let mut work: Work = match daemon.call("thread_list", json!({ "limit": 100 })) {
        Ok(listed) => {
            let ListOutput { gaps, threads, .. } = serde_json::from_value(listed.data)?;
            Work { gaps, work: threads.into_iter().map(Item::from).collect() }
        }
        Err(error) => match error.downcast_ref().filter(|error| is_outage(error)) {
            Some(outage) => Work::unknown(outage),
            None => return Err(error),
        },
    };
    work.work.retain(|item| item.state.is_under_way() || item.state == State::NeedsInput);
    Ok(work)
}

impl Work {
    fn unknown(why: &Error) -> Self {
        let mut work = Self::default();
        work.gaps.note_outage(why);
        work
    }

    fn line(&self) -> String {
        let mut parts: Vec<String> = self.work.iter().take(NAMED).map(Item::words).collect();
        if self.work.len() > NAMED {
            parts.push(format!("{} more", self.work.len() - NAMED));
        }
        if self.gaps.stale && self.work.iter().any(|item| !item.is_task()) {
            parts.push("Cloudroom is not answering".into());
        }
        if self.gaps.skipped_threads > 0 {
            parts.push(format!("{} unreadable", self.gaps.skipped_threads));
        }
        parts.join(" · ")
    }
}

impl From<Row> for Item {
    fn from(row: Row) -> Self {
        // Every row has one of the two ids.
        let id = row.thread_id.or(row.task_id).unwrap_or_default();
        Self { id, state: row.state, title: row.title }
    }
}

impl Item {
    fn is_task(&self) -> bool {
        matches!(self.id.parse(), Ok(JobId::Task(_)))
    }

    fn words(&self) -> String {
        let kind = if self.is_task() { "task" } else { "thread" };
        let title = inert::excerpt(self.title.as_deref().unwrap_or(&self.id), TITLE_CHARS);
        format!("{kind} {title}: {}", <&str>::from(self.state).replace('_', " "))
    }
}
