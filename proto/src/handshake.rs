//! The opening of a connection, one JSON value per line:
//!
//! 1. The client sends [`UPGRADE_REQUEST`] and gets `101 Switching Protocols`.
//! 2. The daemon sends a [`Greeting`].
//! 3. The client creates the empty file that the challenge names, and sends a [`Hello`].
//! 4. The daemon sends a [`Welcome`].
//!
//! Different releases meet here, so unknown fields are ignored and new ones need defaults.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Version;
use crate::environment::Environment;

pub const UPGRADE_PATH: &str = "/v1/connect";
pub const UPGRADE_REQUEST: &str =
    "GET /v1/connect HTTP/1.1\r\nHost: localhost\r\nConnection: upgrade\r\nUpgrade: roomd\r\n\r\n";

/// A key in a tool result's `_meta`. Its value is a receipt, which the shim hands back once the
/// agent has the reply. Until then, the daemon takes an identical call without a request id for a
/// retry of this write.
pub const RECEIPT_KEY: &str = "roomd/receipt";

/// The notification that hands a receipt back: `{"receipt": "..."}`. Repeats are harmless.
pub const DELIVERED_METHOD: &str = "notifications/roomd/delivered";

/// A key in a result's `_meta`. Its value is the parameters of a `tools/call` that the shim makes by
/// itself, and repeats to each new daemon until one answers. The agent sees nothing of that call.
pub const FOLLOW_UP_KEY: &str = "roomd/follow_up";

/// Comes before a call that is sent again, so that a wait does not start over:
/// `{"id": 7, "age_ms": 30000}`.
pub const RESENT_METHOD: &str = "notifications/roomd/resent";

/// Gives the time since the shim connected: `{"ms": 30000}`. The calls that follow were made at
/// most [`CLOCK_STEP`] later, so their deadlines hold however long they lie in the socket.
pub const CLOCK_METHOD: &str = "notifications/roomd/clock";
pub const CLOCK_STEP: Duration = Duration::from_millis(100);

/// How often a waiting client gets a sign of life. The shim asks with a `ping`; a terminal command
/// is sent a space.
pub const HEARTBEAT: Duration = Duration::from_secs(1);

/// The most heartbeats in a row that a client lets the daemon miss.
pub const MAX_MISSED_HEARTBEATS: u32 = 9;

/// The version of the `roomd` command's protocol, which is in the `control` module. It does not
/// depend on the release number, and the shim ignores it.
///
/// Raise it whenever the command starts to rely on something that the daemon did not do before: a
/// new request, a tool's new input, or a new field in a result. Changes only add, so a daemon also
/// serves every earlier version.
///
/// 1. Release 0.1.0, whose greeting has no number.
/// 2. Adds `Subscribe`, and inputs and results of tools that the command relies on.
pub const CONTROL_VERSION: u32 = 2;

fn first_control_version() -> u32 {
    1
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub version: Version,
    /// The daemon's [`CONTROL_VERSION`].
    #[serde(default = "first_control_version")]
    pub control_version: u32,
    pub pid: u32,
    /// Names the file to create, through [`Paths::challenge_file`](crate::paths::Paths::challenge_file).
    pub challenge: Uuid,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Hello {
    pub version: Version,
    pub role: Role,
    /// The same on every connection of one client process. With a call's id it forms the tag that
    /// makes a resent call a replay, so a client never uses one id for two calls.
    pub session: Uuid,
    pub directory: PathBuf,
    pub environment: Environment,
    /// The `roomd` program beside this client. An older daemon hands over to it once no write is in
    /// flight. A client offers it only until its first welcome, so that two releases cannot keep
    /// replacing each other.
    #[serde(default)]
    pub successor: Option<PathBuf>,
    /// The process that started this client, by which a status line knows its own agent's tasks.
    #[serde(default)]
    pub host_pid: Option<u32>,
    /// Whether this client acts on [`FOLLOW_UP_KEY`].
    #[serde(default)]
    pub makes_follow_ups: bool,
    /// For the files that the daemon's child processes create on this client's behalf.
    #[serde(default)]
    pub umask: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Speaks MCP, and is bound by its allowlist.
    Agent,
    /// The person's `roomd` command.
    Terminal,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "welcome", rename_all = "snake_case")]
pub enum Welcome {
    Ready {
        /// After missing this many heartbeats in a row, the daemon counts as stuck. Release 0.1.0
        /// gives no number, and sends a terminal no heartbeats.
        #[serde(default)]
        max_missed_heartbeats: Option<u32>,
    },
    /// Asking again will not help: a bad setting, a failed challenge, too many connections.
    Refused { reason: String },
    /// The daemon is on its way out. Connect again, to its successor.
    Leaving,
}
