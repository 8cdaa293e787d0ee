//! Whether the copy of a thread may be served without asking Cloudroom.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::backends::cloudroom::is_outage;
use crate::backends::cloudroom::settings::TransportKind;
use crate::core::{Error, Result};

/// A change notice can be lost while the socket stays up. This leaves time to read the thread again
/// within 30 seconds.
pub(super) const MAX_AGE: Duration = Duration::from_secs(28);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Freshness {
    /// This daemon has not read the thread yet.
    Unread,
    /// The last read failed.
    Failed,
    /// The last read went through `room-cli`, which shows less than HTTP does.
    Partial,
    /// The thread has changed since the last read began.
    Changed,
    /// The last read is too old, or a job's state has changed with time alone.
    Expired,
    /// No change notice would arrive if the thread changed.
    Unwatched,
    Fresh,
}

#[derive(Clone)]
pub(super) struct LastRead {
    pub began: Instant,
    pub transport: TransportKind,
    pub outcome: Result<()>,
    /// When the thread has to be read again, even if no change notice has come.
    pub expires_at: Instant,
}

/// When a thread last changed, and when it was last read.
pub(super) struct ReadLog(Mutex<Log>);

struct Log {
    /// The last change notice, write, or gap in the notices.
    changed_at: Instant,
    last_read: Option<LastRead>,
    /// Notices were missed, or one reported a rewind or a question for the person.
    needs_thorough_read: bool,
}

impl ReadLog {
    pub fn new() -> Self {
        let log = Log { changed_at: Instant::now(), last_read: None, needs_thorough_read: true };
        Self(Mutex::new(log))
    }

    pub fn freshness(&self, is_watched: bool) -> Freshness {
        let log = self.0.lock();
        match &log.last_read {
            None => Freshness::Unread,
            Some(read) if read.outcome.is_err() => Freshness::Failed,
            Some(read) if read.transport == TransportKind::Cli => Freshness::Partial,
            Some(read) if read.began <= log.changed_at => Freshness::Changed,
            Some(read) if read.expires_at <= Instant::now() => Freshness::Expired,
            Some(_) if !is_watched => Freshness::Unwatched,
            Some(_) => Freshness::Fresh,
        }
    }

    pub fn note_change(&self) {
        self.0.lock().changed_at = Instant::now();
    }

    /// Notes a change that only a thorough read would find.
    pub fn note_hidden_change(&self) {
        let mut log = self.0.lock();
        log.changed_at = Instant::now();
        log.needs_thorough_read = true;
    }

    pub fn needs_thorough_read(&self) -> bool {
        self.0.lock().needs_thorough_read
    }

    /// A read that started at `began` has succeeded. It covers only the changes noted before then.
    pub fn note_caught_up(&self, began: Instant) {
        let mut log = self.0.lock();
        if log.changed_at < began {
            log.needs_thorough_read = false;
        }
    }

    pub fn note_read(&self, read: LastRead) {
        self.0.lock().last_read = Some(read);
    }

    pub fn last_read_at(&self) -> Option<Instant> {
        self.0.lock().last_read.as_ref().map(|read| read.began)
    }

    /// What the next poll is timed from.
    pub fn last_read_or_change(&self) -> Instant {
        let log = self.0.lock();
        log.last_read.as_ref().map_or(log.changed_at, |read| read.began)
    }

    /// A thread that has never been read has expired already.
    pub fn expires_at(&self) -> Instant {
        let log = self.0.lock();
        log.last_read.as_ref().map_or(log.changed_at, |read| read.expires_at)
    }

    /// The error of the last read, if Cloudroom could not be read.
    pub fn outage(&self) -> Option<Error> {
        self.0.lock().last_read.as_ref()?.outcome.clone().err().filter(is_outage)
    }

    /// The outcome of a read that began after `since`, if it also holds for a caller that uses
    /// `transport`. `room-cli` shows less than HTTP, and one agent's may fail where another's works.
    pub fn shared_outcome(&self, since: Instant, transport: TransportKind) -> Option<Result<()>> {
        let log = self.0.lock();
        let read = log.last_read.as_ref()?;
        let holds = match read.outcome {
            Ok(()) => read.transport == TransportKind::Http || transport == TransportKind::Cli,
            Err(_) => read.transport == TransportKind::Http && transport == TransportKind::Http,
        };
        if holds && read.began > since { Some(read.outcome.clone()) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Code;

    #[test]
    fn only_a_recent_http_read_of_a_watched_thread_is_fresh() {
        let log = ReadLog::new();
        assert_eq!(log.freshness(true), Freshness::Unread);
        let (now, second) = (Instant::now(), Duration::from_secs(1));
        let good = LastRead {
            began: now + second,
            transport: TransportKind::Http,
            outcome: Ok(()),
            expires_at: now + MAX_AGE,
        };
        let failure = Err(Error::new(Code::Timeout, "No answer."));
        for (read, is_watched, expected) in [
            (good.clone(), true, Freshness::Fresh),
            (good.clone(), false, Freshness::Unwatched),
            (LastRead { outcome: failure, ..good.clone() }, true, Freshness::Failed),
            (LastRead { transport: TransportKind::Cli, ..good.clone() }, true, Freshness::Partial),
            (LastRead { began: now - second, ..good.clone() }, true, Freshness::Changed),
            (LastRead { expires_at: now, ..good.clone() }, true, Freshness::Expired),
        ] {
            log.note_read(read);
            assert_eq!(log.freshness(is_watched), expected);
        }
    }
}
