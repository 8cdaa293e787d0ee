//! The paths by which other programs should start ours.
//!
//! Homebrew, Nix and mise keep each release in a folder of its own, which an upgrade deletes. What
//! lasts is a link to it.

use std::path::{self, Component, Path, PathBuf};
use std::{env, io};

pub fn roomd() -> io::Result<PathBuf> {
    Ok(stable_path(env::current_exe()?.canonicalize()?))
}

/// A program that was installed in one folder with this one.
pub fn sibling(name: &str) -> io::Result<PathBuf> {
    Ok(stable_path(env::current_exe()?.canonicalize()?.with_file_name(name)))
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}

/// A path that leads to this program through a link, if there is one.
fn stable_path(program: PathBuf) -> PathBuf {
    let name = program.file_name().unwrap_or_default();
    let invoked = env::args_os().next().and_then(|word| path::absolute(word).ok());
    let beside_invoked = invoked.map(|invoked| invoked.with_file_name(name));
    let search_path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&search_path).map(|folder| folder.join(name));

    let is_link_to_it = |path: &PathBuf| {
        path.is_absolute()
            && path.components().all(|part| part != Component::ParentDir)
            && *path != program
            && is_same_file(path, &program)
    };
    let mut candidates = beside_invoked.into_iter().chain(on_path).chain(in_latest(&program));
    let link = candidates.find(is_link_to_it);
    link.unwrap_or_else(|| program.clone())
}

/// mise puts the release's own folder on the `PATH`, and keeps a link called `latest` beside it.
fn in_latest(program: &Path) -> impl Iterator<Item = PathBuf> {
    program.ancestors().skip(1).filter_map(move |release| {
        Some(release.with_file_name("latest").join(program.strip_prefix(release).ok()?))
    })
}
