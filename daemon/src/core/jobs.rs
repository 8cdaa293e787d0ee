//! The words in which any work is followed, and the way in for work that is not a Cloud thread.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};
use tokio::sync::watch;

use super::Result;
use super::clock::Millis;
use super::view::{self, Span, Tone, View};
use crate::words;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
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

    pub fn span(self) -> Span {
        let tone = match self {
            Self::Completed => Tone::Good,
            Self::Failed => Tone::Bad,
            Self::NeedsInput | Self::Paused | Self::Unknown => Tone::Attention,
            Self::Queued | Self::Running => Tone::Busy,
            Self::Interrupted | Self::Cancelled => Tone::Quiet,
        };
        view::toned(tone, self.into())
    }
}

/// Where one piece of work stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub state: State,
    /// Why it failed, or what holds it up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Tokens>,
    /// A line on what it did last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<String>,
}

impl Standing {
    /// Adds a row for each thing that is known, other than the state.
    pub fn describe(&self, view: View) -> View {
        let tokens = |Tokens { input, output, .. }| {
            words![view::number(input), " in, ", view::number(output), " out"]
        };
        view.field_if("Why", self.error.as_deref().map(view::prose))
            .field_if("Now", self.activity.as_deref().map(view::text))
            .field_if("Took", self.duration_ms.map(view::duration))
            .field_if("Tokens", self.tokens.map(tokens))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub total: u64,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: String,
    pub title: Option<String>,
    pub updated_at: Millis,
    pub standing: Standing,
}

#[async_trait]
pub trait Jobs: Send + Sync {
    /// Whether the id has the shape of this kind of job's.
    fn owns(&self, id: &str) -> bool;

    async fn list(&self) -> Result<Vec<Job>>;

    /// The job now, and each change after. The sender may be dropped once the job has ended.
    async fn watch(&self, id: &str) -> Result<watch::Receiver<Job>>;

    /// Its final text, or as much as it had written.
    async fn answer(&self, id: &str) -> Result<Option<String>>;

    /// What it has done so far, for `roomd logs`.
    async fn transcript(&self, id: &str) -> Result<View>;
}
