//! Simulators and the harness that drives the built programs.

pub mod cloudron;
pub mod model;
pub mod tools;
