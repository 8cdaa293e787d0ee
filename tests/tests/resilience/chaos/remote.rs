//! The remote agents of the slow jobs. They talk, write bad rows, and end their turns in every way.

use parking_lot::Mutex;
use roomd_tests::cloudroom::{Cloudroom, Defect, HALF_EMOJI};

use crate::*;

/// Every text that makes its event unreadable begins with this.
pub const BAD_ROW: &str = "Bad row";

const DEFECTS: [Defect; 4] =
    [Defect::WrongType("type"), Defect::TooDeep, Defect::TooLarge, Defect::ServerError];

pub struct RemoteAgents {
    /// The threads whose turns are still running.
    threads: Mutex<Vec<CloudThread>>,
}

impl RemoteAgents {
    pub fn new(cloudroom: &Cloudroom) -> Self {
        for defect in DEFECTS {
            cloudroom.damage_events(&[&text_with(defect)], defect);
        }
        Self { threads: Mutex::default() }
    }

    /// Takes over the running turn of a thread.
    pub fn take_over(&self, thread: CloudThread) {
        thread.say("This is not the answer yet.");
        self.threads.lock().push(thread);
    }

    /// Each agent calls a tool, and some then end their turns.
    pub fn step(&self, rng: &mut fastrand::Rng) {
        self.threads.lock().retain(|thread| {
            thread.call_tool("bash", json!({}), &random_text(rng));
            let goes_on = rng.bool();
            if !goes_on {
                end_turn(thread, rng);
            }
            goes_on
        });
    }

    pub fn end_all(&self, rng: &mut fastrand::Rng) {
        for thread in self.threads.lock().drain(..) {
            end_turn(&thread, rng);
        }
    }
}

fn end_turn(thread: &CloudThread, rng: &mut fastrand::Rng) {
    match rng.u8(..6) {
        0 => thread.fail("The build broke"),
        1 => thread.stop(),
        _ => thread.complete(&format!("{} in {}", random_text(rng), thread.id)),
    }
}

fn random_text(rng: &mut fastrand::Rng) -> String {
    match rng.u8(..4) {
        0 => text_with(rng.choice(DEFECTS).unwrap()),
        1 => format!("Cut {HALF_EMOJI}"),
        _ => "Fine".to_owned(),
    }
}

fn text_with(defect: Defect) -> String {
    // Quotes would be escaped in the event's JSON.
    format!("{BAD_ROW}: {defect:?}").replace('"', "")
}
