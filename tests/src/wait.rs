//! Waiting for a condition, never for a fixed time.

use std::thread;
use std::time::{Duration, Instant};

/// How long the harness waits for anything. Only a failing test takes this long.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Polls until `condition` holds. `what` completes "gave up waiting until ...".
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    eventually_some(what, || condition().then_some(()));
}

/// Polls until `probe` has a value, and returns it.
#[track_caller]
pub fn eventually_some<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(probe) {
        Some(value) => value,
        None => panic!("gave up waiting until {what}"),
    }
}

/// For clean-up, which must not panic.
pub(crate) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let found = probe();
        if found.is_some() || began.elapsed() > DEADLINE {
            return found;
        }
        let pause = began.elapsed() / 10;
        thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}
