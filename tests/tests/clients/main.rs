//! Real MCP clients against the built programs, offline. `.ci/clients` runs them all.

mod agents;
mod batch;
mod inspector;
mod main_job;
mod settings_files;
