//! Tells a folder that only the daemon may not read from one that the person may not read either.

use std::path::Path;

use crate::backends::git::access;
use crate::core::toolset::{Check, Health};
use crate::tools::checkout::doctor::ACCESS;

/// Restarting the daemon from this terminal helps only if the terminal has the rights that it lacks.
pub fn compare(checks: &mut [Check], directory: &Path) {
    let is_refusal = |check: &&mut Check| check.name == ACCESS && check.health != Health::Ok;
    if let Some(check) = checks.iter_mut().find(is_refusal)
        && let Some(denied) = access::find_denied(directory)
    {
        let found = format!("neither this terminal nor the daemon may read {denied}");
        *check =
            Check::warning(ACCESS, found, "For checkouts here, correct the folder's permissions.");
    }
}
