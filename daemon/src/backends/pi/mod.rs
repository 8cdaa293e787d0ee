//! Local tasks, each run by a Pi process.

pub mod board;
pub mod error;
pub mod events;
pub mod files;
pub mod grant;
pub mod jobs;
pub mod models;
pub mod plan;
pub mod process;
pub mod records;
pub mod run;
pub mod settings;
pub mod state_file;
pub mod task;
