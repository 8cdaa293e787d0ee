//! The files that hooks, settings and instructions name, such as the script that a hook runs.

use std::collections::HashSet;
use std::iter;

use super::command::{Git, PATHS_PER_COMMAND};
use crate::core::Result;

/// Prints each line of text that could hold a path, as `<commit>:<file>\0<line>\n`.
const GREP: [&str; 9] = [
    "grep",
    "-I",
    "-z",
    "--full-name",
    "--no-color",
    "--no-line-number",
    "--no-column",
    "--basic-regexp",
    "[./@]",
];

/// Every path that these files of `commit` may mean, in lower case. Most do not exist.
pub async fn paths_named_in(git: &Git, commit: &str, files: &[&str]) -> Result<HashSet<String>> {
    let (mut paths, prefix) = (HashSet::new(), format!("{commit}:"));
    for some in files.chunks(PATHS_PER_COMMAND) {
        let mut args = Vec::from(GREP.map(str::to_owned));
        args.extend([commit, "--"].map(str::to_owned));
        args.extend(some.iter().map(|file| format!(":(top,literal){file}")));
        let listing = git.query(args).await?.unwrap_or_default().to_lowercase();
        let records = listing.lines().filter_map(|record| record.strip_prefix(&prefix));
        for (file, line) in records.filter_map(|record| record.split_once('\0')) {
            paths.extend(names_in(file, line).flat_map(|name| meanings(file, name)));
        }
    }
    Ok(paths)
}

/// Prose mentions many files, but loads only those that it imports with `@`.
fn names_in<'a>(file: &str, line: &'a str) -> impl Iterator<Item = &'a str> {
    let is_prose = [".md", ".mdc", "rules"].iter().any(|ending| file.ends_with(ending));
    let ends_name = |next: char| !next.is_alphanumeric() && !"._-+/@".contains(next);
    let words = line.split(ends_name).filter(move |word| !is_prose || word.starts_with('@'));
    words.map(|word| word.trim_start_matches('@').trim_end_matches('.'))
}

/// A name may start with a variable or `..`, and in any folder above the file. So each of its
/// endings is tried in each of those folders.
fn meanings(file: &str, name: &str) -> Vec<String> {
    let after_slashes = |path: &str| {
        Vec::from_iter(iter::once(0).chain(path.match_indices('/').map(|(slash, _)| slash + 1)))
    };
    let mut paths = Vec::new();
    for start in after_slashes(name) {
        let in_folder = |end: usize| format!("{}{}", &file[..end], &name[start..]);
        paths.extend(after_slashes(file).into_iter().map(in_folder));
    }
    paths
}
