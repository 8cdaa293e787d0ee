//! Notices a daemon that is connected but no longer runs. The shim cannot know how long a call may
//! take, so while one is open it has the daemon show that it is alive.
//!
//! Silence is counted in ticks, not read from a clock. However long the shim itself was suspended,
//! that counts as one tick, and a daemon that slept with it has time to answer.

use std::time::{Duration, Instant};

use roomd_proto::handshake::HEARTBEAT;

use crate::session::Due;

/// Once every open call is this old, the daemon may be silent this long before it is asked. It
/// reports a wait's progress more often than that, so a long wait needs no pings.
const LONG_CALL: Duration = Duration::from_secs(10);

pub struct Watchdog {
    max_silent_ticks: u32,
    silent_ticks: u32,
    next_tick: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Wait,
    Ping,
    GiveUp,
}

impl Watchdog {
    pub fn new(max_silent_ticks: u32) -> Self {
        Self { max_silent_ticks, silent_ticks: 0, next_tick: None }
    }

    /// The daemon has sent something, or nothing is expected of it.
    pub fn reset(&mut self) {
        self.silent_ticks = 0;
        self.next_tick = None;
    }

    /// What to do now, while a reply is expected. The newest open call has lasted `shortest_wait`.
    pub fn check(&mut self, now: Instant, shortest_wait: Duration) -> Action {
        let latest = now + if shortest_wait < LONG_CALL { HEARTBEAT } else { LONG_CALL };
        let next_tick = self.next_tick.map_or(latest, |planned| planned.min(latest));
        self.next_tick = Some(next_tick);
        if now < next_tick {
            return Action::Wait;
        }
        self.next_tick = Some(now + HEARTBEAT);
        self.silent_ticks += 1;
        match self.silent_ticks {
            1 => Action::Ping,
            ticks if ticks >= self.max_silent_ticks => Action::GiveUp,
            _ => Action::Wait,
        }
    }

    pub fn due(&self) -> Due {
        self.next_tick.map_or(Due::Never, Due::At)
    }
}

#[cfg(test)]
mod tests {
    use super::Action::{GiveUp, Ping, Wait};
    use super::*;

    fn actions(watchdog: &mut Watchdog, start: Instant, seconds: &[u32]) -> Vec<Action> {
        let check = |&second| watchdog.check(start + HEARTBEAT * second, Duration::ZERO);
        seconds.iter().map(check).collect()
    }

    #[test]
    fn a_long_call_is_left_in_peace_until_a_new_one_is_made() {
        let (mut watchdog, start) = (Watchdog::new(4), Instant::now());
        let mut check = |second| watchdog.check(start + HEARTBEAT * second, LONG_CALL);
        assert_eq!([0, 9, 10, 11, 12, 13].map(&mut check), [Wait, Wait, Ping, Wait, Wait, GiveUp]);

        watchdog.reset();
        assert_eq!(watchdog.check(start, LONG_CALL), Wait);
        assert_eq!(actions(&mut watchdog, start, &[2, 3]), [Wait, Ping]);
    }

    #[test]
    fn silence_brings_one_ping_and_then_the_end() {
        let seen = actions(&mut Watchdog::new(4), Instant::now(), &[0, 1, 1, 2, 3, 4]);
        assert_eq!(seen, [Wait, Ping, Wait, Wait, Wait, GiveUp]);
    }

    #[test]
    fn a_night_asleep_counts_as_one_tick_and_an_answer_starts_the_count_again() {
        let (mut watchdog, start) = (Watchdog::new(4), Instant::now());
        assert_eq!(actions(&mut watchdog, start, &[0, 1, 30_000]), [Wait, Ping, Wait]);
        watchdog.reset();
        assert_eq!(watchdog.due(), Due::Never);
        assert_eq!(actions(&mut watchdog, start, &[30_001, 30_002, 30_003]), [Wait, Ping, Wait]);
    }
}
