//! Keeps an entry's longest wait and its client's timeout in step.

use std::time::Duration;

use serde_json::{Value, json};

use super::entry::Launch;
use crate::core::settings::Settings;
use crate::core::wait_limits::{MAX_WAIT, WaitLimits};

/// What setup gives a client that allows long calls.
pub const LONG_WAIT: Duration = Duration::from_hours(1);

/// A wait that has run out of time still takes a last look at its jobs.
const MARGIN: Duration = Duration::from_mins(1);

/// Other calls take up to two minutes, and a form keeps one open while the person thinks.
const LEAST_TIMEOUT: Duration = Duration::from_mins(15);

/// The shortest timeout that any client is known to have.
const ASSUMED_TIMEOUT: Duration = Duration::from_mins(1);

/// When a client gives up on a call.
pub enum Timeout {
    Unknown,
    Never,
    /// The entry's `key` sets it, as a number of `unit`s.
    Setting {
        key: &'static str,
        unit: Duration,
        default: Duration,
    },
}

impl Timeout {
    pub const fn in_seconds(key: &'static str, default: Duration) -> Self {
        Self::Setting { key, unit: Duration::from_secs(1), default }
    }

    pub const fn in_millis(key: &'static str, default: Duration) -> Self {
        Self::Setting { key, unit: Duration::from_millis(1), default }
    }

    pub fn allows_long_waits(&self) -> bool {
        !matches!(self, Self::Unknown)
    }

    /// The timeout in force with this entry.
    pub fn of(&self, entry: &Value) -> Duration {
        match self {
            Self::Unknown => ASSUMED_TIMEOUT,
            Self::Never => Duration::MAX,
            Self::Setting { default, .. } => self.set_in(entry).unwrap_or(*default),
        }
    }

    /// Sets the entry's timeout, unless it is long enough for this wait already.
    pub fn cover(&self, entry: &mut Value, longest_wait: Duration) {
        let Self::Setting { key, unit, .. } = self else { return };
        let needed = LEAST_TIMEOUT.max(longest_wait + MARGIN);
        if self.set_in(entry).is_none_or(|timeout| timeout < needed) {
            entry[key] = json!(needed.as_millis().div_ceil(unit.as_millis()) as u64);
        }
    }

    fn set_in(&self, entry: &Value) -> Option<Duration> {
        let Self::Setting { key, unit, .. } = self else { return None };
        Duration::try_from_secs_f64(entry[key].as_f64()? * unit.as_secs_f64()).ok()
    }
}

impl Launch {
    /// `None` if the settings cannot be read, or the client computes the value.
    pub fn longest_wait(&self) -> Option<Duration> {
        let environment = self.environment().ok()?;
        Some(WaitLimits::read(Settings(&environment)).ok()?.longest)
    }

    /// Whether the entry or one of its settings files sets the limit.
    pub fn sets_longest_wait(&self) -> bool {
        self.variables.contains_key(MAX_WAIT.name)
            || self.environment().is_ok_and(|all| all.file_of(MAX_WAIT.name).is_some())
    }
}
