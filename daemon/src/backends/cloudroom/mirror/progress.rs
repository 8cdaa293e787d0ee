//! How the reads of one thread are going: whether Cloudroom still answers, and how often to poll.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use crate::core::{Code, Error, Result};

/// A read gets at least this long, even if its caller has already waited for something else.
const SHORTEST_WAIT: Duration = Duration::from_millis(250);
const POLL_FASTEST: Duration = Duration::from_millis(250);
const POLL_SLOWEST: Duration = Duration::from_secs(5);

pub(super) struct ReadProgress(Mutex<Times>);

struct Times {
    /// While a read runs: when it began, or last had an answer.
    waiting_since: Option<Instant>,
    answered_at: Option<Instant>,
    /// When a read last found something new.
    news_at: Instant,
}

/// Marks a read as running until it is dropped.
pub(super) struct ReadGuard<'a>(&'a ReadProgress);

impl Drop for ReadGuard<'_> {
    fn drop(&mut self) {
        self.0.0.lock().waiting_since = None;
    }
}

impl ReadProgress {
    pub fn new() -> Self {
        Self(Mutex::new(Times { waiting_since: None, answered_at: None, news_at: Instant::now() }))
    }

    pub fn begin_read(&self) -> ReadGuard<'_> {
        self.0.lock().waiting_since = Some(Instant::now());
        ReadGuard(self)
    }

    pub fn note_answer(&self) {
        let mut times = self.0.lock();
        times.answered_at = Some(Instant::now());
        if times.waiting_since.is_some() {
            times.waiting_since = times.answered_at;
        }
    }

    pub fn note_news(&self) {
        self.0.lock().news_at = Instant::now();
    }

    /// The longer nothing has happened, the less often the thread is polled.
    pub fn poll_interval(&self) -> Duration {
        (self.0.lock().news_at.elapsed() / 4).clamp(POLL_FASTEST, POLL_SLOWEST)
    }

    /// Drops `read` once Cloudroom has given no answer for `limit`. The caller began to wait at
    /// `since`.
    pub async fn unless_stalled<T>(
        &self,
        limit: Duration,
        since: Instant,
        read: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let stall = async {
            let began = Instant::now();
            sleep_until((since + limit).max(began + SHORTEST_WAIT)).await;
            // A long history takes many answers, and each shows that Cloudroom works.
            loop {
                let answered_at = self.0.lock().answered_at;
                match answered_at {
                    Some(at) if at > began && at.elapsed() < limit => sleep_until(at + limit).await,
                    _ => break,
                }
            }
        };
        tokio::select! {
            biased;
            answer = read => answer,
            () = stall => Err(stalled()),
        }
    }

    /// Returns when a read has had no answer for `limit`, whoever began it.
    pub async fn until_stalled(&self, limit: Duration) -> Error {
        loop {
            let waiting_since = self.0.lock().waiting_since;
            match waiting_since {
                Some(at) if at.elapsed() >= limit => return stalled(),
                Some(at) => sleep_until(at + limit).await,
                None => sleep(limit).await,
            }
        }
    }
}

pub fn stalled() -> Error {
    Error::new(Code::Timeout, "Cloudroom is not answering.")
}
