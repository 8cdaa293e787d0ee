//! Failures that may come from the daemon's own rights. Git gets the caller's variables and folder,
//! but its sandbox, groups, keychain and macOS privacy grants are those of whoever started the daemon.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::GitCode;
use crate::core::Error;
use crate::core::blocking::blocking;

pub const ADVICE: &str = "The daemon has the rights of whatever started it, not the caller's. If \
    git works here in a terminal, run `roomd shutdown` and then `roomd doctor` in that terminal, \
    which starts the daemon with its rights. If it runs as a macOS service, grant roomd access \
    under Privacy & Security instead.";

const FILES: &str = "The roomd daemon was denied access to a file or folder.";
const NETWORK: &str = "The roomd daemon could not reach the host, and may be barred from doing so.";
const CREDENTIALS: &str = "The roomd daemon got no credentials: it cannot prompt, and may be \
    locked out of the keychain.";

/// What git prints, and what that means. SSH's `Permission denied (publickey)` is about a key.
const SYMPTOMS: [(&str, &str); 7] = [
    ("Permission denied (", ""),
    ("Permission denied", FILES),
    ("Operation not permitted", FILES),
    ("Read-only file system", FILES),
    ("No route to host", NETWORK),
    ("could not read Username", CREDENTIALS),
    ("could not read Password", CREDENTIALS),
];

/// Adds the likely cause to an error that quotes git's `stderr`.
pub fn explain(error: Error, stderr: &str) -> Error {
    match SYMPTOMS.iter().find(|(symptom, _)| stderr.contains(symptom)) {
        Some((_, cause)) if !cause.is_empty() => error.preface(cause).guide(ADVICE),
        _ => error,
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", folder.display())]
pub struct Denied {
    folder: PathBuf,
    cause: io::Error,
}

impl From<Denied> for Error {
    fn from(denied: Denied) -> Self {
        let message = format!("The roomd daemon may not read {denied}.");
        Error::new(GitCode::GitFailed, message).guide(ADVICE)
    }
}

/// Whether this process is refused `directory`, or the `.git` that git would find from there. Git
/// itself reports the latter as "not a git repository". It blocks.
pub fn find_denied(directory: &Path) -> Option<Denied> {
    let git_folder = directory.ancestors().map(|top| top.join(".git")).find(|path| path.exists());
    let mut folders = [directory.to_owned()].into_iter().chain(git_folder);
    folders.find_map(|folder| match fs::read_dir(&folder) {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            Some(Denied { folder, cause })
        }
        _ => None,
    })
}

/// [`find_denied`], for the daemon's async thread.
pub async fn check(directory: &Path) -> Result<(), Denied> {
    let directory = directory.to_owned();
    // The panic hook logs a failure of the task.
    let denied = blocking(move || Ok(find_denied(&directory))).await;
    denied.ok().flatten().map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_that_rights_can_cause_is_put_down_to_them() {
        for (stderr, is_about_rights) in [
            ("fatal: Unable to read current working directory: Operation not permitted", true),
            ("fatal: could not create leading directories of 'a/.git': Permission denied", true),
            ("fatal: could not read Username for 'https://github.com': prompts disabled", true),
            ("ssh: connect to host work port 22: No route to host", true),
            ("git@github.com: Permission denied (publickey).", false),
            ("fatal: bad object 1234", false),
        ] {
            let error = explain(Error::new(GitCode::GitFailed, stderr), stderr);
            assert_eq!(error.guidance() == Some(ADVICE), is_about_rights, "{stderr}");
        }
    }
}
