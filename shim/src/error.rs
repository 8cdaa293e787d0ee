//! Why no daemon could be reached. Each message is one line: the diagnosis, then what to do.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use roomd_proto::{environment, paths};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Environment(#[from] environment::Error),
    #[error(transparent)]
    Paths(#[from] paths::Error),
    #[error("cannot find the working directory ({0}); start again from a folder that exists")]
    NoDirectory(io::Error),
    #[error("cannot find this program's own file ({0}); reinstall roomd")]
    NoProgram(io::Error),
    /// The daemon's own words. Asking again at once will not help.
    #[error("{0}")]
    Refused(String),
    #[error("cannot use {} ({cause}); this program must run outside any sandbox that forbids it", path.display())]
    Denied { path: PathBuf, cause: io::Error },
    #[error("cannot create {} because the disk is full ({cause}); free some space", path.display())]
    DiskFull { path: PathBuf, cause: io::Error },
    #[error("cannot use {} ({cause})", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("another user is listening on {}; nothing was sent; remove that file", .0.display())]
    ForeignPeer(PathBuf),
    #[error("another process has held {} for too long; end the stuck room-mcp or roomd", .0.display())]
    StartLocked(PathBuf),
    #[error("cannot run {} ({cause}); install roomd and room-mcp in one folder", path.display())]
    CannotRun { path: PathBuf, cause: io::Error },
    #[error("the daemon did not start: {0}")]
    StartFailed(String),
    #[error(
        "the roomd service did not start ({0}); see `roomd service status`, or go back to starting on demand with `roomd service uninstall`"
    )]
    ServiceDown(String),
    #[error("the daemon on {} does not answer; end that `roomd serve` process and try again", .0.display())]
    Unresponsive(PathBuf),
    #[error(
        "the daemon (pid {0}) does not answer; if it is stopped, resume it with `kill -CONT {0}`, or else end it with `kill -KILL {0}`"
    )]
    Stuck(u32),
    #[error("the daemon is still finishing its work before it exits; try again shortly")]
    StillLeaving,
    #[error("the daemon keeps exiting or hanging up; see {}, or run `roomd serve` to watch it", .0.display())]
    KeepsExiting(PathBuf),
}

impl Error {
    /// Names the cause of a failure to open or create a file.
    pub(crate) fn of_file(path: PathBuf, cause: io::Error) -> Self {
        match cause.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                Self::Denied { path, cause }
            }
            _ if is_disk_full(&cause) => Self::DiskFull { path, cause },
            _ => Self::Io { path, cause },
        }
    }
}

pub(crate) fn is_disk_full(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}
