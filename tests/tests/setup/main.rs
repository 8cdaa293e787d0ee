//! From nothing to working: `roomd setup`, `roomd service` and `roomd doctor`.

mod client_commands;
mod client_files;
mod contract;
mod default_provider;
mod doctor;
mod entry_names;
mod installed;
mod linked_programs;
mod machine;
mod migration;
mod register;
mod sandbox;
mod service;
mod settings_files;
mod skills;
#[cfg(target_os = "linux")]
mod systemd;
mod units;
mod upgrade;
mod variables;
mod waiting;
