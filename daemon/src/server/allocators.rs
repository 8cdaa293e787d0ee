//! Having the allocators give large blocks back to the system. By default they keep them, and after
//! one answer of several megabytes that is about 50 MiB. Both read their settings from the
//! environment as the process starts.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

pub const VARIABLES: [(&str, &str); 2] = [
    // In milliseconds.
    ("MIMALLOC_PURGE_DELAY", "10"),
    // For glibc, from which SQLite allocates.
    ("MALLOC_MMAP_THRESHOLD_", "1048576"),
];

/// Starts this program again in the same process, if it was started without them.
pub fn restart_if_unset() -> io::Result<()> {
    let missing = VARIABLES.into_iter().filter(|(name, _)| env::var_os(name).is_none());
    let missing = Vec::from_iter(missing);
    if missing.is_empty() {
        return Ok(());
    }
    Err(Command::new(env::current_exe()?).args(env::args_os().skip(1)).envs(missing).exec())
}
