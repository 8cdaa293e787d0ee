//! The tools that wait for jobs, list them and show them.

mod changes;
pub mod ids;
pub mod list;
pub mod routes;
pub mod show;
pub mod transcript;
pub mod transcript_entry;
pub mod wait;
pub mod wait_result;
