//! The built programs. Cargo is asked once per process, so no test meets a stale build.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::Run;

/// What Cargo sets for the program that it runs. Build scripts watch some of these, so passing
/// them on would rebuild dependencies.
const SET_BY_CARGO: [&str; 6] =
    ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "CARGO_CRATE_", "CARGO_PRIMARY_", "OUT_DIR"];

/// A failure is kept too, so that every test shows the compiler's message.
static BUILT: LazyLock<Result<HashMap<String, PathBuf>, String>> = LazyLock::new(build);

pub fn roomd() -> &'static Path {
    named("roomd")
}

pub fn room_mcp() -> &'static Path {
    named("room-mcp")
}

/// The simulator's command line.
pub fn room_cli() -> &'static Path {
    named("room-cli")
}

/// The folder that holds them all.
pub fn directory() -> &'static Path {
    roomd().parent().expect("a program is in a folder")
}

/// Any program of the workspace.
pub fn named(name: &str) -> &'static Path {
    let built = BUILT.as_ref().unwrap_or_else(|errors| panic!("the build failed:\n{errors}"));
    built.get(name).unwrap_or_else(|| panic!("the workspace has no program called {name}"))
}

/// One of the machine's own programs, such as git. Given only a name and another environment,
/// `Command` forks the whole test process, which costs more than most runs of git do.
pub fn on_path(name: &str) -> PathBuf {
    let folders = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&folders).map(|folder| folder.join(name)).find(|it| it.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on PATH"))
}

/// Copies a file, as a program. Another process writes it: if this one did, a test that forks
/// meanwhile would hold it open, and Linux refuses to run such a file.
pub fn install(from: &Path, to: &Path) {
    Run::of(Command::new("install").args(["-m", "755"]).args([from, to])).ok();
}

fn build() -> Result<HashMap<String, PathBuf>, String> {
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    // `--examples` makes Cargo choose features as it does for tests, so it compiles nothing twice.
    cargo.args(["build", "--workspace", "--bins", "--examples", "--profile", profile]);
    cargo.args(["--quiet", "--message-format=json-render-diagnostics"]);
    for (name, _) in env::vars_os() {
        if SET_BY_CARGO.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.output().map_err(|cause| format!("cannot run cargo: {cause}"))?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let programs = messages.flatten().filter_map(|message| {
        let name = message["target"]["name"].as_str()?;
        Some((name.to_owned(), message["executable"].as_str()?.into()))
    });
    let mut programs: HashMap<String, PathBuf> = programs.collect();
    if let Some(folder) = env::var_os("BENCH_PROGRAMS") {
        for name in ["roomd", "room-mcp"] {
            programs.insert(name.to_owned(), Path::new(&folder).join(name));
        }
    }
    Ok(programs)
}
