//! The choices a test makes about how remote agents behave.

use std::time::Duration;

use super::checkout::Checkout;

#[derive(Default)]
pub struct Script {
    pub turns: Turns,
    pub starts: Starts,
    pub steers: Steers,
    pub work: Option<Edits>,
}

/// What a turn with a given prompt does to a real checkout.
pub type Edits = Box<dyn Fn(&Checkout, &str) + Send>;

/// What happens to a turn once it has begun.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Turns {
    /// It completes at once, with [`answer_to`] its prompt.
    #[default]
    Instant,
    /// It runs until the test ends it, or something stops it.
    Hold,
    /// It completes after this long, with [`answer_to`] its prompt.
    After(Duration),
}

/// What happens to a thread that is waiting for its sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Starts {
    #[default]
    Succeed,
    /// It stays `pending` until another choice is made.
    Hold,
    /// The start fails, and sends are refused until it is retried.
    Fail,
    /// It fails likewise, and reads `authRequired`: the person has not signed in to the provider.
    NeedSignIn,
}

/// What the remote agent does with a steer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Steers {
    #[default]
    Apply,
    /// The sender is told `sent`, and the text is queued under a `queued-` key.
    Refuse,
    /// As Claude Code may: the rows say that the running turn took it, but it runs in the next
    /// `auto_*` turn.
    Late,
}

/// The state of one thread's sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sandbox {
    #[default]
    Ready,
    /// Slow, with no error to show for it. Messages, steers and stops are saved and answered but
    /// not acted on, and a turn that the test ends leaves the status `active`.
    Stalled,
    /// As `Stalled`, because its agent is restarting. The status is `starting` until a send.
    Restarting,
    /// As `Stalled`, but the thread reads `reconnecting` and whatever must wait for it gets a 503.
    Unreachable,
    /// The status is forced to `idle` and a running turn is left open for good. A send wakes it.
    Asleep,
}

/// The answer that a turn gives unless the test supplies one.
pub fn answer_to(prompt: &str) -> String {
    format!("Done: {prompt}")
}
