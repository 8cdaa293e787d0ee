//! When this daemon last worked on each entry. The dates in the journal cannot tell that once the
//! wall clock has been set.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;

use super::Entry;
use crate::core::clock::{self, Moment};

/// Longer than any window that is measured here.
const REMEMBERED: Duration = Duration::from_hours(1);

pub struct Activity {
    started: Moment,
    /// By the entry's `seq`.
    last: Mutex<HashMap<i64, Moment>>,
}

impl Activity {
    pub(super) fn start() -> Self {
        Self { started: Moment::now(), last: Mutex::default() }
    }

    /// Whether this daemon has worked on it lately. If not, an unfinished entry is an earlier
    /// daemon's.
    pub fn includes(&self, seq: i64) -> bool {
        self.last.lock().contains_key(&seq)
    }

    /// The time since its last attempt.
    pub fn age(&self, entry: &Entry) -> Duration {
        match self.last.lock().get(&entry.seq) {
            Some(moment) => moment.age_of(entry.updated_at),
            // The clock may have been wrong when the daemon started, as after a boot.
            None => self.started.age_of(entry.updated_at).max(clock::since(entry.updated_at)),
        }
    }

    /// At least this long has passed since anything was done with it.
    pub(in crate::core) fn idle_for(&self, seq: i64) -> Duration {
        self.last.lock().get(&seq).unwrap_or(&self.started).elapsed()
    }

    pub(in crate::core) fn note(&self, seq: i64) {
        self.last.lock().insert(seq, Moment::now());
    }

    pub(super) fn forget_old(&self) {
        self.last.lock().retain(|_, moment| moment.elapsed() < REMEMBERED);
    }
}
