//! `roomd statusline`: pending consents, and the threads and tasks that are under way, on one line,
//! for a prompt or an agent's status bar. It starts no daemon, and prints nothing when there is
//! nothing to say.

use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use roomd_proto::control::{Pending, Request};
use serde::Serialize;

use super::Options;
use super::link::Daemon;
use super::output::print;
use crate::backends::cloudroom::is_outage;
use crate::core::view::{View, inert};
use crate::core::{Code, Error};
use crate::jobs::{Gaps, JobId, State};
use crate::tools::jobs::list::Row;

/// A status bar must not hang, even if Cloudroom does.
const TIMEOUT: Duration = Duration::from_secs(5);
const NAMED: usize = 3;
const TITLE_CHARS: usize = 24;

#[derive(clap::Args)]
pub struct Args {
    /// Print how many there are in each state, without titles
    #[arg(short, long)]
    counts: bool,
}

/// What this command prints.
#[derive(Default, Serialize)]
struct Work {
    #[serde(flatten)]
    gaps: Gaps,
    consents: Vec<Consent>,
    work: Vec<Item>,
}

#[derive(Serialize)]
struct Consent {
    request_id: String,
    tool: String,
}

#[derive(Serialize)]
struct Item {
    id: String,
    state: State,
    title: Option<String>,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let daemon = options.daemon()?;
        // Shared, so that a consent is shown even if the list does not come in time.
        let work = Arc::new(Mutex::new(Work::default()));
        let (filled, (sender, outcome)) = (work.clone(), mpsc::channel());
        thread::spawn(move || sender.send(fetch(daemon, &filled)).is_ok());
        match outcome.recv_timeout(TIMEOUT) {
            Ok(outcome) => outcome?,
            Err(_) => {
                work.lock().gaps.note_outage(&Error::new(Code::Timeout, "No answer came in time."));
            }
        }
        let work = work.lock();
        if options.json {
            options.output().show(&*work, &View::new())?;
        } else if !work.work.is_empty() || !work.consents.is_empty() {
            let mut parts = if self.counts { work.counts() } else { work.titles() };
            parts.extend(work.caveats());
            print(format_args!("{}\n", parts.join(" · ")))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn fetch(mut daemon: Daemon, work: &Mutex<Work>) -> anyhow::Result<()> {
    // Showing a status line must not replace the daemon.
    daemon.client.hello.successor = None;
    match daemon.is_running() {
        Ok(true) => {}
        Ok(false) => return Ok(()),
        // The same as when this command's own time runs out.
        Err(error) if matches!(error.downcast_ref(), Some(roomd_shim::Error::Stuck(_))) => {
            work.lock().gaps.note_outage(&Error::new(Code::Timeout, error));
            return Ok(());
        }
        Err(error) => return Err(error),
    }
    match daemon.request(&Request::Questions) {
        Ok(done) => {
            let pending: Vec<Pending> = serde_json::from_value(done.data)?;
            let consent = |it: Pending| Consent { request_id: it.request_id, tool: it.tool };
            work.lock().consents = pending.into_iter().map(consent).collect();
        }
        Err(error) => work.lock().gaps.note_journal_error(&error.downcast::<Error>()?),
    }
    match daemon.list_active() {
        Ok((mut rows, gaps)) => {
            rows.retain(|row| row.state != State::Paused);
            let mut work = work.lock();
            work.work = rows.into_iter().map(Item::from).collect();
            work.gaps.merge(gaps);
        }
        Err(error) => match error.downcast_ref().filter(|error| is_outage(error)) {
            Some(outage) => work.lock().gaps.note_outage(outage),
            None => return Err(error),
        },
    }
    Ok(())
}

impl Work {
    fn titles(&self) -> Vec<String> {
        let mut parts = match &self.consents[..] {
            [] => Vec::new(),
            [only] => vec![format!("{} needs consent: roomd approve", inert::line(&only.tool))],
            several => vec![format!("{} requests need consent: roomd approve", several.len())],
        };
        parts.extend(self.work.iter().take(NAMED).map(Item::words));
        if self.work.len() > NAMED {
            parts.push(format!("{} more", self.work.len() - NAMED));
        }
        parts
    }

    fn counts(&self) -> Vec<String> {
        let count = |state: State| self.work.iter().filter(|item| item.state == state).count();
        let counts = [
            (self.consents.len(), "to approve"),
            (count(State::NeedsInput), "waiting for you"),
            (count(State::Running), "running"),
            (count(State::Queued), "queued"),
        ];
        let shown = counts.into_iter().filter(|(count, _)| *count > 0);
        shown.map(|(count, words)| format!("{count} {words}")).collect()
    }

    fn caveats(&self) -> Vec<String> {
        let mut parts = Vec::new();
        if self.gaps.stale && self.work.iter().any(|item| !item.is_task()) {
            parts.push("Cloudroom is not answering".into());
        }
        if self.gaps.skipped_threads > 0 {
            parts.push(format!("{} unreadable", self.gaps.skipped_threads));
        }
        parts
    }
}

impl From<Row> for Item {
    fn from(row: Row) -> Self {
        Self { id: row.id().to_owned(), state: row.state, title: row.title }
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
