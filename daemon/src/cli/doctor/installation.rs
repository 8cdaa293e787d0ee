//! The two programs, the state folder and the daemon.

use std::path::Path;

use anyhow::ensure;
use roomd_proto::control::Request;
use roomd_proto::paths::Paths;

use crate::cli::link::Daemon;
use crate::cli::output::tilde;
use crate::cli::{program, setup};
use crate::core::toolset::Check;

/// Below this, a journal write may soon fail, and then nothing is sent.
const LOW_DISK_MIB: u64 = 100;

/// The settings or the state folder failed before anything else could be looked at.
pub fn unusable(error: &anyhow::Error) -> Check {
    match error.downcast_ref() {
        Some(roomd_shim::Error::Environment(_)) => {
            Check::failed("settings", error, "Correct that file. It holds one NAME=value per line.")
        }
        _ => Check::failed("state folder", error, "Put that right, or set ROOMD_STATE_DIR."),
    }
}

pub fn programs() -> Check {
    let version = roomd_proto::version().to_string();
    let shim = setup::shim().and_then(|shim| {
        let printed = program::run(Path::new(&shim), &["--version"])?;
        ensure!(
            printed.trim().ends_with(&version),
            "roomd is {version}, but {shim} is {}",
            printed.trim()
        );
        Ok(shim)
    });
    match shim {
        Ok(shim) => {
            let folder = tilde(Path::new(&shim).parent().unwrap_or(Path::new("/")));
            Check::ok("programs", format!("roomd and room-mcp {version}, in {folder}"))
        }
        Err(error) => Check::failed("programs", error, "Install roomd again, which gives both."),
    }
}

/// Having `paths` at all means that the folders are this user's, and private.
pub fn folders(paths: &Paths) -> [Check; 2] {
    let state = tilde(paths.state());
    let free = rustix::fs::statvfs(paths.state()).map(|disk| (disk.f_bavail * disk.f_frsize) >> 20);
    let state = match free {
        Ok(mib) if mib < LOW_DISK_MIB => {
            let fix = "Free some space. Nothing is sent while the journal cannot be written.";
            Check::warning("state folder", format!("{state} has only {mib} MiB free"), fix)
        }
        _ => Check::ok("state folder", state),
    };
    [state, Check::ok("socket", tilde(paths.socket()))]
}

/// Starts one if none is running, as an agent would.
pub fn daemon(daemon: &mut Daemon) -> Check {
    let status = match daemon.request(&Request::Status) {
        Ok(status) => status.data,
        Err(error) => return unresponsive_daemon(&error),
    };
    let (version, ours) = (status["version"].as_str().unwrap_or_default(), roomd_proto::version());
    let found =
        format!("{version}, pid {}, agents connected: {}", status["pid"], status["clients"]);
    if version == ours.to_string() {
        return Check::ok("daemon", found);
    }
    let fix = format!(
        "This program is {ours}. Keep one copy of roomd. An older daemon makes way once its tasks \
         end, or at once on `roomd shutdown`."
    );
    Check::warning("daemon", found, fix)
}

pub fn unresponsive_daemon(error: &anyhow::Error) -> Check {
    let fix = "Run `roomd shutdown`, then `roomd serve` to watch it start.";
    Check::failed("daemon", format!("{error:#}"), fix)
}
