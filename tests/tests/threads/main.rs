//! The four thread tools, from an agent through the shim and daemon to a simulated Cloudroom.

mod allowlist;
mod asks;
mod catalog;
mod challenge;
mod cli_transport;
mod concurrency;
mod configuration;
mod failures;
mod fork;
mod get;
mod http_transport;
mod input;
mod listing;
mod models;
mod registration;
mod replay;
mod settings_change;
mod spawn;
mod stop;
mod support;
mod tell;
