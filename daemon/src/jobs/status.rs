//! A job's state, and what goes with it.

use serde::{Deserialize, Serialize};

use super::State;
use crate::core::view::{self, Line, View};
use crate::words;

/// A job's state, with what is known about it.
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

impl WorkKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::BackgroundCommand => "a background command",
            Self::BackgroundAgent => "a background agent",
            Self::ChildThread => "a child thread",
            Self::Goal => "its goal",
            Self::Continuation => "a further turn",
        }
    }
}

impl OpenWork {
    pub fn line(&self) -> Line {
        let mut line = Line::from(self.kind.name());
        line.0.extend(self.thread_id.iter().flat_map(|id| [" ".into(), view::name(id)]));
        line.0.extend(self.description.iter().flat_map(|text| [": ".into(), view::text(text)]));
        line
    }
}

pub fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl JobStatus {
    pub fn new(state: State) -> Self {
        Self { state, ..Self::default() }
    }

    pub fn because(state: State, reason: impl Into<String>) -> Self {
        Self { error: Some(reason.into()), ..Self::new(state) }
    }

    /// What results call `completion_verified`.
    pub fn is_completion_verified(&self) -> bool {
        self.state == State::Completed
    }

    /// Adds a row for each thing that is known, other than the state.
    pub fn describe(&self, mut view: View) -> View {
        for work in &self.waiting_on {
            view = view.field("Waits on", work.line());
        }
        let tokens = |Tokens { input, output, .. }| {
            words![view::number(input), " in, ", view::number(output), " out"]
        };
        view = view
            .field_if("Why", self.error.as_deref().map(view::prose))
            .field_if("Now", self.activity.as_deref().map(view::text))
            .field_if("Took", self.duration_ms.map(view::duration))
            .field_if("Tokens", self.tokens.map(tokens));
        if self.skipped_events > 0 {
            let skipped = view::count(self.skipped_events, "event");
            view = view.field("Skipped", words![skipped, " that could not be read"]);
        }
        view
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
