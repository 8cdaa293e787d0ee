//! How long one caller's waits may last. That depends on when its client gives up on a call.

use std::time::Duration;

use super::settings::{BadSetting, Settings, Variable};

pub const MAX_WAIT: Variable = Variable::new(
    "ROOMD_MAX_WAIT_MS",
    "50000",
    "The longest `wait_ms`, from 1000 to 86400000. It must be less than the client's own timeout",
);
pub const MAX_BACKGROUND: Variable = Variable::new(
    "ROOMD_MAX_BACKGROUND_MS",
    "86400000",
    "How long a background wait or an MCP task lasts at most, from 1000 to 604800000",
);

/// A waiting tool reports progress this often. Some clients extend their timeout each time.
pub const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// How much shorter than the limit a wait is by default.
const MARGIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct WaitLimits {
    /// Of a wait that holds its call open.
    pub longest: Duration,
    pub background: Duration,
}

/// What becomes of a wait's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WaitMode {
    /// It answers the agent's call.
    #[default]
    Foreground,
    /// The wait only looks. If it would have to go on, it is made again in one of the modes below.
    FirstLook,
    /// It is the result of an MCP task.
    Task,
    /// The agent gets only the states in it, and fetches the rest with another call.
    WakeUp,
}

impl WaitMode {
    /// Whether the agent is sure to get the whole result.
    pub fn shows_result(self, timed_out: bool) -> bool {
        match self {
            Self::Foreground | Self::Task => true,
            Self::FirstLook => !timed_out,
            Self::WakeUp => false,
        }
    }
}

impl WaitLimits {
    pub fn read(settings: Settings) -> Result<Self, BadSetting> {
        Ok(Self {
            longest: Duration::from_millis(settings.number(MAX_WAIT, 1000..=86_400_000)?),
            background: Duration::from_millis(settings.number(MAX_BACKGROUND, 1000..=604_800_000)?),
        })
    }

    pub fn default_wait(self) -> Duration {
        self.longest.saturating_sub(MARGIN).max(self.longest / 2)
    }

    /// How long a wait lasts that was given this `wait_ms`.
    pub fn length(self, wait_ms: Option<u64>, mode: WaitMode) -> Duration {
        match mode {
            WaitMode::Foreground => wait_ms.map_or(self.default_wait(), Duration::from_millis),
            WaitMode::FirstLook => Duration::ZERO,
            WaitMode::Task | WaitMode::WakeUp => self.background,
        }
    }
}
