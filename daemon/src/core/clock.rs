//! Wall-clock time, which unlike `Instant` goes on while the machine sleeps.

use std::time::{Duration, Instant};

/// Milliseconds since the Unix epoch, as Cloudroom and the stores count time.
pub type Millis = i64;

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

pub fn ago(span: Duration) -> Millis {
    now() - span.as_millis() as Millis
}

pub fn after(span: Duration) -> Millis {
    now() + span.as_millis() as Millis
}

/// A time limit that holds both when the machine sleeps and when its clock is set back.
#[derive(Clone, Copy)]
pub struct Expiry {
    wall: Millis,
    steady: Instant,
}

impl Expiry {
    pub fn after(span: Duration) -> Self {
        Self { wall: after(span), steady: Instant::now() + span }
    }

    pub fn has_passed(self) -> bool {
        self.has_passed_at(now(), Instant::now())
    }

    fn has_passed_at(self, wall: Millis, steady: Instant) -> bool {
        wall >= self.wall || steady >= self.steady
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_passes_by_either_clock() {
        let (minute, start) = (Duration::from_secs(60), Instant::now());
        let expiry = Expiry { wall: 60_000, steady: start + minute };
        assert!(!expiry.has_passed_at(59_999, start + minute / 2));
        assert!(expiry.has_passed_at(60_000, start), "the machine slept");
        assert!(expiry.has_passed_at(-3_600_000, start + minute), "the clock was set back");
    }
}
