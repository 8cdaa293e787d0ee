//! Time. The wall clock dates what is stored and shown, but anyone may set it, forward or back.
//! How long ago something was is measured with a [`Moment`] wherever this daemon saw it happen.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

/// Milliseconds since the Unix epoch, as Cloudroom and the stores count time.
pub type Millis = i64;

/// Cannot be set, and unlike `Instant` goes on while the machine sleeps.
#[cfg(target_os = "linux")]
const UPTIME: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const UPTIME: ClockId = ClockId::Monotonic;

/// Routine time synchronisation sets a clock back by less than this.
const CORRECTION: Duration = Duration::from_mins(1);

/// After the wall clock is changed, its new time is trusted once it has held for this long.
const TRUSTED_AFTER: Duration = Duration::from_hours(24);
const READ_EVERY: Duration = Duration::from_hours(1);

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

/// Zero if `then` is still to come.
pub fn since(then: Millis) -> Duration {
    between(then, now())
}

/// Whether something that was given `lifetime` still holds. With more than that left, the clock has
/// been set back, and its true age is not known.
pub fn is_unexpired(expires_at: Millis, lifetime: Duration) -> bool {
    now() < expires_at && expires_at <= after(lifetime + CORRECTION)
}

/// Such as `2027-01-04T18:19:06Z`.
pub fn format(at: Millis) -> String {
    format!("{:.0}", jiff::Timestamp::from_millisecond(at).unwrap_or_default())
}

fn between(earlier: Millis, later: Millis) -> Duration {
    Duration::from_millis(later.saturating_sub(earlier).try_into().unwrap_or(0))
}

/// A point in time by both the wall clock and the machine's uptime.
#[derive(Clone, Copy)]
pub struct Moment {
    wall: Millis,
    uptime: Duration,
}

impl Moment {
    pub fn now() -> Self {
        Self { wall: now(), uptime: clock_gettime(UPTIME).try_into().unwrap_or_default() }
    }

    pub fn elapsed(self) -> Duration {
        self.until(Self::now())
    }

    /// The age of a timestamp stored before this moment, ignoring later changes of the wall clock.
    pub fn age_of(self, stored: Millis) -> Duration {
        between(stored, self.wall) + self.elapsed()
    }

    fn until(self, later: Self) -> Duration {
        later.uptime.saturating_sub(self.uptime)
    }
}

/// What time it may really be. The two differ for a day after the wall clock was set.
#[derive(Debug, PartialEq)]
pub struct Bounds {
    pub earliest: Millis,
    pub latest: Millis,
}

/// For what cannot be undone if the clock turns out to have been wrong, such as deleting old text.
pub fn bounds() -> Bounds {
    static READINGS: Mutex<Vec<Moment>> = Mutex::new(Vec::new());
    bounds_at(Moment::now(), &mut READINGS.lock())
}

/// A clock that has just been set ahead is not believed.
pub fn is_surely_older(then: Millis, age: Duration) -> bool {
    bounds().earliest - then > age.as_millis() as Millis
}

fn bounds_at(now: Moment, readings: &mut Vec<Moment>) -> Bounds {
    let mut bounds = Bounds { earliest: now.wall, latest: now.wall };
    for reading in readings.iter() {
        let implied = reading.wall + reading.until(now).as_millis() as Millis;
        bounds.earliest = bounds.earliest.min(implied);
        bounds.latest = bounds.latest.max(implied);
    }
    readings.retain(|reading| reading.until(now) < TRUSTED_AFTER);
    if readings.last().is_none_or(|last| last.until(now) >= READ_EVERY) {
        readings.push(now);
    }
    bounds
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Millis = 3_600_000;
    const YEAR: Millis = 8760 * HOUR;

    #[test]
    fn an_expiry_passes_by_either_clock() {
        let (minute, start) = (Duration::from_secs(60), Instant::now());
        let expiry = Expiry { wall: 60_000, steady: start + minute };
        assert!(!expiry.has_passed_at(59_999, start + minute / 2));
        assert!(expiry.has_passed_at(60_000, start), "the machine slept");
        assert!(expiry.has_passed_at(-3_600_000, start + minute), "the clock was set back");
    }

    #[test]
    fn a_clock_that_was_set_is_trusted_after_a_day() {
        for jump in [YEAR, -YEAR] {
            let mut readings = Vec::new();
            for hour in 0..30 {
                let real = 50 * YEAR + hour * HOUR;
                let wall = if hour == 0 { real } else { real + jump };
                let now = Moment { wall, uptime: Duration::from_hours(hour as u64) };
                let other = if hour <= 24 { real } else { wall };
                let expected = Bounds { earliest: wall.min(other), latest: wall.max(other) };
                assert_eq!(bounds_at(now, &mut readings), expected, "hour {hour}");
            }
        }
    }

    #[test]
    fn an_age_does_not_depend_on_how_the_clock_was_set_since() {
        for jump in [0, YEAR, -YEAR] {
            let then = Moment { wall: now() - jump, ..Moment::now() };
            assert_eq!(then.age_of(then.wall - HOUR).as_secs() / 60, 60);
            assert_eq!(then.age_of(then.wall + HOUR).as_secs() / 60, 0);
        }
    }
}
