//! Decides when the daemon exits: it must have been asked to, and some work must finish first.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tokio::sync::watch;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    /// As soon as the writes that were sent are answered.
    Now,
    /// Once no local task is running either. The `successor` program is then started, if there is
    /// one.
    WhenIdle { successor: Option<PathBuf> },
}

#[derive(Clone, Copy)]
pub enum Work {
    /// A write that was sent. Every exit waits for it.
    Write,
    /// Long work that would die with the daemon. An upgrade waits for it; a shutdown does not.
    Job,
}

#[derive(Default)]
struct State {
    exit: Option<Exit>,
    closing: bool,
    /// Indexed by [`Work`].
    busy: [usize; 2],
}

#[derive(Default)]
pub struct Lifetime(watch::Sender<State>);

/// Keeps the daemon up until it is dropped.
#[must_use]
pub struct Busy(&'static Lifetime, Work);

impl Lifetime {
    /// Never returns once the daemon is closing: the shim resends the call to the next one.
    pub async fn busy(&'static self, work: Work) -> Busy {
        if self.is_closing() {
            std::future::pending::<()>().await;
        }
        self.0.send_modify(|state| state.busy[work as usize] += 1);
        Busy(self, work)
    }

    pub fn ask(&self, exit: Exit) {
        self.0.send_modify(|state| {
            if state.exit != Some(Exit::Now) {
                state.exit = Some(exit);
            }
            state.close_if_due();
        });
    }

    pub fn is_closing(&self) -> bool {
        self.0.borrow().closing
    }

    /// Returns once no new work is let in.
    pub async fn closing(&self) -> Exit {
        self.until(|state| state.closing).await;
        self.0.borrow().exit.clone().unwrap_or(Exit::Now)
    }

    pub async fn drained(&self) {
        self.until(|state| state.busy[Work::Write as usize] == 0).await;
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        // The sender is `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(holds).await;
    }
}

impl State {
    fn close_if_due(&mut self) {
        self.closing |= match self.exit {
            Some(Exit::Now) => true,
            Some(Exit::WhenIdle { .. }) => self.busy[Work::Job as usize] == 0,
            None => false,
        };
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| {
            state.busy[self.1 as usize] -= 1;
            state.close_if_due();
        });
    }
}

/// The file that this daemon runs from. An install replaces it without changing the version.
pub struct Program {
    pub path: PathBuf,
    identity: Option<Identity>,
}

impl Program {
    pub fn current() -> Self {
        let path = std::env::current_exe().unwrap_or_default();
        Self { identity: identity(&path), path }
    }

    /// Blocks.
    pub fn was_replaced(&self) -> bool {
        identity(&self.path).is_some_and(|now| Some(now) != self.identity)
    }
}

/// Device and inode.
pub type Identity = (u64, u64);

pub fn identity(path: &Path) -> Option<Identity> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}
