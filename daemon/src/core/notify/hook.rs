//! Running `ROOMD_HOOK`. An event stays due in the journal until the hook has succeeded on it or
//! the event has expired, so one that a crash interrupts is delivered again.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use roomd_proto::event::Event;
use roomd_proto::paths::STATE_DIR_VARIABLE;
use rusqlite::Connection;
use serde_json::json;
use tokio::sync::Semaphore;

use super::outbox::{self, DueEvent};
use super::settings::SettingsFile;
use crate::core::child::Program;
use crate::core::clock::{self, Millis};
use crate::core::store::Durability;
use crate::core::{Core, Shared};

const MAX_PARALLEL: usize = 8;

/// The pause after each failure. A laptop that has just woken may need a while to find its network.
const RETRY_AFTER: [Duration; 6] = [
    Duration::from_secs(1),
    Duration::from_secs(10),
    Duration::from_mins(1),
    Duration::from_mins(5),
    Duration::from_mins(15),
    Duration::from_mins(40),
];

/// The pause after every later failure.
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

type SubjectLock = tokio::sync::Mutex<()>;

pub struct Hook {
    core: &'static Core,
    slots: Semaphore,
    /// They keep the events of one job or group in order.
    subject_locks: Mutex<HashMap<String, Weak<SubjectLock>>>,
    /// Set while the latest run is one that failed.
    last_failure: Mutex<Option<HookFailure>>,
}

#[derive(Clone)]
pub struct HookFailure {
    pub at: Millis,
    pub reason: String,
}

impl Shared for Hook {
    fn create(core: &'static Core) -> Self {
        let (subject_locks, last_failure) = Default::default();
        Self { core, slots: Semaphore::new(MAX_PARALLEL), subject_locks, last_failure }
    }
}

impl Hook {
    pub fn last_failure(&self) -> Option<HookFailure> {
        self.last_failure.lock().clone()
    }

    pub async fn deliver(&self, mut due: DueEvent) {
        while let Err(error) = self.attempt(&due).await {
            let reason = format!("{error:#}");
            let event_id = due.event.announcement().map(|it| it.event_id.as_str());
            let will_retry = !due.has_expired();
            tracing::warn!(event_id, reason, will_retry, "the hook failed");
            *self.last_failure.lock() = Some(HookFailure { at: clock::now(), reason });
            if !will_retry {
                break;
            }
            let pause = RETRY_AFTER.get(due.failures).unwrap_or(&LONGEST_PAUSE);
            self.record(outbox::count_failure, due.position).await;
            due.failures += 1;
            tokio::time::sleep(*pause).await;
        }
        self.record(outbox::remove, due.position).await;
    }

    async fn attempt(&self, due: &DueEvent) -> anyhow::Result<()> {
        let lock = self.lock_of(&due.subject);
        let _in_order = lock.lock().await;
        let _slot = self.slots.acquire().await?;
        // A late `needs_input` would mislead once the job has gone on.
        let position = due.position;
        let is_superseded = move |db: &Connection| outbox::is_superseded(db, position);
        if due.failures > 0 && self.core.journal.store.read(is_superseded).await? {
            return Ok(());
        }
        self.run(&due.event).await?;
        *self.last_failure.lock() = None;
        Ok(())
    }

    /// An error holds nothing that the hook printed, since that may quote a secret.
    async fn run(&self, event: &Event) -> anyhow::Result<()> {
        let settings = SettingsFile::read().await?;
        let Some(hook) = settings.hook()? else { return Ok(()) };
        let home = settings.home();
        // A hook may run `roomd`, to fetch an answer, say.
        let own_folder = self.core.program.path.parent().unwrap_or(Path::new("/")).display();
        let search_path = format!("{}:{own_folder}", settings.search_path());
        let program = Program::new(&hook.path, [("PATH", search_path.as_str())], &home)
            .env("HOME", &home)
            .env(STATE_DIR_VARIABLE, self.core.paths.state())
            .input(format!("{}\n", json!(event)))
            .discard_output();
        let status = program.run(hook.timeout).await?.status;
        anyhow::ensure!(status.success(), "ended with {status}");
        Ok(())
    }

    fn lock_of(&self, subject: &str) -> Arc<SubjectLock> {
        let mut locks = self.subject_locks.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(subject).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(subject.to_owned(), Arc::downgrade(&lock));
        lock
    }

    async fn record(&self, change: fn(&Connection, i64) -> rusqlite::Result<()>, position: i64) {
        let change = move |db: &Connection| change(db, position);
        // The store logs a fault. The next daemon then delivers the event again.
        let _ = self.core.journal.store.write(Durability::Written, change).await;
    }
}
