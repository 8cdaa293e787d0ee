//! What `roomd doctor` says of git. Only checkouts need it, so a missing git is only a warning.

use std::time::Duration;

use crate::core::Caller;
use crate::core::child::Program;
use crate::core::toolset::Check;

const OLDEST: [u32; 2] = [2, 36];

pub async fn git(caller: &Caller) -> Check {
    let git = Program::new("git", caller.child_environment(), &caller.directory);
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
