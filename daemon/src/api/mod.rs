//! The ways in. A door parses, calls a tool and renders; it has no rules of its own.

mod connect;
mod control;
pub mod http;
mod lines;
mod listener;
mod mcp;
