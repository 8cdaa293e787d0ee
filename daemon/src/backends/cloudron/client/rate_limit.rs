//! The rate limit, which all connections to one server share.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// A second's requests may go at once.
const BURST: Duration = Duration::from_secs(1);

/// For each server, when the last of its requests would be sent if all were evenly spaced.
#[derive(Default)]
pub struct RateLimiter(Mutex<HashMap<String, Instant>>);

impl RateLimiter {
    pub async fn wait(&self, server: &str, per_second: u32) {
        let pause = self.reserve(server, per_second, Instant::now());
        // Even a sleep of nothing lasts until the timer's next millisecond.
        if !pause.is_zero() {
            sleep(pause).await;
        }
    }

    fn reserve(&self, server: &str, per_second: u32, now: Instant) -> Duration {
        let mut servers = self.0.lock();
        let booked_until = servers.entry(server.to_owned()).or_insert(now);
        *booked_until = now.max(*booked_until) + Duration::from_secs(1) / per_second;
        (*booked_until - now).saturating_sub(BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_goes_at_once_and_the_rest_evenly() {
        let (limiter, now) = (RateLimiter::default(), Instant::now());
        let pauses: Vec<_> = (0..6).map(|_| limiter.reserve("a", 4, now).as_millis()).collect();
        assert_eq!(pauses, [0, 0, 0, 0, 250, 500]);
        assert_eq!(limiter.reserve("b", 4, now), Duration::ZERO);
        assert_eq!(limiter.reserve("a", 4, now + Duration::from_secs(1)), Duration::ZERO);
    }
}
