//! The steps by which a job's state was decided, for `roomd show -v`.
//!
//! Each rule adds its own step at the moment that it applies, so the steps cannot differ from the
//! decision. They hold ids, numbers and roomd's own words, and no text from the thread.

use std::cell::RefCell;

use crate::jobs::State;

#[derive(Default)]
pub struct Explanation(RefCell<Vec<String>>);

impl Explanation {
    pub fn add(&self, step: String) {
        self.0.borrow_mut().push(step);
    }

    pub fn add_recorded_ending(&self, recorded: State, from_events: State, is_same: bool) {
        let (recorded, from_events): (&str, &str) = (recorded.into(), from_events.into());
        self.add(if is_same {
            format!("The journal has recorded the same ending: {recorded}.")
        } else {
            format!("The journal has recorded the ending {recorded}. That overrides the events, which now give {from_events}.")
        });
    }

    pub fn into_steps(self) -> Vec<String> {
        self.0.into_inner()
    }
}

/// Adds a formatted step, if the evidence has an explanation. Otherwise the arguments are not even
/// evaluated.
macro_rules! explain {
    ($evidence:expr, $($step:tt)+) => {
        if let Some(explanation) = $evidence.explanation {
            explanation.add(format!($($step)+));
        }
    };
}
pub(super) use explain;
