//! Real MCP clients against the built programs, offline. `.ci/clients` runs them all.

mod agents;
mod batch;
mod inspector;
mod interface;
mod long_waits;
mod main_job;
mod settings_files;
mod wake_ups;
