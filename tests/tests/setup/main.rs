//! From nothing to working: `roomd setup`, `roomd service` and `roomd doctor`.

mod client_commands;
mod client_files;
mod contract;
mod doctor;
mod installed;
mod machine;
mod register;
mod service;
mod settings_files;
mod skills;
#[cfg(target_os = "linux")]
mod systemd;
mod units;
mod upgrade;
mod waiting;
