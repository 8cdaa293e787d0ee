//! How long a thread has stayed as it is.
//!
//! Event times come from the sandbox's clock, and events can arrive long after they happened. So
//! time is measured on this machine's monotonic clock. Event times count only for the time before
//! the daemon first read the thread.

use std::time::Duration;

use tokio::time::Instant;

use crate::backends::cloudroom::completion::Elapsed;
use crate::core::clock::{self, Millis};

#[derive(Default)]
pub struct Timers {
    /// `None` until the first read has ended.
    unchanged_since: Option<Instant>,
    /// How long it had been unchanged before `unchanged_since`.
    unchanged_before: Duration,
    in_trouble_since: Option<Instant>,
    /// When the last read began that found nothing new. `None` if it has changed since.
    confirmed_at: Option<Instant>,
    /// It was read from the cache, and has not changed since.
    is_restored: bool,
}

impl Timers {
    pub fn restored(last_change: Millis) -> Self {
        Self { unchanged_before: age(last_change), is_restored: true, ..Self::default() }
    }

    pub fn note_change(&mut self) {
        if self.unchanged_since.is_some() {
            self.unchanged_since = Some(Instant::now());
        }
        (self.unchanged_before, self.confirmed_at, self.is_restored) =
            (Duration::ZERO, None, false);
    }

    pub fn note_trouble(&mut self, is_in_trouble: bool) {
        if is_in_trouble {
            self.in_trouble_since.get_or_insert_with(Instant::now);
        } else {
            self.in_trouble_since = None;
        }
    }

    /// A read has found nothing new. `last_change` is by the events' own times.
    pub fn confirm(&mut self, began: Instant, last_change: Millis) {
        if self.unchanged_since.is_none() {
            (self.unchanged_since, self.unchanged_before) =
                (Some(Instant::now()), age(last_change));
        }
        self.confirmed_at = Some(began);
    }

    /// An ending that `will_be_recorded` cannot be taken back, so only watched time may lead to it.
    pub fn elapsed(&self, will_be_recorded: bool) -> Elapsed {
        let since = |start: Option<Instant>| match (start, self.confirmed_at) {
            (Some(start), Some(confirmed_at)) => confirmed_at.saturating_duration_since(start),
            _ => Duration::ZERO,
        };
        let watched = since(self.unchanged_since);
        let idle = self.unchanged_before + watched;
        Elapsed {
            is_confirmed: self.confirmed_at.is_some() || self.is_restored,
            idle,
            watched,
            quiet: if will_be_recorded { watched } else { idle },
            in_trouble: since(self.in_trouble_since),
        }
    }
}

/// Zero for a time in the future.
fn age(then: Millis) -> Duration {
    Duration::from_millis(clock::now().saturating_sub(then).try_into().unwrap_or(0))
}
