//! What can go wrong with a store, and how it is explained to the caller.

use std::path::Path;

use rusqlite::ErrorCode;

use super::schema::OnCorruption;
use crate::core::{Code, Error};

#[derive(Clone, Debug)]
pub(super) enum Fault {
    Corrupt(String),
    Newer(i64),
    Full,
    /// One statement failed, met a lock, or read a row that cannot be decoded. The connection is
    /// still usable.
    Statement(String),
    /// The path no longer leads to the file that was opened.
    Moved,
    /// The daemon is ending.
    Closed,
    Other(String),
}

impl Fault {
    pub fn log(&self, path: &Path) {
        tracing::warn!(file = %path.display(), fault = ?self, "storage fault");
    }

    pub fn explain(self, path: &Path, on_corruption: OnCorruption) -> Error {
        let path = path.display();
        let problem = match &self {
            Self::Corrupt(detail) => format!("{path} is corrupt ({detail})."),
            Self::Newer(format) => {
                format!("{path} has format {format}, from a newer release of roomd.")
            }
            Self::Full => format!("{path} cannot be written: the disk is full."),
            Self::Moved => format!("{path} was deleted or replaced while the daemon ran."),
            Self::Closed => format!("{path} is closed."),
            Self::Statement(detail) | Self::Other(detail) => {
                format!("{path} cannot be used: {detail}.")
            }
        };
        let fix = match (self, on_corruption) {
            (Self::Corrupt(_) | Self::Newer(_), OnCorruption::Rebuild) => {
                "It has been rebuilt. Try again.".into()
            }
            (Self::Newer(_), _) => "It was left untouched. Upgrade roomd.".into(),
            (Self::Corrupt(_), _) => format!(
                "It was left untouched. To set it aside, run `roomd shutdown` and move {path} and its \
                 -wal and -shm files to another folder. Earlier requests are then no longer recognised as repeats."
            ),
            (Self::Moved, _) => {
                "If it was moved, move it back. Otherwise run `roomd shutdown`, and \
                the next daemon uses what is there now. Requests that it lacks are then no longer \
                recognised as repeats."
                    .into()
            }
            _ => "Check the disk's free space and the file's permissions, then try again.".into(),
        };
        Error::new(Code::StorageUnavailable, problem).guide(fix)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Corrupt(error.to_string())
            }
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(
                ErrorCode::DatabaseBusy
                | ErrorCode::ConstraintViolation
                | ErrorCode::TooBig
                | ErrorCode::TypeMismatch,
            )
            | None => Self::Statement(error.to_string()),
            Some(_) => Self::Other(error.to_string()),
        }
    }
}

impl From<rusqlite_migration::Error> for Fault {
    fn from(error: rusqlite_migration::Error) -> Self {
        match error {
            rusqlite_migration::Error::RusqliteError { err, .. } => err.into(),
            other => Self::Other(other.to_string()),
        }
    }
}
