//! Writing a file that another process may be reading.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

/// Blocks. A reader sees the old file or the new one, whole.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    Ok(file.persist(path).map(drop)?)
}
