//! The words in which any work is followed, and the way in for work that is not a Cloud thread.

use async_trait::async_trait;
pub use roomd_proto::job::State;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::core::Result;
use crate::core::clock::Millis;
use crate::core::view::{self, Line, View};
use crate::words;

/// Where one piece of work stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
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
    /// The work that keeps it from ending, now that its own turn has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting_on: Vec<OpenWork>,
    /// How many of its events could not be read.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub skipped_events: usize,
}

/// Work that a job's turn set going, and that has not ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenWork {
    pub kind: WorkKind,
    /// In the remote agent's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkKind {
    BackgroundCommand,
    BackgroundAgent,
    ChildThread,
    Goal,
    /// A turn that Cloudroom opens for any of the others, or for a steer that missed its turn.
    Continuation,
}

impl From<WorkKind> for OpenWork {
    fn from(kind: WorkKind) -> Self {
        Self { kind, description: None, thread_id: None }
    }
}

impl OpenWork {
    pub fn line(&self) -> Line {
        let mut line = Line::from(match self.kind {
            WorkKind::BackgroundCommand => "a background command",
            WorkKind::BackgroundAgent => "a background agent",
            WorkKind::ChildThread => "a child thread",
            WorkKind::Goal => "its goal",
            WorkKind::Continuation => "a further turn",
        });
        line.0.extend(self.thread_id.iter().flat_map(|id| [" ".into(), view::name(id)]));
        line.0.extend(self.description.iter().flat_map(|text| [": ".into(), view::text(text)]));
        line
    }
}

pub fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl JobStatus {
    /// Adds a row for each thing that is known, other than the state.
    pub fn describe(&self, view: View) -> View {
        let tokens = |Tokens { input, output, .. }| {
            words![view::number(input), " in, ", view::number(output), " out"]
        };
        let skipped = (self.skipped_events > 0)
            .then(|| words![view::count(self.skipped_events, "event"), " that could not be read"]);
        let view =
            self.waiting_on.iter().fold(view, |view, work| view.field("Waits on", work.line()));
        view.field_if("Why", self.error.as_deref().map(view::prose))
            .field_if("Now", self.activity.as_deref().map(view::text))
            .field_if("Took", self.duration_ms.map(view::duration))
            .field_if("Tokens", self.tokens.map(tokens))
            .field_if("Skipped", skipped)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub total: u64,
}

impl Tokens {
    pub fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            total: self.total.saturating_add(other.total),
        }
    }

    /// How much a running total has grown. It starts again from zero when its agent restarts.
    pub fn since(self, earlier: Self) -> Self {
        if self.total < earlier.total {
            return self;
        }
        Self {
            input: self.input.saturating_sub(earlier.input),
            output: self.output.saturating_sub(earlier.output),
            total: self.total - earlier.total,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: String,
    pub title: Option<String>,
    pub updated_at: Millis,
    pub status: JobStatus,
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
