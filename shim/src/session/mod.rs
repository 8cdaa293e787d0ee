//! One agent's MCP session, which outlives any daemon. It takes bytes and events, and says what to
//! write and when to reconnect. It does no I/O and reads no clock.
//!
//! Every request goes to the daemon under an id of the shim's own, used once and kept on a resend.
//! The daemon derives a call's tag from that id, so a resent write is a replay. A reply to an id
//! that is not open, because it was cancelled or was the shim's own, is dropped.

mod check;
mod frame;
mod from_client;
mod from_daemon;
mod json;
mod messages;
mod outbox;
mod request;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::{Duration, Instant};

use roomd_proto::Version;
use roomd_proto::limits::{CRASH_WINDOW, LINE_BYTES, MAX_CRASHES};

use self::frame::Framer;
use self::outbox::Outbox;
use self::request::{Kind, Request};

/// How many receipts are handed to a new daemon, in case the old one died before saving them.
const RECEIPTS: usize = 32;

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A daemon that did start gets work done between its crashes, such as starting a batch's jobs.
const LONGEST_BACKOFF_AFTER_CRASH: Duration = Duration::from_secs(1);

/// How long open requests may delay the exit. A tool call may take an hour, so it gets a moment.
/// The daemon answers anything else at once, so only a stalled one uses up the longer grace.
const CALL_GRACE: Duration = Duration::from_millis(500);
const GRACE: Duration = Duration::from_secs(5);

const UNAVAILABLE: &str = "daemon_unavailable";

/// When something should happen. Earlier is less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    Now,
    At(Instant),
    Never,
}

impl Due {
    pub fn left(self, now: Instant) -> Option<Duration> {
        match self {
            Self::Now => Some(Duration::ZERO),
            Self::At(then) => Some(then.saturating_duration_since(now)),
            Self::Never => None,
        }
    }

    pub fn is_due(self, now: Instant) -> bool {
        self.left(now) == Some(Duration::ZERO)
    }
}

/// Which style of MCP the client speaks, with the message that tells a new daemon so.
enum Era {
    Unchosen,
    /// The `initialize` request that was accepted.
    Legacy(String),
    /// The `_meta` of a request that was accepted.
    Modern(String),
}

/// The state that is dropped when the connection to a daemon ends.
struct Connection {
    since: Instant,
    framer: Framer,
    /// A line's tag is the shim's id of a request.
    outbox: Outbox<u64>,
    /// The daemon's unanswered requests: its ids, by those that the client was given. Every daemon
    /// counts from zero, so a late answer would otherwise go to another question.
    questions: BTreeMap<u64, String>,
}

pub struct Session {
    framer: Framer,
    /// A line's tag is a receipt.
    outbox: Outbox<String>,
    input_ended: Option<Instant>,
    open: BTreeMap<u64, Request>,
    last_id: u64,
    era: Era,
    initialized: bool,
    receipts: VecDeque<String>,
    connection: Option<Connection>,
    /// The release of the latest daemon.
    release: Option<Version>,
    /// When to reconnect even though no request is waiting.
    retry: Due,
    backoff: Duration,
}

impl Session {
    pub fn new(now: Instant) -> Self {
        Self {
            framer: Framer::new(LINE_BYTES),
            outbox: Outbox::new(),
            input_ended: None,
            open: BTreeMap::new(),
            last_id: 0,
            era: Era::Unchosen,
            initialized: false,
            receipts: VecDeque::new(),
            connection: None,
            release: None,
            retry: Due::At(now + FIRST_BACKOFF),
            backoff: Duration::ZERO,
        }
    }

    /// A daemon has welcomed the shim: restores the era, then the receipts, then what is open.
    pub fn connected(&mut self, release: Version, now: Instant) {
        let mut outbox = Outbox::new();
        match &self.era {
            Era::Unchosen => {}
            Era::Legacy(initialize) => {
                outbox.push(initialize.clone());
                if self.initialized {
                    outbox.push(messages::initialized());
                }
                if self.release.as_ref() != Some(&release) {
                    self.outbox.push(messages::tools_changed(None));
                }
            }
            // Until its first real request, a connection discards notifications.
            Era::Modern(meta) => {
                self.last_id += 1;
                outbox.push(messages::modern_opener(self.last_id, meta));
            }
        }
        for receipt in &self.receipts {
            outbox.push(messages::delivered(receipt));
        }
        for (&id, request) in &self.open {
            if let Some(since) = request.first_written
                && matches!(request.kind, Kind::Call | Kind::FollowUp)
            {
                outbox.push(messages::resent(id, now - since));
            }
            outbox.push_tagged(request.line.clone(), Some(id));
            if request.kind == Kind::Initialize && self.initialized {
                outbox.push(messages::initialized());
            }
        }
        let (framer, questions) = (Framer::new(usize::MAX), BTreeMap::new());
        self.connection = Some(Connection { since: now, framer, outbox, questions });
        self.release = Some(release);
    }

    /// The connection has ended. A `dismissed` daemon is replaced only when a request needs one.
    pub fn disconnected(&mut self, dismissed: bool, now: Instant) {
        let Some(connection) = self.connection.take() else { return };
        for &id in connection.questions.keys() {
            self.outbox.push(messages::cancelled(id, "roomd restarted"));
        }
        for (_, request) in self.open.extract_if(.., |_, request| !request.should_resend(now)) {
            let cause = format!(
                "roomd's daemon ended {MAX_CRASHES} times in a row just after getting this request; \
                 see roomd.log in its state folder"
            );
            self.outbox.push(request.fail(UNAVAILABLE, &cause));
        }
        if now - connection.since >= CRASH_WINDOW {
            self.backoff = Duration::ZERO;
        }
        self.backoff = self.backoff.min(LONGEST_BACKOFF_AFTER_CRASH);
        let has_follow_up = self.open.values().any(|request| request.kind == Kind::FollowUp);
        self.retry = if dismissed && !has_follow_up { Due::Never } else { self.back_off(now) };
    }

    /// No daemon could be found or started, or the one that was connected is stuck.
    pub fn unreachable(&mut self, cause: &str, now: Instant) {
        let cause = format!("roomd is unavailable: {cause}");
        for (_, request) in self.open.extract_if(.., |_, request| request.is_awaited()) {
            self.outbox.push(request.fail(UNAVAILABLE, &cause));
        }
        self.backoff = self.backoff.max(FIRST_BACKOFF);
        self.retry = self.back_off(now);
    }

    /// When to look for a daemon, while there is none. A waiting request cannot make this spin:
    /// each failure answers it or counts against it.
    pub fn connect_due(&self) -> Due {
        if self.open.values().any(Request::is_awaited) { Due::Now } else { self.retry }
    }

    pub fn exit_due(&self) -> Due {
        let Some(ended) = self.input_ended else { return Due::Never };
        let awaited = self.open.values().filter(|request| request.is_awaited());
        let graces =
            awaited.map(|request| if request.kind == Kind::Call { CALL_GRACE } else { GRACE });
        let unwritten = !self.for_client().is_empty() || !self.for_daemon().is_empty();
        let longest_grace = if unwritten { Some(GRACE) } else { graces.max() };
        match longest_grace {
            Some(grace) => Due::At(ended + grace),
            None => Due::Now,
        }
    }

    pub fn listens_to_client(&self) -> bool {
        let daemon_keeps_up = self.connection.as_ref().is_none_or(|link| link.outbox.has_room());
        self.input_ended.is_none() && self.outbox.has_room() && daemon_keeps_up
    }

    pub fn listens_to_daemon(&self) -> bool {
        self.outbox.has_room()
    }

    /// Whether silence from the daemon would mean anything.
    pub fn expects_reply(&self) -> bool {
        self.listens_to_daemon() && self.open.values().any(Request::is_awaited)
    }

    /// How long the newest of the requests that the client waits for has been open.
    pub fn shortest_wait(&self, now: Instant) -> Duration {
        let newest = self.open.values().rfind(|request| request.is_awaited());
        newest.and_then(|request| request.first_written).map_or(Duration::ZERO, |since| now - since)
    }

    /// Asks the daemon for a sign of life. The client never sees the reply.
    pub fn ping(&mut self) {
        self.last_id += 1;
        self.send_to_daemon(messages::ping(self.last_id));
    }

    /// Tells the daemon when the calls that follow were made.
    pub fn send_clock(&mut self, since_connecting: Duration) {
        self.send_to_daemon(messages::clock(since_connecting));
    }

    pub fn for_client(&self) -> &[u8] {
        self.outbox.next()
    }

    pub fn for_daemon(&self) -> &[u8] {
        self.connection.as_ref().map_or(&[], |connection| connection.outbox.next())
    }

    /// This much of `for_client` has been written.
    pub fn written_to_client(&mut self, count: usize) {
        let Some(receipt) = self.outbox.advance(count) else { return };
        self.send_to_daemon(messages::delivered(&receipt));
        if self.receipts.len() == RECEIPTS {
            self.receipts.pop_front();
        }
        self.receipts.push_back(receipt);
    }

    /// This much of `for_daemon` has been written.
    pub fn written_to_daemon(&mut self, count: usize, now: Instant) {
        let id = self.connection.as_mut().and_then(|connection| connection.outbox.advance(count));
        if let Some(request) = id.and_then(|id| self.open.get_mut(&id)) {
            request.written(now);
        }
    }

    /// A write failed. Whatever still matters will be sent to the next daemon.
    pub fn daemon_stopped_reading(&mut self) {
        if let Some(connection) = &mut self.connection {
            connection.outbox = Outbox::new();
        }
    }

    /// Sends a request to the present daemon, and to each later one until it is answered.
    fn open_request(&mut self, id: u64, request: Request) {
        if let Some(connection) = &mut self.connection {
            connection.outbox.push_tagged(request.line.clone(), Some(id));
        }
        self.open.insert(id, request);
    }

    /// Sends a line to the present daemon only. It is not sent again after a restart.
    fn send_to_daemon(&mut self, line: String) {
        if let Some(connection) = &mut self.connection {
            connection.outbox.push(line);
        }
    }

    fn back_off(&mut self, now: Instant) -> Due {
        let next = (self.backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
        Due::At(now + mem::replace(&mut self.backoff, next))
    }
}
