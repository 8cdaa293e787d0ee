//! The file with which a client answers the daemon's challenge.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use roomd_proto::paths::Paths;
use uuid::Uuid;

use crate::error::is_disk_full;

/// Dropping it cleans up after a daemon that died before it could.
pub struct ChallengeFile {
    path: PathBuf,
    /// Where the file came from, if it is the daemon's spare.
    borrowed_from: Option<PathBuf>,
}

impl ChallengeFile {
    pub fn create(paths: &Paths, challenge: Uuid) -> io::Result<Self> {
        let path = paths.challenge_file(challenge);
        match File::create_new(&path) {
            Ok(_) => Ok(Self { path, borrowed_from: None }),
            Err(cause) if is_disk_full(&cause) => {
                let spare = paths.spare_challenge_file();
                // The full disk is the cause, whatever becomes of the rename.
                fs::rename(&spare, &path).or(Err(cause))?;
                Ok(Self { path, borrowed_from: Some(spare) })
            }
            Err(cause) => Err(cause),
        }
    }
}

impl Drop for ChallengeFile {
    fn drop(&mut self) {
        // Both fail if the daemon lived to take the file, as it normally does.
        let _ = match &self.borrowed_from {
            Some(spare) => fs::rename(&self.path, spare),
            None => fs::remove_file(&self.path),
        };
    }
}
