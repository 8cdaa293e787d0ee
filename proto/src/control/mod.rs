//! The protocol between the `roomd` command and the daemon.
//!
//! After the [handshake](crate::handshake), each line is one JSON value. The command sends one
//! [`Request`] at a time. The daemon answers with any number of [`Response::Progress`] lines, and
//! then [`Response::Done`] or [`Response::Failed`]. While it works, it sends a space every
//! [`HEARTBEAT`](crate::handshake::HEARTBEAT). The command cancels a request by hanging up.
//!
//! The daemon's greeting gives the [version](CONTROL_VERSION) of this protocol that it speaks.

mod check;
mod consent;
mod status;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::check::{Check, Health};
pub use self::consent::{Checkbox, Pending, Question, Verdict};
pub use self::status::Status;
use crate::event::Event;
use crate::handshake::CONTROL_VERSION;
use crate::view::View;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Runs a tool. The data is the tool's result.
    Call {
        /// Stays the same when the request is sent again, so that a write happens only once.
        tag: u64,
        tool: String,
        arguments: Map<String, Value>,
        /// Replaces the limit on how long an agent's call may last, and lifts the one on its size.
        #[serde(rename = "patience")]
        timeout: Option<Duration>,
        /// How long after connecting the command sent it. The call's time counts from then.
        #[serde(default)]
        sent_after: Option<Duration>,
    },
    /// Lists the tools that the command can call, less those that only serve other commands.
    Tools,
    /// The data is a [`Status`].
    Status,
    /// The data is a list of [`Check`]s.
    Checks,
    /// Compares Cloudroom's answers with what roomd expects. The data is a list of [`Check`]s that
    /// hold nothing private.
    Contract,
    /// The data is a list of [`Pending`] questions.
    Questions,
    /// Answers a question. The data is `false` if the question is no longer open.
    Decide { digest: String, verdict: Verdict },
    /// Stops the daemon. The connection closes when it has exited.
    Shutdown,
    /// Like `Shutdown`, but not before the local tasks have ended.
    Retire,
    /// Is answered by [`Response::Subscribed`], and then by events until the command hangs up.
    Subscribe,
    /// Is answered by [`Response::EventsAfter`], and then by each stored event that follows `after`,
    /// until the command hangs up. Without `after`, only new events are sent.
    Events { after: Option<i64> },
}

impl Request {
    /// The oldest version of the protocol in which a daemon answers this request as expected.
    pub fn required_version(&self) -> u32 {
        match self {
            // Tools change between releases.
            Self::Call { .. } | Self::Subscribe | Self::Events { .. } => CONTROL_VERSION,
            // These do not, so a person can always inspect an old daemon, answer it and stop it.
            Self::Tools
            | Self::Status
            | Self::Checks
            | Self::Contract
            | Self::Questions
            | Self::Decide { .. }
            | Self::Shutdown
            | Self::Retire => 1,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Progress(View),
    Done(Done),
    Failed(Failure),
    /// Every event from now on will be sent, or counted in `Lagged`.
    Subscribed,
    Event(Event),
    /// The subscriber read too slowly, and this many events were dropped at this point.
    Lagged {
        missed: u64,
    },
    /// Every stored event after this position will be sent.
    EventsAfter {
        position: i64,
    },
    /// A job, group or consent event. `at` is in milliseconds since 1970.
    StoredEvent {
        position: i64,
        at: i64,
        event: Event,
    },
}

/// A result, as data for `--json` and as a view for a person.
#[derive(Debug, Serialize, Deserialize)]
pub struct Done {
    pub data: Value,
    pub view: View,
}

impl Done {
    /// A result with an empty view.
    pub fn data(data: impl Serialize) -> Self {
        Self { data: json!(data), view: View::new() }
    }
}

/// An error, in the form that every API sends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub code: String,
    pub message: String,
    /// Whether the request may have had an effect.
    pub outcome_unknown: bool,
    /// Details that depend on the code, such as `guidance` and `request_id`.
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}
