//! What `roomd doctor` says of git, and of the daemon's right to run it in the caller's folder.

use std::path::Path;
use std::time::Duration;

use crate::backends::git::access;
use crate::core::Caller;
use crate::core::child::Program;
use crate::core::toolset::Check;

pub const ACCESS: &str = "folder access";
const OLDEST: [u32; 2] = [2, 36];

/// Only checkouts need git, so a missing one is only a warning.
pub async fn git(caller: &Caller) -> Check {
    let git = Program::new("git", caller.child_environment(), Path::new("/"));
    let found = match git.args(["--version"]).run(Duration::from_secs(20)).await {
        Ok(output) => String::from_utf8_lossy(&output.stdout).trim().to_owned(),
        Err(failure) => failure.to_string(),
    };
    let version = found.strip_prefix("git version ").unwrap_or_default();
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    if numbers[..] >= OLDEST[..] {
        return Check::ok("git", version);
    }
    let [major, minor] = OLDEST;
    Check::warning("git", found, format!("For checkouts, install git {major}.{minor} or later."))
}

pub async fn folder_access(caller: &Caller) -> Check {
    match access::check(&caller.workspace()).await {
        Ok(()) => Check::ok(ACCESS, "the daemon may read this folder"),
        Err(denied) => {
            Check::failed(ACCESS, format!("the daemon may not read {denied}"), access::ADVICE)
        }
    }
}
