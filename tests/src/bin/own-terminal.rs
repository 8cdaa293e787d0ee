//! Runs a program in a session of its own, with its standard input as the controlling terminal.
//! Otherwise a full-screen program would take its size from the terminal that runs the tests.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

fn main() -> io::Result<()> {
    rustix::process::setsid()?;
    rustix::process::ioctl_tiocsctty(io::stdin())?;
    let mut words = env::args_os().skip(1);
    let program = words.next().ok_or(io::ErrorKind::InvalidInput)?;
    Err(Command::new(program).args(words).exec())
}
