//! The tools that wait for jobs, list them and show them.

mod changes;
pub mod ids;
mod last;
pub mod list;
mod list_group;
mod list_row;
pub mod log;
pub mod overview;
mod relations;
pub mod routes;
mod shorten;
pub mod show;
pub mod tool_use;
pub mod transcript;
pub mod transcript_entry;
pub mod under_way;
pub mod wait;
pub mod wait_result;
