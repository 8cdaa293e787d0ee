//! The daemon's side of the guard extension, whose source is in `../guard`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::json;

use crate::backends::pi::files::replace;
use crate::backends::pi::grant::PiTool;
use crate::backends::pi::plan::Plan;
use crate::core::secrets::paths::SecretPaths;

/// The guard registers this once all of its hooks are in place.
pub const COMMAND: &str = "roomd-guard";
pub const POLICY_VARIABLE: &str = "PI_ROOMD_GUARD";

const SOURCES: [(&str, &str); 5] = [
    ("index.ts", include_str!("../guard/index.ts")),
    ("grep.ts", include_str!("../guard/grep.ts")),
    ("paths.ts", include_str!("../guard/paths.ts")),
    ("reaper.ts", include_str!("../guard/reaper.ts")),
    ("secrets.ts", include_str!("../guard/secrets.ts")),
];

/// Blocks. Puts this release's guard in the state folder, whatever is there, and returns its entry.
pub fn install(state: &Path) -> io::Result<PathBuf> {
    let folder = state.join("pi-guard");
    for (name, source) in SOURCES {
        let path = folder.join(name);
        if !fs::read(&path).is_ok_and(|found| found == source.as_bytes()) {
            replace(&path, source)?;
        }
    }
    Ok(folder.join(SOURCES[0].0))
}

/// The guard's `Policy`.
pub fn policy(plan: &Plan, secrets: &SecretPaths) -> String {
    let rg = plan.rg.as_deref().map(Path::to_string_lossy);
    json!({ "secrets": secrets, "rg": rg, "shell": plan.tools.iter().any(PiTool::is_shell) })
        .to_string()
}
