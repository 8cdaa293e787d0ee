//! When to ask Cloudroom what became of a request that is in neither the queue nor a turn. A request
//! whose state stays `unknown` gets no ending, so without a limit it would be looked up for ever.

use std::time::Duration;

use tokio::time::Instant;

use crate::backends::cloudroom::model::Delivery;
use crate::core::clock::{self, Millis};
use crate::core::journal::Stage;

/// After this long, an attempt is taken to be no longer on its way to Cloudroom or to the sandbox.
const IN_FLIGHT_AT_MOST: Duration = Duration::from_mins(10);

/// A message that has just left the queue may be recorded as failed or cancelled a moment later.
const RECORDED_WITHIN: Duration = Duration::from_mins(1);

/// The lookups for a request's latest attempt.
pub(super) struct Lookups {
    stage: Stage,
    attempted_at: Millis,
    known_since: Instant,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    NotAsked,
    Asked,
    /// Every answer from this moment on has left the state unknown.
    UnknownSince(Instant),
    /// The last answer cannot change.
    Final,
}

impl Lookups {
    pub fn new(stage: Stage, attempted_at: Millis) -> Self {
        Self { stage, attempted_at, known_since: Instant::now(), progress: Progress::NotAsked }
    }

    /// A new attempt or a new outcome makes the earlier answers obsolete.
    pub fn note_attempt(&mut self, stage: Stage, attempted_at: Millis) {
        if stage != self.stage || attempted_at != self.attempted_at {
            *self = Self::new(stage, attempted_at);
        }
    }

    /// Notes the answer of a read that started at `began`, and whether it left the state unknown.
    pub fn note_answer(&mut self, began: Instant, answer: &Delivery, is_unknown: bool) {
        if began <= self.known_since {
            return;
        }
        if !is_unknown {
            self.progress = Progress::Asked;
            return;
        }
        let since = match self.progress {
            Progress::UnknownSince(since) => since,
            _ => began,
        };
        let is_final = match answer {
            Delivery::NeverSaved => self.stage == Stage::Done || self.is_old(),
            _ => self.is_old() && began - since >= RECORDED_WITHIN,
        };
        self.progress = if is_final { Progress::Final } else { Progress::UnknownSince(since) };
    }

    pub fn is_final(&self) -> bool {
        self.progress == Progress::Final
    }

    /// Whether the first lookup can wait until the events have been read.
    pub fn can_wait(&self) -> bool {
        self.progress == Progress::NotAsked && self.is_old()
    }

    fn is_old(&self) -> bool {
        clock::since(self.attempted_at) > IN_FLIGHT_AT_MOST
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookups_end_once_no_attempt_can_change_the_answer() {
        let (recent, old) = (clock::now(), clock::ago(2 * IN_FLIGHT_AT_MOST));
        for (stage, attempted_at, answer, is_unknown, is_final) in [
            (Stage::Done, recent, Delivery::NeverSaved, true, true),
            (Stage::Done, recent, Delivery::NotKnown, true, false),
            (Stage::Done, old, Delivery::NotKnown, true, true),
            (Stage::Done, old, Delivery::NotKnown, false, false),
            (Stage::Unknown, recent, Delivery::NeverSaved, true, false),
            (Stage::Unknown, old, Delivery::NeverSaved, true, true),
        ] {
            let mut lookups = Lookups::new(stage, attempted_at);
            lookups.note_answer(lookups.known_since, &answer, is_unknown);
            assert!(!lookups.is_final(), "the read began before the attempt was known");

            let first = Instant::now() + Duration::from_secs(1);
            lookups.note_answer(first, &answer, is_unknown);
            assert_eq!(lookups.is_final(), is_final && answer == Delivery::NeverSaved);

            lookups.note_answer(first + RECORDED_WITHIN, &answer, is_unknown);
            lookups.note_attempt(stage, attempted_at);
            assert_eq!(lookups.is_final(), is_final, "{stage:?} {attempted_at} {answer:?}");

            lookups.note_attempt(stage, recent + 1);
            assert!(!lookups.is_final(), "it was sent again");
        }
    }
}
