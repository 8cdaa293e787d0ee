//! roomd: the daemon and its command line.
//!
//! Each layer uses only those after it: [`cli`], [`server`], [`api`], [`tools`], [`backends`],
//! [`jobs`], [`core`].

pub mod api;
pub mod backends;
pub mod cli;
pub mod core;
pub mod jobs;
pub mod server;
pub mod tools;

pub use roomd_proto::words;
