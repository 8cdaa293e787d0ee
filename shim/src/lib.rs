//! The stdio forwarder between a coding agent and the daemon.
