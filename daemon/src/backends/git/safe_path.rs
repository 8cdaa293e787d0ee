//! Whether a path from outside stays inside a working tree, on any file system.

use crate::core::view::inert;

/// The rule that the path breaks, if any.
pub fn check(path: &str) -> Result<(), &'static str> {
    if path.contains('\0') || path.split('/').any(|name| matches!(name, "" | "." | "..")) {
        return Err("is not a plain path inside the repository");
    }
    if path.split(['/', '\\']).any(names_git_folder) {
        return Err("leads into git's own folder");
    }
    Ok(())
}

/// HFS+ ignores invisible characters. NTFS ignores dots and spaces at the end and all after a colon,
/// and knows the folder by a short name too.
fn names_git_folder(name: &str) -> bool {
    let name = inert::visible(name);
    let name = name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
    name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case("git~1")
}
