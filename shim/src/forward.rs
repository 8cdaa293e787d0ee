//! Moves bytes between the standard streams, the [`Session`] and the daemon's socket.
//!
//! One thread polls all three and blocks on none, so neither side can stall the other. Only
//! reconnecting, which may take long, happens on a second thread.

use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use roomd_proto::handshake::{CLOCK_STEP, MAX_MISSED_HEARTBEATS};
use roomd_proto::sys::{HANG_UP_CHECK, PIPE_WRITE_BYTES, Stream};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::stdio::{stdin, stdout};

use crate::session::{Due, Session};
use crate::watchdog::{Action, Watchdog};
use crate::{Client, Error, Link};

const READ_BYTES: usize = 16 << 10;

enum Daemon {
    Connected {
        client: Client,
        connection: Connection,
    },
    /// `done` reaches its end when the thread does.
    Connecting {
        thread: JoinHandle<(Client, Result<Link, Error>)>,
        done: PipeReader,
    },
    Disconnected(Client),
}

struct Connection {
    socket: Stream,
    pid: u32,
    watchdog: Watchdog,
    opened: Instant,
    /// When the daemon was last told the time.
    clock_sent: Option<Instant>,
}

/// What `poll` found ready.
#[derive(Default)]
struct Ready {
    stdin: bool,
    stdout: bool,
    daemon: bool,
    client_gone: bool,
}

/// Forwards until the client's input ends or nobody reads its output.
pub fn run(client: Client, link: Option<Link>) -> io::Result<()> {
    let mut session = Session::new(Instant::now());
    let mut daemon = match link {
        Some(link) => Daemon::from_link(client, link, &mut session)?,
        None => Daemon::Disconnected(client),
    };
    let mut buffer = [0; READ_BYTES];
    loop {
        let now = Instant::now();
        daemon = daemon.watch(&mut session, now);
        let (exit_due, connect_due) = (session.exit_due(), daemon.connect_due(&session));
        if exit_due.is_due(now) {
            return Ok(());
        }
        if connect_due.is_due(now) {
            daemon = daemon.start_connecting()?;
            continue;
        }
        let ready = wait(&session, &daemon, exit_due.min(connect_due).min(daemon.watch_due()))?;
        if ready.client_gone {
            return Ok(());
        }
        // Input comes first, so that a cancellation is known before the reply that it crossed.
        if ready.stdin {
            match rustix::io::read(stdin(), &mut buffer) {
                Err(Errno::INTR | Errno::AGAIN) => {}
                Ok(0) | Err(_) => session.client_ended(Instant::now()),
                Ok(count) => {
                    daemon.send_clock(&mut session, Instant::now());
                    session.client_sent(&buffer[..count]);
                }
            }
        }
        if ready.stdout {
            // Making standard output non-blocking would change it for all who share it.
            let bytes = session.for_client();
            match rustix::io::write(stdout(), &bytes[..bytes.len().min(PIPE_WRITE_BYTES)]) {
                Err(Errno::INTR | Errno::AGAIN) => {}
                Err(_) => return Ok(()),
                Ok(count) => session.written_to_client(count),
            }
        }
        if ready.daemon {
            daemon = daemon.receive(&mut session, &mut buffer)?;
        }
        daemon.send(&mut session);
    }
}

fn wait(session: &Session, daemon: &Daemon, until: Due) -> io::Result<Ready> {
    let when = |wanted, flags| if wanted { flags } else { PollFlags::empty() };
    let writing = !session.for_client().is_empty();
    // Standard output is always watched, as its hang-up means that the client has died.
    let mut watched = vec![PollFd::from_borrowed_fd(stdout(), when(writing, PollFlags::OUT))];
    let mut watch = |fd, flags: PollFlags| {
        if flags.is_empty() {
            return None;
        }
        watched.push(PollFd::from_borrowed_fd(fd, flags));
        Some(watched.len() - 1)
    };
    let input = watch(stdin(), when(session.listens_to_client(), PollFlags::IN));
    let link = daemon.descriptor().and_then(|fd| {
        let reading = when(session.listens_to_daemon(), PollFlags::IN);
        watch(fd, reading | when(!session.for_daemon().is_empty(), PollFlags::OUT))
    });

    let timeout = until.left(Instant::now()).into_iter().chain(HANG_UP_CHECK).min();
    let timeout = timeout.and_then(|left| Timespec::try_from(left).ok());
    match rustix::event::poll(&mut watched, timeout.as_ref()) {
        Ok(0) => return Ok(Ready { client_gone: has_output_hung_up(), ..Ready::default() }),
        Ok(_) => {}
        Err(Errno::INTR) => return Ok(Ready::default()),
        Err(cause) => return Err(cause.into()),
    }
    let readable = |at: usize| !watched[at].revents().difference(PollFlags::OUT).is_empty();
    Ok(Ready {
        stdin: input.is_some_and(readable),
        stdout: writing && !watched[0].revents().is_empty(),
        daemon: link.is_some_and(readable),
        client_gone: is_hang_up(&watched[0]),
    })
}

/// Asks without waiting. Every system answers this for a descriptor that is watched for writing.
fn has_output_hung_up() -> bool {
    let mut output = [PollFd::from_borrowed_fd(stdout(), PollFlags::OUT)];
    rustix::event::poll(&mut output, Some(&Timespec::default())).is_ok() && is_hang_up(&output[0])
}

fn is_hang_up(polled: &PollFd) -> bool {
    polled.revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

impl Daemon {
    fn from_link(client: Client, link: Link, session: &mut Session) -> io::Result<Self> {
        link.writer.set_nonblocking(true)?;
        session.connected(link.greeting.version, Instant::now());
        session.daemon_sent(link.reader.buffer());
        let connection = Connection {
            socket: link.writer,
            pid: link.greeting.pid,
            watchdog: Watchdog::new(link.max_missed_heartbeats.unwrap_or(MAX_MISSED_HEARTBEATS)),
            opened: link.opened,
            clock_sent: None,
        };
        Ok(Self::Connected { client, connection })
    }

    /// Hangs up on a daemon that has gone silent. If it wakes, that cancels what it has not sent.
    fn watch(self, session: &mut Session, now: Instant) -> Self {
        let Self::Connected { client, mut connection } = self else { return self };
        if !session.expects_reply() {
            connection.watchdog.reset();
            return Self::Connected { client, connection };
        }
        match connection.watchdog.check(now, session.shortest_wait(now)) {
            Action::Wait => {}
            Action::Ping => session.ping(),
            Action::GiveUp => {
                session.disconnected(false, now);
                session.unreachable(&Error::Stuck(connection.pid).to_string(), now);
                return Self::Disconnected(client);
            }
        }
        Self::Connected { client, connection }
    }

    fn watch_due(&self) -> Due {
        match self {
            Self::Connected { connection, .. } => connection.watchdog.due(),
            _ => Due::Never,
        }
    }

    /// A burst of calls shares one such line.
    fn send_clock(&mut self, session: &mut Session, now: Instant) {
        if let Self::Connected { connection, .. } = self
            && connection.clock_sent.is_none_or(|told| now - told >= CLOCK_STEP)
        {
            connection.clock_sent = Some(now);
            session.send_clock(now - connection.opened);
        }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Connected { connection, .. } => Some(connection.socket.as_fd()),
            Self::Connecting { done, .. } => Some(done.as_fd()),
            Self::Disconnected(_) => None,
        }
    }

    fn connect_due(&self, session: &Session) -> Due {
        match self {
            Self::Disconnected(_) => session.connect_due(),
            _ => Due::Never,
        }
    }

    fn start_connecting(self) -> io::Result<Self> {
        let Self::Disconnected(mut client) = self else { return Ok(self) };
        let (done, working) = io::pipe()?;
        let thread = thread::Builder::new().spawn(move || {
            let _working = working;
            let link = client.connect();
            (client, link)
        })?;
        Ok(Self::Connecting { thread, done })
    }

    fn receive(self, session: &mut Session, buffer: &mut [u8]) -> io::Result<Self> {
        match self {
            Self::Connected { client, mut connection } => {
                match connection.socket.read(buffer) {
                    Ok(count @ 1..) => {
                        connection.watchdog.reset();
                        session.daemon_sent(&buffer[..count]);
                    }
                    Err(cause) if is_transient(&cause) => {}
                    Ok(0) | Err(_) => {
                        // A daemon removes its socket only when it was told to exit.
                        let dismissed = !client.paths.socket().exists();
                        session.disconnected(dismissed, Instant::now());
                        return Ok(Self::Disconnected(client));
                    }
                }
                Ok(Self::Connected { client, connection })
            }
            Self::Connecting { thread, .. } => match thread.join() {
                Ok((client, Ok(link))) => Self::from_link(client, link, session),
                Ok((client, Err(cause))) => {
                    session.unreachable(&cause.to_string(), Instant::now());
                    Ok(Self::Disconnected(client))
                }
                Err(panic) => std::panic::resume_unwind(panic),
            },
            away @ Self::Disconnected(_) => Ok(away),
        }
    }

    fn send(&mut self, session: &mut Session) {
        let Self::Connected { connection, .. } = self else { return };
        while !session.for_daemon().is_empty() {
            match connection.socket.write(session.for_daemon()) {
                Ok(count) => session.written_to_daemon(count, Instant::now()),
                Err(cause) if is_transient(&cause) => return,
                // Its last replies may still be unread, so the connection stays until they are.
                Err(_) => return session.daemon_stopped_reading(),
            }
        }
    }
}

fn is_transient(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
