//! The ground truth: what was asked of the simulator, and what came of it.

use std::collections::HashMap;

use axum::body::Bytes;
use serde_json::Value;

use super::attachment::Attachment;
use super::thread::Execution;
use crate::cloudroom::Route;

#[derive(Default)]
pub struct Record {
    /// How many instructions have been accepted.
    pub accepted: u64,
    pub stops: Vec<Stop>,
    pub registrations: Vec<String>,
    pub uploads: Vec<Attachment>,
    pub requests: Vec<Request>,
    pub counts: HashMap<Route, usize>,
    /// Whether requests are only counted, so that a long run does not grow.
    pub counts_only: bool,
}

/// A text that the server accepted for a remote agent. A deduplicated replay adds none.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// Its index among all instructions, in order of acceptance.
    pub order: u64,
    /// How many instructions had been accepted when its last turn ended.
    pub ended_after: Option<u64>,
    pub thread_id: String,
    pub kind: Kind,
    /// The `requestId` as the caller sent it.
    pub key: Option<String>,
    /// The id that the server made of the key.
    pub message_id: String,
    pub text: String,
    pub attachments: Vec<Attachment>,
    /// The thread's settings when it was accepted.
    pub execution: Execution,
    /// What became of the whole job, with the work that its turn set going.
    pub fate: Fate,
    /// The turn it started, steered or was folded into.
    pub turn_id: Option<String>,
    /// The final text of the last turn of its job that has ended.
    pub answer: Option<String>,
    /// Whether a rewind has since deleted its events.
    pub rewound: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Spawn,
    Tell,
    Steer,
    /// The ordinary message that the server made of a refused steer.
    RequeuedSteer,
    Compact,
    /// Cloudroom's own message that carries a job on: a child's report, or a resume after a limit.
    Continuation,
    /// Put there by the test, as if by the app or another device.
    Foreign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Saved, and may still run.
    Waiting,
    Running,
    /// Its turn has ended, but work that it set going is open, or a turn about that work is due.
    Continuing,
    /// A provider's plan limit failed its turn, and Cloudroom can still resume it.
    Limited,
    Completed,
    Failed,
    Interrupted,
    /// Its turn was left open: the sandbox slept, the process was lost or the thread archived.
    Abandoned,
    /// It reached the agent as part of the turn before, and got no turn of its own.
    Folded,
    Cancelled,
    FailedBeforeTurn,
    /// A steer that did not apply. Its text goes on as a [`Kind::RequeuedSteer`].
    Refused,
}

impl Fate {
    /// Whether nothing more will happen to the job.
    pub fn has_ended(self) -> bool {
        !matches!(self, Fate::Waiting | Fate::Running | Fate::Continuing | Fate::Limited)
    }
}

impl Instruction {
    /// Whether the text reached the remote agent.
    pub fn ran(&self) -> bool {
        use Fate::*;
        !matches!(self.fate, Waiting | Cancelled | FailedBeforeTurn | Refused)
    }
}

/// A stop that the server handled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub thread_id: String,
    /// The turn that was running, if any.
    pub turn_id: Option<String>,
}

/// An HTTP request that arrived, whether or not it was then handled.
#[derive(Clone, Debug)]
pub struct Request {
    pub route: Route,
    /// The path and query.
    pub uri: String,
    pub body: Bytes,
    /// Whether it passed the guards. A request refused with a 401 did not.
    pub admitted: bool,
}

impl Request {
    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}
