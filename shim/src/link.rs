//! The client's half of the handshake: from nothing to a stream of MCP lines.

use std::env;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use interprocess::local_socket::traits::StreamCommon;
use interprocess::os::unix::uds_local_socket::Stream;
use roomd_proto::environment::Environment;
use roomd_proto::handshake::{Greeting, Hello, Role, UPGRADE_REQUEST, Welcome};
use roomd_proto::paths::{self, Paths};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::Error;
use crate::launch::{PATIENCE, Retry, StartLock};
use crate::service::Service;

/// How many daemons one `connect` starts before it concludes that none will stay up.
const STARTS: u32 = 5;

/// How many handshakes one `connect` sees torn before it concludes that none will finish.
const TEARS: u32 = 20;

const HANDSHAKE_LINE_BYTES: u64 = 64 << 10;

/// One process's standing with the daemon, across any number of connections.
pub struct Client {
    pub paths: Paths,
    pub hello: Hello,
    /// The `roomd` program beside this one.
    pub daemon: PathBuf,
}

/// A connection that has been welcomed.
pub struct Link {
    pub greeting: Greeting,
    pub reader: BufReader<UnixStream>,
    pub writer: UnixStream,
}

/// Why one attempt gave no link.
enum Miss {
    Absent,
    Leaving,
    Torn,
    Final(Error),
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
        let is_unrivalled = Service::find(&paths).is_none_or(|service| service.daemon == daemon);
        let may_succeed = is_unrivalled && daemon.is_file();
        let hello = Hello {
            version: roomd_proto::version(),
            role,
            session: Uuid::new_v4(),
            directory: directory.to_string_lossy().into_owned().into(),
            environment,
            successor: daemon.to_str().filter(|_| may_succeed).map(PathBuf::from),
            host_pid: Some(std::os::unix::process::parent_id()),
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
            if starts == STARTS {
                return Err(Error::Unsteady(self.paths.log()));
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
        let mut tears = 0;
        loop {
            match self.attempt() {
                Ok(link) => return Ok(Some(link)),
                Err(Miss::Absent) => return Ok(None),
                Err(Miss::Final(error)) => return Err(error),
                Err(Miss::Leaving) if retry.pause() => {}
                Err(Miss::Leaving) => return Err(Error::StillLeaving),
                Err(Miss::Torn) if tears < TEARS && retry.pause() => tears += 1,
                Err(Miss::Torn) => return Err(Error::Unsteady(self.paths.log())),
            }
        }
    }

    fn attempt(&mut self) -> Result<Link, Miss> {
        let mut writer = self.dial()?;
        let (status, mut reader) = upgrade(&mut writer).map_err(|cause| self.broken(&cause))?;
        if !status.starts_with("HTTP/1.1 101") {
            let log = self.paths.log();
            let reason = format!("the daemon answered {status:?}; see {}", log.display());
            return Err(Miss::Final(Error::Refused(reason)));
        }
        let greeting: Greeting = read_json(&mut reader).map_err(|cause| self.broken(&cause))?;

        let proof = self.paths.proof(greeting.challenge);
        File::create_new(&proof).map_err(|cause| match cause.kind() {
            // A daemon whose folder was deleted is about to exit.
            ErrorKind::NotFound => Miss::Leaving,
            _ => Miss::Final(Error::Denied { path: proof.clone(), cause }),
        })?;
        let welcome = self.introduce(&mut reader, &mut writer);
        // A daemon that lived to see the file has already removed it.
        let _ = fs::remove_file(&proof);

        let welcome = welcome.map_err(|cause| self.broken(&cause))?;
        self.hello.successor = None;
        match welcome {
            Welcome::Ready => {
                writer.set_read_timeout(None).map_err(|cause| self.broken(&cause))?;
                writer.set_write_timeout(None).map_err(|cause| self.broken(&cause))?;
                Ok(Link { greeting, reader, writer })
            }
            Welcome::Leaving => Err(Miss::Leaving),
            Welcome::Refused { reason } => Err(Miss::Final(Error::Refused(reason))),
        }
    }

    /// The hello holds the whole environment, so it goes to this user's processes only.
    fn dial(&self) -> Result<UnixStream, Miss> {
        let socket = self.paths.socket();
        let stream = UnixStream::connect(socket).map_err(|cause| match cause.kind() {
            ErrorKind::PermissionDenied => {
                Miss::Final(Error::Denied { path: socket.to_owned(), cause })
            }
            _ => Miss::Absent,
        })?;
        let stream = Stream::from(stream);
        let peer = stream.peer_creds().map_err(|cause| self.broken(&cause))?;
        if peer.euid() != Some(paths::uid()) {
            return Err(Miss::Final(Error::ForeignPeer(socket.to_owned())));
        }
        Ok(OwnedFd::from(stream).into())
    }

    fn introduce(&self, reader: &mut impl BufRead, writer: &mut impl Write) -> io::Result<Welcome> {
        let mut line = serde_json::to_vec(&self.hello)?;
        line.push(b'\n');
        let sent = writer.write_all(&line);
        // A daemon may refuse and hang up without reading, and its reason is worth more.
        read_json(reader).or_else(|unread| sent.and(Err(unread)))
    }

    fn broken(&self, cause: &io::Error) -> Miss {
        match cause.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                Miss::Final(Error::Unresponsive(self.paths.socket().to_owned()))
            }
            _ => Miss::Torn,
        }
    }
}

/// Gives the response's status line, and a reader that stands after its headers.
fn upgrade(writer: &mut UnixStream) -> io::Result<(String, BufReader<UnixStream>)> {
    writer.set_read_timeout(Some(PATIENCE))?;
    writer.set_write_timeout(Some(PATIENCE))?;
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
