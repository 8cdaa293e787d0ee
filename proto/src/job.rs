//! The state of a job: one spawn, tell or local task.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

// A doc comment here or on a variant would become part of the tools' input schemas.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    EnumString,
    IntoStaticStr,
    clap::ValueEnum,
)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    NeedsInput,
    Paused,
    Completed,
    Failed,
    Interrupted,
    Cancelled,
    #[default]
    Unknown,
}

impl State {
    /// Whether it goes on without anyone's help.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    /// Whether it can never change again.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Interrupted | Self::Cancelled)
    }

    /// Whether it has ended without completing.
    pub fn is_unsuccessful(self) -> bool {
        self.is_final() && self != Self::Completed
    }
}
