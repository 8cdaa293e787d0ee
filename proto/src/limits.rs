//! Bounds that both ends of the socket enforce, and that both clients follow.

use std::time::Duration;

/// The longest line that a client may send. A 48,000-byte prompt fits even if fully escaped.
pub const LINE_BYTES: usize = 4 << 20;

/// How deeply a client's JSON may nest.
pub const NESTING: usize = 64;

/// Requests that one connection may have unanswered.
pub const CALLS_IN_FLIGHT: usize = 128;

/// Agents and terminals that one daemon serves at once.
pub const CONNECTIONS: usize = 1024;

/// A daemon that exits this soon after it got a request may have crashed because of that request.
pub const CRASH_WINDOW: Duration = Duration::from_secs(3);

/// After this many such crashes in a row, a client stops sending the request again.
pub const MAX_CRASHES: u32 = 5;
