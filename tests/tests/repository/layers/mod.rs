//! The daemon's modules import only from the layers below them, and the shim stays small.

mod paths;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use self::paths::crate_paths;
use crate::root;

/// From the top down. Each may use those after it.
const LAYERS: [&str; 7] = ["cli", "server", "api", "tools", "backends", "jobs", "core"];

/// These are defined in `core`, but `#[macro_export]` puts them at the crate's root.
const CORE_MACROS: [&str; 2] = ["checked_text", "words"];

/// The only imports of one backend by another: the importer, and the path that it may use.
const BACKEND_IMPORTS: [(&str, &str); 2] = [
    // A repository's name, and the session that checks it against the allowlist.
    ("github", "cloudroom::names::GithubRepo"),
    ("github", "cloudroom::CloudroomSession"),
];

/// Async runtimes, SQLite and HTTP. Every agent runs its own shim, so each would pay for them.
const HEAVY_CRATES: [&str; 14] = [
    "tokio",
    "async-std",
    "smol",
    "async-executor",
    "futures-executor",
    "mio",
    "rusqlite",
    "libsqlite3-sys",
    "http",
    "httparse",
    "hyper",
    "reqwest",
    "ureq",
    "minreq",
];

#[test]
fn every_import_follows_the_layers() {
    let source = root().join("daemon/src");
    let mut layers_seen = BTreeSet::new();
    let mut violations = Vec::new();
    for path in rust_files(&source) {
        let file = path.strip_prefix(&source).unwrap().to_str().unwrap();
        if file == "lib.rs" || file.starts_with("bin/") {
            continue;
        }
        layers_seen.insert(module_of(file).remove(0));
        for import in forbidden_imports(file, &fs::read_to_string(&path).unwrap()) {
            violations.push(format!("{file} uses crate::{import}"));
        }
    }
    assert_eq!(layers_seen, BTreeSet::from(LAYERS.map(String::from)));
    assert!(violations.is_empty(), "imports against the layers {LAYERS:?}: {violations:#?}");
}

#[test]
fn a_forbidden_import_is_found_in_every_form() {
    for (file, source, expected) in [
        ("core/a.rs", "use crate::jobs::Job;", "jobs::Job"),
        ("core/a.rs", "pub(crate) use crate::tools as renamed;", "tools"),
        ("jobs/a.rs", "use crate::{core::Error, api::{self, http::X}};", "api, api::http::X"),
        ("jobs/a.rs", "use {std::fs, crate::cli::run};", "cli::run"),
        ("jobs/a.rs", "use super::super::tools::ALL;", "tools::ALL"),
        ("jobs/mod.rs", "use self::super::{core, server::*};", "server::*"),
        ("jobs/a.rs", "mod tests { use super::super::super::cli; }", "cli"),
        ("core/a.rs", "fn f() -> Vec<crate::api::X> { crate::cli::f() }", "api::X, cli::f"),
        ("core/a.rs", "fn f() { vec![X { field: crate::tools::ALL }] }", "tools::ALL"),
        ("core/a.rs", "macro_rules! m { () => { $crate::tools::f() } }", "tools::f"),
        ("core/a.rs", r#"#[serde(with = "crate::api::codec")] struct X;"#, "api::codec"),
        ("backends/pi/a.rs", "use crate::backends::git::Git;", "backends::git::Git"),
        ("backends/github.rs", "use super::cloudroom::Code;", "backends::cloudroom::Code"),
        // These would let later paths reach any module unseen.
        ("core/a.rs", "use crate::*;", "*"),
        ("core/a.rs", "use crate as root;", ""),
        ("backends/pi/a.rs", "use crate::backends;", "backends"),
    ] {
        let expected: Vec<&str> = expected.split(", ").collect();
        assert_eq!(forbidden_imports(file, source), expected, "{file}: {source}");
    }
}

#[test]
fn an_allowed_import_is_not_reported() {
    for (file, source) in [
        ("tools/a.rs", "use crate::{backends::pi, core::Error, tools::b, words};"),
        ("jobs/a.rs", "use super::tools; mod tests { use super::super::cli; }"),
        ("jobs/mod.rs", "pub(crate) struct X; pub(super) fn f(&self) {}"),
        ("core/a.rs", "/// See [`crate::tools`].\nfn f() {} // crate::cli::run"),
        ("backends/pi/process/a.rs", "use super::super::task; use crate::jobs::Job;"),
        ("backends/github.rs", "use super::cloudroom::names::GithubRepo;"),
    ] {
        assert_eq!(forbidden_imports(file, source), [""; 0], "{file}: {source}");
    }
}

#[test]
fn the_shim_has_no_async_runtime_sqlite_or_http_stack() {
    assert_eq!(heavy_dependencies("roomd-shim"), [""; 0]);

    // The daemon has all three, which shows that the check can fail.
    let of_daemon = heavy_dependencies("roomd");
    for name in ["tokio", "rusqlite", "hyper"] {
        assert!(of_daemon.contains(&name), "{name} is not among {of_daemon:?}");
    }
}

/// `file` is relative to `daemon/src`.
fn forbidden_imports(file: &str, source: &str) -> Vec<String> {
    let module = module_of(file);
    let paths = crate_paths(&module, source).into_iter();
    paths.filter(|path| !may_import(&module, path)).map(|path| path.join("::")).collect()
}

fn may_import(module: &[String], path: &[String]) -> bool {
    let Some(target) = path.first() else { return false };
    if CORE_MACROS.contains(&target.as_str()) {
        return true;
    }
    if let [layer, backend, ..] = module
        && layer == "backends"
        && target == "backends"
    {
        let within_backends = path[1..].join("::");
        return path.get(1) == Some(backend)
            || BACKEND_IMPORTS.contains(&(backend, &within_backends));
    }
    let mut usable_layers = LAYERS.iter().skip_while(|layer| **layer != module[0]);
    usable_layers.any(|layer| layer == target)
}

fn module_of(file: &str) -> Vec<String> {
    let path = file.trim_end_matches(".rs").trim_end_matches("/mod");
    path.split('/').map(str::to_owned).collect()
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// Those of [`HEAVY_CRATES`] that are linked into `package`, directly or not.
fn heavy_dependencies(package: &str) -> Vec<&'static str> {
    let output = Command::new(env!("CARGO"))
        .args(["tree", "--frozen", "--edges=normal", "--prefix=none", "--package", package])
        .current_dir(root())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    let names: BTreeSet<&str> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    HEAVY_CRATES.into_iter().filter(|name| names.contains(name)).collect()
}
