//! roomd: the daemon and its command line.
//!
//! Dependencies point one way: [`cli`] and [`server`] → [`doors`] → [`toolsets`] → [`core`].

pub mod cli;
pub mod core;
pub mod doors;
pub mod server;
pub mod toolsets;
