//! Where a list or a search did not look, and why.

use serde::{Deserialize, Serialize};

use super::is_zero;
use crate::core::Error;
use crate::core::clock::Millis;
use crate::core::view::{self, Line, Render, View, inert};
use crate::words;

const REASON_CHARS: usize = 200;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gaps {
    /// Cloudroom could not be read, so this is what was last known.
    pub stale: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<Millis>,
    /// Threads that Cloudroom would not give, or gave in a form that cannot be read.
    #[serde(skip_serializing_if = "is_zero")]
    pub skipped_threads: usize,
    /// Threads whose events are still to be read, so their state and text are not known.
    #[serde(skip_serializing_if = "is_zero")]
    pub unread_threads: usize,
    /// How to get those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Why tasks and requests were left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal_error: Option<String>,
}

impl Gaps {
    pub fn note_outage(&mut self, outage: &Error) {
        self.stale = true;
        self.stale_reason = Some(reason(outage));
    }

    pub fn note_journal_error(&mut self, error: &Error) {
        self.journal_error = Some(reason(error));
    }

    /// Adds those of another page. Pages may count the same threads, so counts are not summed.
    pub fn merge(&mut self, other: Self) {
        self.stale |= other.stale;
        self.stale_reason = self.stale_reason.take().or(other.stale_reason);
        self.as_of = self.as_of.max(other.as_of);
        self.skipped_threads = self.skipped_threads.max(other.skipped_threads);
        self.unread_threads = self.unread_threads.max(other.unread_threads);
        self.note = self.note.take().or(other.note);
        self.journal_error = self.journal_error.take().or(other.journal_error);
    }

    pub fn is_empty(&self) -> bool {
        !self.stale
            && self.skipped_threads == 0
            && self.unread_threads == 0
            && self.journal_error.is_none()
    }

    fn stale_line(&self) -> Line {
        let reason = view::prose(self.stale_reason.as_deref().unwrap_or_default());
        match self.as_of {
            Some(at) => {
                words!["Cloudroom is not answering. This is as of ", view::time(at), ". ", reason]
            }
            None => words!["Cloudroom is not answering, so its threads may be missing. ", reason],
        }
    }
}

impl Render for Gaps {
    fn view(&self) -> View {
        let skipped = words![
            "Skipped at least ",
            view::count(self.skipped_threads, "thread"),
            " that could not be read. Try again, or look in the Cloudroom app."
        ];
        let unread = words![
            "The events of at least ",
            view::count(self.unread_threads, "thread"),
            " have not been read, so this may be incomplete. ",
            view::prose(self.note.as_deref().unwrap_or_default())
        ];
        let journal = |error| words!["Tasks and requests were left out: ", view::prose(error)];
        View::new()
            .line_if(self.stale.then(|| self.stale_line()))
            .line_if((self.skipped_threads > 0).then_some(skipped))
            .line_if((self.unread_threads > 0).then_some(unread))
            .line_if(self.journal_error.as_deref().map(journal))
    }
}

fn reason(error: &Error) -> String {
    inert::excerpt(error.message(), REASON_CHARS).into()
}
