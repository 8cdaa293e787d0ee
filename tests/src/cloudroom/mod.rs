//! A simulator of Cloudroom's local server: real HTTP and WebSocket on loopback, with scripted
//! turns, injectable faults and its own record of what really happened.
//!
//! ```
//! use roomd_tests::cloudroom::{Cloudroom, Fate, Turns, Variant};
//!
//! let cloudroom = Cloudroom::start(Variant::Newer);
//! cloudroom.set_turns(Turns::Hold);
//! let thread = cloudroom.add_thread("proj_personal");
//! thread.send("Add a test");
//! thread.complete("Added.");
//! assert_eq!(thread.instructions().last().unwrap().fate, Fate::Completed);
//! ```
//!
//! - `control` is what a test calls: [`Cloudroom`] and [`CloudThread`]. Every call is synchronous
//!   and has taken effect when it returns.
//! - `net` is the listener, guards, faults and WebSocket; `api` has the routes' handlers.
//! - `model` is the state behind them, under one lock.

mod api;
mod control;
mod model;
mod net;

pub use api::Route;
pub use control::{Autopilot, CloudThread, Cloudroom, NewThread};
pub use model::account::Plan;
pub use model::attachment::Attachment;
pub use model::catalog::Harness;
pub use model::checkout::Checkout;
pub use model::history::{SEEDED_EVENTS_PER_TURN, seeded_answer, seeded_prompt};
pub use model::ids::client_request_id;
pub use model::project::{PERSONAL, Project};
pub use model::record::{Fate, Instruction, Kind, Request, Stop};
pub use model::script::{Sandbox, Starts, Steers, Turns, answer_to};
pub use model::thread::Execution;
pub use model::trace::{Stage, Trace};
pub use model::work::{Background, Resume};
pub use model::workspace::{GitReads, Workspace};
pub use net::bad_json::{self, HALF_EMOJI};
pub use net::bad_rows::Defect;
pub use net::faults::{Fault, Gate};

/// Which generation of Cloudroom is simulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// No caller proof, message ids equal to their keys, no delivery lookup, no list filters.
    Older,
    Newer,
}

impl Variant {
    pub const ALL: [Variant; 2] = [Variant::Older, Variant::Newer];

    /// The variable that makes the simulated `room-cli` this variant, whatever the server is.
    pub fn cli_setting(self) -> (&'static str, &'static str) {
        match self {
            Variant::Older => ("SIM_CLI_VARIANT", "older"),
            Variant::Newer => ("SIM_CLI_VARIANT", "newer"),
        }
    }
}
