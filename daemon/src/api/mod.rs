//! The three interfaces on the daemon's socket. MCP (for agents) and the control protocol (for the
//! `roomd` command) parse a request, call a tool and render its result. HTTP only reads, and calls
//! no tool.

mod connect;
mod control;
pub mod http;
mod lines;
mod listener;
mod mcp;
