//! Detaches the daemon from the agent that started it. Agents kill their shim's process group, its
//! session or its descendants, so the daemon needs both a new session and a second fork.

use std::fs::File;
use std::io;
use std::process::Command;

use super::allocators;

/// Starts the daemon proper. This process then exits, leaving it to init.
pub fn fork() -> io::Result<()> {
    // It fails only for a group leader, which the shim's child is not.
    let _ = rustix::process::setsid();
    // If the daemon inherited a pipe, the agent would wait for ever for it to close.
    close_fds::set_fds_cloexec(3, &[]);
    let mut daemon = Command::new(std::env::current_exe()?);
    daemon.args(["serve", "--detached"]).envs(allocators::VARIABLES).spawn().map(drop)
}

/// The starter reads stderr to its end, and takes silence for success.
pub fn report_ready() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(File::options().write(true).open("/dev/null")?)?)
}
