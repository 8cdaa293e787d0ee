//! The outside systems: their clients and rules. Nothing here declares a tool.

pub mod cloudron;
pub mod cloudroom;
pub mod git;
pub mod github;
pub mod pi;
