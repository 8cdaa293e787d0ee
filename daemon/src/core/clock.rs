//! Wall-clock time, which unlike `Instant` goes on while the machine sleeps.

use std::time::Duration;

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
