//! Files that `roomd setup` writes whole, unless the person has made them their own.

use std::fs;
use std::path::Path;

use anyhow::Context;

use super::document::write_file;
use super::report::Outcome;

/// A comment with these words marks a file that roomd may rewrite.
pub const STAMP: &str = "`roomd setup` rewrites this file. Delete this line to keep your edits.";

/// Writes the file, or removes it if no text is wanted. `None` if it was as wanted already.
pub fn put(file: &Path, wanted: Option<String>) -> anyhow::Result<Option<Outcome>> {
    let present = fs::read(file).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(match (present, wanted) {
        (present, wanted) if present == wanted => None,
        (Some(theirs), _) if !theirs.contains(STAMP) => Some(Outcome::Kept),
        (present, Some(text)) => {
            write_file(file, &text)?;
            Some(if present.is_some() { Outcome::Updated } else { Outcome::Added })
        }
        (_, None) => {
            fs::remove_file(file).with_context(|| format!("cannot remove {}", file.display()))?;
            // Fails, rightly, if the person keeps other files there.
            let _ = fs::remove_dir(file.parent().unwrap_or(file));
            Some(Outcome::Removed)
        }
    })
}
