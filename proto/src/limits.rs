//! Bounds that both ends of the socket enforce.

/// The longest line that a client may send. A 48,000-byte prompt fits even if fully escaped.
pub const LINE_BYTES: usize = 4 << 20;

/// How deeply a client's JSON may nest.
pub const NESTING: usize = 64;

/// Requests that one connection may have unanswered.
pub const CALLS_IN_FLIGHT: usize = 128;

/// Agents and terminals that one daemon serves at once.
pub const CONNECTIONS: usize = 1024;
