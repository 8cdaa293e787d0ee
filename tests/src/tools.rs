//! Finds the pinned outside programs (Pi, Node, `rg`, `fd`, `gh`, `git-lfs`) that `.ci/tools` installs.
//! A test that uses them is `#[ignore]`d.

use std::env;
use std::path::{Path, PathBuf};

/// The absolute path of a pinned program.
pub fn program(name: &str) -> PathBuf {
    find(name).unwrap_or_else(|| panic!("the pinned `{name}` is not installed: see .ci/tools"))
}

pub fn find(name: &str) -> Option<PathBuf> {
    folders().into_iter().map(|folder| folder.join(name)).find(|path| path.exists())
}

/// A value for `PATH` with the pinned programs ahead of the machine's own.
pub fn search_path() -> String {
    // Fail here, with advice, and not later inside some child process.
    program("node");
    let inherited = env::var_os("PATH").unwrap_or_default();
    let all = folders().into_iter().chain(env::split_paths(&inherited));
    let joined = env::join_paths(all).expect("the checkout's path has no colon");
    joined.into_string().expect("PATH is UTF-8")
}

fn folders() -> [PathBuf; 3] {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("tools");
    ["conda/bin", "node_modules/.bin", "clients/node_modules/.bin"].map(|folder| tools.join(folder))
}
