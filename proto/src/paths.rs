//! Where the state lives. No path depends on `XDG_*` or `TMPDIR`: some agents strip them, and two
//! answers would mean two daemons with a journal each.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use uuid::Uuid;

use crate::environment::Environment;
use crate::sys::uid;

pub const STATE_DIR_VARIABLE: &str = "ROOMD_STATE_DIR";

/// macOS has 104 bytes for a socket's path and its terminator; Linux has 108.
const SOCKET_PATH_BYTES: usize = 103;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find the home folder; set HOME")]
    NoHome,
    #[error("{STATE_DIR_VARIABLE} must be an absolute path")]
    Relative,
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is not a folder that this user owns; remove it or set {STATE_DIR_VARIABLE}", .0.display())]
    Foreign(PathBuf),
    #[error("other users can write to {0}; check its contents, then run: chmod 700 '{0}'")]
    Shared(String),
}

/// The files of one daemon. Holding this value means that their folders exist and are private.
#[derive(Clone, Debug)]
pub struct Paths {
    state: PathBuf,
    socket: PathBuf,
}

impl Paths {
    /// Finds the state folder for these settings, creating it if need be.
    pub fn prepare(environment: &Environment) -> Result<Self, Error> {
        let named = environment.get(STATE_DIR_VARIABLE).map(str::trim);
        let state = match named.filter(|path| !path.is_empty()).map(Path::new) {
            Some(path) if path.is_absolute() => path.to_owned(),
            Some(_) => return Err(Error::Relative),
            None => home()?.join(".local/state/roomd"),
        };
        Self::prepare_at(&state)
    }

    pub fn prepare_at(state: &Path) -> Result<Self, Error> {
        create(state)?;
        // Every spelling of the folder has to lead to the same socket.
        let state = fs::canonicalize(state).map_err(at(state))?;
        keep_private(&state)?;
        create(&state.join("proofs"))?;

        let mut socket = state.join("roomd.sock");
        if socket.as_os_str().len() > SOCKET_PATH_BYTES {
            let folder = PathBuf::from(format!("/tmp/roomd-{}", uid()));
            create(&folder)?;
            keep_private(&folder)?;
            let name = Uuid::new_v5(&Uuid::NAMESPACE_URL, state.as_os_str().as_bytes());
            socket = folder.join(format!("{}.sock", name.simple()));
        }
        Ok(Self { state, socket })
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Held by the daemon for as long as it lives. It holds that daemon's pid.
    pub fn lifetime_lock(&self) -> PathBuf {
        self.state.join("roomd.lock")
    }

    /// Held by whoever is starting a daemon, so that a crowd of shims starts one.
    pub fn start_lock(&self) -> PathBuf {
        self.state.join("start.lock")
    }

    /// Present while a service manager is in charge of starting the daemon.
    pub fn service_record(&self) -> PathBuf {
        self.state.join("service.json")
    }

    /// The file that answers a challenge.
    pub fn challenge_file(&self, challenge: Uuid) -> PathBuf {
        self.state.join("proofs").join(challenge.to_string())
    }

    /// An empty file that the daemon keeps in case the disk fills up. A client that cannot create
    /// the challenge's file renames this one, which also needs the right to write in the folder.
    pub fn spare_challenge_file(&self) -> PathBuf {
        self.state.join("proofs").join("spare")
    }

    pub fn journal(&self) -> PathBuf {
        self.state.join("journal.db")
    }

    pub fn cache(&self) -> PathBuf {
        self.state.join("cache.db")
    }

    /// The folder for the messages that wake agents.
    pub fn wake_ups(&self) -> PathBuf {
        self.state.join("wake-ups")
    }

    pub fn log(&self) -> PathBuf {
        self.state.join("roomd.log")
    }
}

pub fn home() -> Result<PathBuf, Error> {
    let folders = directories::BaseDirs::new().ok_or(Error::NoHome)?;
    Ok(folders.home_dir().to_owned())
}

/// The settings that apply to all of a person's agents.
pub fn settings_file() -> Result<PathBuf, Error> {
    Ok(home()?.join(".config/roomd/env"))
}

fn create(folder: &Path) -> Result<(), Error> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.map_err(at(folder))
}

/// A folder that others could only read is closed to them. One they could write to may already
/// hold their files, so it is refused.
fn keep_private(folder: &Path) -> Result<(), Error> {
    let found = fs::symlink_metadata(folder).map_err(at(folder))?;
    if !found.is_dir() || found.uid() != uid() {
        return Err(Error::Foreign(folder.to_owned()));
    }
    if found.mode() & 0o022 != 0 {
        return Err(Error::Shared(folder.display().to_string()));
    }
    if found.mode() & 0o077 != 0 {
        fs::set_permissions(folder, fs::Permissions::from_mode(0o700)).map_err(at(folder))?;
    }
    Ok(())
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { path: path.to_owned(), cause }
}
