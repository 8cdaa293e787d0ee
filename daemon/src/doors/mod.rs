//! The ways in. A door parses, calls a tool and renders; it has no rules of its own.

mod connect;
pub mod http;
mod inspect;
mod listener;
mod mcp;
pub mod terminal;
