//! Simulators and the harness that drives the built programs.

pub mod agent;
pub mod cloud;
pub mod cloudron;
pub mod cloudroom;
pub mod git;
pub mod github;
pub mod hook;
pub mod json;
pub mod model;
pub mod pi;
pub mod playground;
pub mod process;
pub mod programs;
pub mod screen;
pub mod terminal;
pub mod tools;
mod wait;
pub mod world;

pub use agent::{Agent, Call, Era, Form, Reply};
pub use cloud::{Cloud, Transport, new_request_id};
pub use wait::{DEADLINE, eventually, eventually_some};
pub use world::{Run, World};
