//! Starts each job of a group once, when it is due. No caller needs to be connected.
//!
//! One task serves all open groups. Whenever something has changed it asks `decide` what to do,
//! records the answer, and sets a `launch` going for each job that is due. All that matters is in
//! the journal, so the next daemon carries on from there.

mod decide;
mod follower;
mod launch;
mod open_group;
pub mod prompt;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use roomd_proto::event::Event;
use serde_json::Value;
use tokio::sync::Notify;

pub use self::launch::{Launcher, Outgoing};
use self::open_group::OpenGroup;
use super::GroupId;
use super::group::store;
use crate::core::events::Lagged;
use crate::core::{Core, Result};

/// How often time limits are checked. A longer sleep would not count the time that the machine
/// itself is asleep.
const TICK: Duration = Duration::from_mins(1);
const RETRY_AFTER_FAULT: Duration = Duration::from_secs(2);

/// Makes the launcher for a batch from the policy that was stored with it.
pub type Connect = fn(&'static Core, Value) -> Result<Arc<dyn Launcher>>;

/// How other tasks reach the scheduler.
#[derive(Default)]
struct Signals {
    /// Groups that have changed in the journal.
    changed: Mutex<Vec<GroupId>>,
    /// There is something to decide.
    wake: Notify,
    /// Some job has ended, so one that found no free slot may try again.
    job_ended: Notify,
}

/// Tells the scheduler that a group has changed in the journal.
pub fn wake(core: &'static Core, group: &GroupId) {
    let signals = core.shared::<Signals>();
    signals.changed.lock().push(group.clone());
    signals.wake.notify_one();
}

struct Scheduler {
    core: &'static Core,
    connect: Connect,
    /// Oldest first, which is the order in which they get free slots.
    groups: Vec<OpenGroup>,
    has_read_open_groups: bool,
}

/// Runs for as long as the daemon does.
pub async fn run(core: &'static Core, connect: Connect) {
    let mut events = pin!(core.events.subscribe());
    let signals = core.shared::<Signals>();
    let mut scheduler =
        Scheduler { core, connect, groups: Vec::new(), has_read_open_groups: false };
    loop {
        let pause = match scheduler.pass().await {
            Ok(()) if scheduler.groups.is_empty() => Duration::MAX,
            Ok(()) => TICK,
            Err(error) => {
                tracing::warn!(code = error.code(), "a group could not be scheduled");
                RETRY_AFTER_FAULT
            }
        };
        let mut timer = pin!(tokio::time::sleep(pause));
        loop {
            tokio::select! {
                Some(event) = events.next() => scheduler.hear(event),
                () = signals.wake.notified() => break,
                () = &mut timer => break,
            }
        }
        while let Some(Some(event)) = events.next().now_or_never() {
            scheduler.hear(event);
        }
    }
}

impl Scheduler {
    /// An ending is in the journal by the time that it is announced.
    fn hear(&self, event: Result<Event, Lagged>) {
        let ended = match event {
            Ok(Event::Job(job)) if job.state.is_final() => Some(job),
            Ok(_) => return,
            Err(Lagged { .. }) => None,
        };
        self.core.shared::<Signals>().job_ended.notify_waiters();
        for group in &self.groups {
            if ended.as_ref().is_none_or(|job| group.awaits_ending_of(job.subject())) {
                wake(self.core, &group.id);
            }
        }
    }

    /// A fault in one group does not hold up the others.
    async fn pass(&mut self) -> Result<()> {
        if !self.has_read_open_groups {
            let open = self.core.journal.store.read(store::open_ids).await?;
            open.into_iter().for_each(|id| self.mark_changed(id));
            self.has_read_open_groups = true;
        }
        let changed = std::mem::take(&mut *self.core.shared::<Signals>().changed.lock());
        changed.into_iter().for_each(|id| self.mark_changed(id));

        // All are read before any job starts, since they share the limit on running jobs.
        let mut outcome = Ok(());
        for group in &mut self.groups {
            outcome = outcome.and(group.refresh(self.connect).await);
        }
        for index in 0..self.groups.len() {
            let server = self.groups[index].server();
            let neighbours = self.groups.iter().filter(|group| group.server() == server);
            let running = neighbours.map(OpenGroup::running).sum();
            outcome = outcome.and(self.groups[index].advance(running).await);
        }
        self.groups.retain(|group| !group.is_closed());
        outcome
    }

    fn mark_changed(&mut self, id: GroupId) {
        match self.groups.iter_mut().find(|group| group.id == id) {
            Some(group) => group.mark_changed(),
            None => self.groups.push(OpenGroup::new(self.core, id)),
        }
    }
}
