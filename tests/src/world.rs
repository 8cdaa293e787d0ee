//! A throwaway home folder, with its own daemon, in which the built programs run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::chown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::{Arc, OnceLock, Weak};
use std::{env, fs, iter};

use parking_lot::Mutex;
use roomd_proto::paths::{Paths, STATE_DIR_VARIABLE};
use roomd_shim::launch::StartLock;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde_json::Value;
use tempfile::TempDir;

use crate::agent::{Agent, Launch};
use crate::process::{Process, Spawned};
use crate::programs;
use crate::wait::{DEADLINE, poll};

const DESCRIPTORS: u64 = 4096;

/// Its programs see only its variables. Dropping it ends every process that it caused.
pub struct World {
    home: PathBuf,
    variables: Mutex<BTreeMap<String, OsString>>,
    paths: OnceLock<Paths>,
    /// The user and group that its programs run as, if not the test's own.
    user: OnceLock<u32>,
    children: Mutex<Vec<Weak<Mutex<Child>>>>,
    /// Daemons that were signalled, which may be stopped, and their children.
    orphans: Mutex<Vec<Process>>,
    _dead_port: [TcpStream; 2],
    _folder: TempDir,
}

/// How a command ended.
#[derive(Debug)]
pub struct Run {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// The daemon's answer to an HTTP request.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub body: String,
}

impl World {
    pub fn new() -> Self {
        Self::with_home_named("home")
    }

    pub fn with_home_named(name: &str) -> Self {
        raise_descriptor_limit();
        let folder = tempfile::Builder::new().prefix("roomd-").tempdir().expect("a folder");
        let home = folder.path().canonicalize().expect("a real path").join(name);
        fs::create_dir_all(&home).expect("a home folder");
        let (port, dead_port) = dead_port().expect("a loopback port");
        let outer = env::var_os("PATH").unwrap_or_default();
        let path = iter::once(programs::directory().to_owned()).chain(env::split_paths(&outer));

        let world = Self {
            home,
            variables: Mutex::default(),
            paths: OnceLock::new(),
            user: OnceLock::new(),
            children: Mutex::default(),
            orphans: Mutex::default(),
            _dead_port: dead_port,
            _folder: folder,
        };
        world.set("HOME", &world.home);
        world.set("PATH", env::join_paths(path).expect("a PATH"));
        world.set("GIT_CONFIG_NOSYSTEM", "1");
        world.set("CLOUDROOM_SERVER_URL", format!("http://127.0.0.1:{port}"));
        world
    }

    /// Sets a variable for every program started from now on.
    pub fn set(&self, name: &str, value: impl AsRef<OsStr>) -> &Self {
        self.variables.lock().insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn unset(&self, name: &str) -> &Self {
        self.variables.lock().remove(name);
        self
    }

    /// Gives the home folder to this user id, and runs all later programs as it. Only root can.
    pub fn run_as(&self, user: u32) {
        for folder in self.home.ancestors().take(2) {
            chown(folder, Some(user), Some(user)).expect("root's rights");
        }
        self.user.set(user).expect("a world has one user");
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Where the state folder is or will be.
    pub fn state(&self) -> PathBuf {
        let named = self.variables.lock().get(STATE_DIR_VARIABLE).map(PathBuf::from);
        named.unwrap_or_else(|| self.home.join(".local/state/roomd"))
    }

    /// The daemon's files. The first use creates the state folder, and fixes which one is meant.
    pub fn paths(&self) -> &Paths {
        self.paths.get_or_init(|| Paths::prepare_at(&self.state()).expect("a state folder"))
    }

    /// Writes a file under the home folder, with its parents.
    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.join(relative);
        fs::create_dir_all(path.parent().expect("a parent")).expect("a writable home");
        fs::write(&path, contents).expect("a writable home");
        path
    }

    /// Like [`Self::write`], for a file that can be run.
    pub fn write_program(&self, relative: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let draft = self.write(&format!("{relative}.draft"), contents);
        let program = self.home.join(relative);
        programs::install(&draft, &program);
        fs::remove_file(draft).expect("a writable home");
        program
    }

    /// Writes a program that runs these shell commands.
    pub fn write_script(&self, relative: &str, commands: &str) -> PathBuf {
        self.write_program(relative, format!("#!/bin/sh\n{commands}\n"))
    }

    /// Any program, set to run in the home folder with this world's variables and no input.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&*self.variables.lock());
        command.current_dir(&self.home).stdin(Stdio::null());
        if let Some(user) = self.user.get() {
            command.uid(*user).gid(*user);
        }
        command
    }

    /// Starts a program that will not outlive this world or the returned value.
    pub fn spawn(&self, command: &mut Command) -> Spawned {
        let child = Arc::new(Mutex::new(command.spawn().expect("the program starts")));
        let mut children = self.children.lock();
        children.retain(|child| child.strong_count() > 0);
        children.push(Arc::downgrade(&child));
        Spawned(child)
    }

    /// Runs `roomd` to its end.
    pub fn roomd(&self, arguments: &[&str]) -> Run {
        Run::of(self.command(programs::roomd()).args(arguments))
    }

    /// An agent of the legacy era, without forms, that has finished its handshake.
    pub fn agent(&self) -> Agent {
        self.launch().start()
    }

    /// An agent to be configured, then started.
    pub fn launch(&self) -> Launch<'_> {
        Launch::new(self)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.http("GET", path).expect("the daemon answers")
    }

    /// One request without a body, on the daemon's socket.
    pub fn http(&self, method: &str, path: &str) -> io::Result<Response> {
        let paths = self.existing_paths().ok_or(io::ErrorKind::NotFound)?;
        let mut socket = UnixStream::connect(paths.socket())?;
        socket.set_read_timeout(Some(DEADLINE))?;
        // In HTTP/1.0 the body is simply whatever comes before the end.
        let request = format!("{method} {path} HTTP/1.0\r\nHost: localhost\r\n\r\n");
        socket.write_all(request.as_bytes())?;
        let mut text = String::new();
        socket.read_to_string(&mut text)?;
        let (head, body) = text.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        let status = head.split(' ').nth(1).and_then(|code| code.parse().ok());
        Ok(Response { status: status.ok_or(io::ErrorKind::InvalidData)?, body: body.to_owned() })
    }

    /// The id of the daemon that answers now.
    pub fn daemon_pid(&self) -> Option<u32> {
        let status: Value =
            serde_json::from_str(&self.http("GET", "/v1/status").ok()?.body).ok()?;
        status["pid"].as_u64()?.try_into().ok()
    }

    pub fn daemon(&self) -> Option<Process> {
        Process::find(self.daemon_pid()?)
    }

    /// Sends SIGKILL and waits for the exit. Connected shims start another daemon at once.
    #[track_caller]
    pub fn kill_daemon(&self) {
        self.signal_daemon(Signal::KILL).expect("a daemon is running").await_exit();
    }

    /// Sends SIGTERM and waits for the exit.
    #[track_caller]
    pub fn terminate_daemon(&self) {
        self.signal_daemon(Signal::TERM).expect("a daemon is running").await_exit();
    }

    /// Ends the daemon and deletes its cache, so that the next one has only the journal.
    #[track_caller]
    pub fn lose_cache(&self) {
        self.terminate_daemon();
        for file in ["cache.db", "cache.db-wal", "cache.db-shm"] {
            let _ = fs::remove_file(self.state().join(file));
        }
    }

    /// Signals the daemon, if one answers, and does not wait.
    pub fn signal_daemon(&self, signal: Signal) -> Option<Process> {
        let daemon = self.daemon()?;
        self.orphans.lock().extend(daemon.descendants().into_iter().chain([daemon]));
        daemon.signal(signal);
        Some(daemon)
    }

    /// Like `paths`, but creates no state folder.
    fn existing_paths(&self) -> Option<&Paths> {
        if self.paths.get().is_none() && self.state().is_absolute() && self.state().exists() {
            let _ = self.paths.set(Paths::prepare_at(&self.state()).ok()?);
        }
        self.paths.get()
    }
}

impl Default for World {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // Lets a start that is under way finish, so that its daemon is found, and bars any other.
        let _no_starts = self.existing_paths().map(StartLock::take);
        for child in self.children.lock().iter().filter_map(Weak::upgrade) {
            Spawned(child).kill();
        }
        let daemon = self.signal_daemon(Signal::KILL);
        for process in self.orphans.lock().iter().chain(&daemon) {
            process.signal(Signal::KILL);
            poll(|| (!process.is_alive()).then_some(()));
        }
        if let Some(paths) = self.paths.get() {
            // A long home path puts the socket outside the folder.
            let _ = fs::remove_file(paths.socket());
        }
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = command.output().expect("the program starts");
        let text = |bytes| String::from_utf8(bytes).expect("the program prints UTF-8");
        Self { status, stdout: text(stdout), stderr: text(stderr) }
    }

    /// The output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.status.success(), "the command failed: {self:#?}");
        self.stdout
    }

    /// The error output of a command that must have failed.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(!self.status.success(), "the command succeeded: {self:#?}");
        self.stderr
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).expect("the command prints JSON")
    }
}

impl Response {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect("the body is JSON")
    }
}

/// The tests that run at once share one process, and some of them open hundreds of sockets.
fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(DESCRIPTORS, |most| most.min(DESCRIPTORS));
    let current = current.map(|now| now.max(wanted));
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).expect("it is within the hard limit");
}

/// A port that refuses connections. One open connection keeps other tests from being given it.
fn dead_port() -> io::Result<(u16, [TcpStream; 2])> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let client = TcpStream::connect(address)?;
    Ok((address.port(), [client, listener.accept()?.0]))
}
