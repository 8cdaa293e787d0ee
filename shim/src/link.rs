//! The client's half of the handshake. It finds or starts a daemon, and opens a connection to it.

use std::env;
use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use roomd_proto::environment::Environment;
use roomd_proto::handshake::{Greeting, Hello, Role, UPGRADE_REQUEST, Welcome};
use roomd_proto::paths::Paths;
use roomd_proto::sys::{self, ConnectError, Stream};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::Error;
use crate::challenge::ChallengeFile;
use crate::error::is_disk_full;
use crate::launch::{Retry, StartLock, daemon_pid};
use crate::service::Service;

/// How many daemons one `connect` starts before it concludes that none will stay up.
const MAX_STARTS: u32 = 5;

/// How many handshakes may be cut off before `connect` concludes that none will finish.
const MAX_RESETS: u32 = 20;

/// How long a daemon may take over one step of the handshake. A socket's timeout starts afresh
/// after this process was suspended, so a machine that slept does not run into it.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// How many handshakes may time out while no daemon is known to live, as when a service manager
/// holds the socket and has yet to start one.
const MAX_TIMEOUTS: u32 = 6;

/// How often a client on a full disk looks for the spare challenge file, which another may be
/// using.
const SPARE_FILE_TRIES: u32 = 60;

const HANDSHAKE_LINE_BYTES: u64 = 64 << 10;

/// What one process needs to connect to the daemon, any number of times.
#[derive(Clone)]
pub struct Client {
    pub paths: Paths,
    pub hello: Hello,
    /// The `roomd` program beside this one.
    pub daemon: PathBuf,
}

/// A connection that has been welcomed.
pub struct Link {
    pub greeting: Greeting,
    pub reader: BufReader<Stream>,
    pub writer: Stream,
    /// The time of a call is given to the daemon as the time since this. It is taken before the
    /// daemon takes its own, so that no call can seem older than it is.
    pub opened: Instant,
    /// From the daemon's welcome.
    pub max_missed_heartbeats: Option<u32>,
}

/// Why one attempt gave no link.
enum AttemptError {
    Absent,
    Leaving,
    Reset,
    TimedOut,
    DiskFull(Error),
    Fatal(Error),
}

impl Client {
    pub fn new(role: Role, env_file: Option<&Path>) -> Result<Self, Error> {
        let environment = Environment::load(env_file)?;
        let paths = Paths::prepare(&environment)?;
        // Asked now, because the answer is useless once an upgrade has replaced this file.
        let program = env::current_exe().and_then(fs::canonicalize).map_err(Error::NoProgram)?;
        let daemon = program.with_file_name("roomd");
        let directory = env::current_dir().map_err(Error::NoDirectory)?;
        // A service manager would only start its own program again.
        let runs_ours =
            |service: Service| service.daemon.canonicalize().is_ok_and(|it| it == daemon);
        let no_other_service = Service::find(&paths).is_none_or(runs_ours);
        let successor = if no_other_service && daemon.is_file() {
            // JSON cannot carry a path that is not UTF-8.
            daemon.to_str().map(PathBuf::from)
        } else {
            None
        };
        let hello = Hello {
            version: roomd_proto::version(),
            role,
            session: Uuid::new_v4(),
            directory: directory.to_string_lossy().into_owned().into(),
            environment,
            successor,
            host_pid: Some(std::os::unix::process::parent_id()),
            makes_follow_ups: role == Role::Agent,
            umask: Some(roomd_proto::sys::umask()),
        };
        Ok(Self { paths, hello, daemon })
    }

    /// Connects, starting a daemon if none answers.
    pub fn connect(&mut self) -> Result<Link, Error> {
        let mut starts = 0;
        loop {
            if let Some(link) = self.connect_running()? {
                return Ok(link);
            }
            if starts == MAX_STARTS {
                return Err(Error::KeepsExiting(self.paths.log()));
            }
            starts += 1;
            // The folders may have been deleted, or opened to others, since the last time.
            self.paths = Paths::prepare(&self.hello.environment)?;
            StartLock::take(&self.paths)?.start(&self.daemon)?;
        }
    }

    /// Connects if a daemon is running, and never starts one.
    pub fn connect_running(&mut self) -> Result<Option<Link>, Error> {
        let mut retry = Retry::new();
        let (mut resets, mut timeouts, mut spare_tries) = (0, 0, 0);
        loop {
            match self.attempt() {
                Ok(link) => return Ok(Some(link)),
                Err(AttemptError::Absent) => return Ok(None),
                Err(AttemptError::Fatal(error)) => return Err(error),
                Err(AttemptError::Leaving) if retry.pause() => {}
                Err(AttemptError::Leaving) => return Err(Error::StillLeaving),
                Err(AttemptError::Reset) if resets < MAX_RESETS && retry.pause() => resets += 1,
                Err(AttemptError::Reset) => return Err(Error::KeepsExiting(self.paths.log())),
                Err(AttemptError::TimedOut) => {
                    if let Some(pid) = daemon_pid(&self.paths) {
                        return Err(Error::Stuck(pid));
                    }
                    timeouts += 1;
                    if timeouts == MAX_TIMEOUTS {
                        return Err(Error::Unresponsive(self.paths.socket().to_owned()));
                    }
                }
                Err(AttemptError::DiskFull(_))
                    if spare_tries < SPARE_FILE_TRIES && retry.pause() =>
                {
                    spare_tries += 1;
                }
                Err(AttemptError::DiskFull(error)) => return Err(error),
            }
        }
    }

    fn attempt(&mut self) -> Result<Link, AttemptError> {
        let mut writer = self.open_socket()?;
        let (status, mut reader) = upgrade(&mut writer).map_err(handshake_error)?;
        if let Some(reason) = status.strip_prefix("HTTP/1.1 503 ") {
            return Err(AttemptError::Fatal(Error::Refused(reason.to_owned())));
        }
        if !status.starts_with("HTTP/1.1 101") {
            let log = self.paths.log();
            let reason = format!("the daemon answered {status:?}; see {}", log.display());
            return Err(AttemptError::Fatal(Error::Refused(reason)));
        }
        let greeting: Greeting = read_json(&mut reader).map_err(handshake_error)?;

        let challenge_file =
            ChallengeFile::create(&self.paths, greeting.challenge).map_err(|cause| {
                let path = self.paths.challenge_file(greeting.challenge);
                match cause.kind() {
                    // A daemon whose folder was deleted is about to exit.
                    ErrorKind::NotFound => AttemptError::Leaving,
                    _ if is_disk_full(&cause) => {
                        AttemptError::DiskFull(Error::of_file(path, cause))
                    }
                    _ => AttemptError::Fatal(Error::of_file(path, cause)),
                }
            })?;
        let opened = Instant::now();
        let welcome = self.send_hello(&mut reader, &mut writer);
        drop(challenge_file);

        let welcome = welcome.map_err(handshake_error)?;
        self.hello.successor = None;
        match welcome {
            Welcome::Ready { max_missed_heartbeats } => {
                writer.set_read_timeout(None).map_err(handshake_error)?;
                writer.set_write_timeout(None).map_err(handshake_error)?;
                Ok(Link { greeting, reader, writer, opened, max_missed_heartbeats })
            }
            Welcome::Leaving => Err(AttemptError::Leaving),
            Welcome::Refused { reason } => Err(AttemptError::Fatal(Error::Refused(reason))),
        }
    }

    /// The hello holds the whole environment, so it goes to this user's processes only.
    fn open_socket(&self) -> Result<Stream, AttemptError> {
        let path = self.paths.socket().to_owned();
        sys::connect(&path, HANDSHAKE_TIMEOUT).map_err(|error| match error {
            ConnectError::NotListening => AttemptError::Absent,
            ConnectError::TimedOut => AttemptError::TimedOut,
            ConnectError::Denied(cause) => AttemptError::Fatal(Error::Denied { path, cause }),
            ConnectError::OtherUser => AttemptError::Fatal(Error::ForeignPeer(path)),
            ConnectError::UnknownUser(cause) => handshake_error(cause),
        })
    }

    fn send_hello(
        &self,
        reader: &mut impl BufRead,
        writer: &mut impl Write,
    ) -> io::Result<Welcome> {
        let mut line = serde_json::to_vec(&self.hello)?;
        line.push(b'\n');
        let sent = writer.write_all(&line);
        // A daemon may refuse and hang up without reading, and its reason is worth more.
        read_json(reader).or_else(|unread| sent.and(Err(unread)))
    }
}

fn handshake_error(cause: io::Error) -> AttemptError {
    match cause.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => AttemptError::TimedOut,
        _ => AttemptError::Reset,
    }
}

/// Gives the response's status line, and a reader that stands after its headers.
fn upgrade(writer: &mut Stream) -> io::Result<(String, BufReader<Stream>)> {
    writer.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
    writer.set_write_timeout(Some(HANDSHAKE_TIMEOUT))?;
    writer.write_all(UPGRADE_REQUEST.as_bytes())?;
    let mut reader = BufReader::new(writer.try_clone()?);
    let status = read_line(&mut reader)?;
    while !read_line(&mut reader)?.is_empty() {}
    Ok((status, reader))
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.take(HANDSHAKE_LINE_BYTES).read_line(&mut line)?;
    if !line.ends_with('\n') {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(line.trim_end().to_owned())
}

fn read_json<T: DeserializeOwned>(reader: &mut impl BufRead) -> io::Result<T> {
    Ok(serde_json::from_str(&read_line(reader)?)?)
}
