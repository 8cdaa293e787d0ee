//! What the events say of one turn.

use crate::backends::cloudroom::history::{LifecycleEvent, LifecycleKind, Usage};
use crate::core::clock::Millis;
use crate::jobs::{State, Tokens};

pub struct Turn<'a> {
    pub id: &'a str,
    /// `None` if its start has not been read.
    pub started_at: Option<Millis>,
    /// The `seq` of its last message.
    pub answer: Option<u32>,
    /// An event that could not be read may have been its last message.
    pub is_answer_lost: bool,
    pub end: Option<TurnEnd<'a>>,
    /// The last `system/error` that goes with it.
    pub error: Option<&'a str>,
    /// Another turn has started since.
    pub is_overtaken: bool,
    /// One of the job's background tasks was stopped after this turn had ended.
    pub has_lost_task: bool,
    pub has_requested_child: bool,
    pub usage: Option<Usage>,
    /// The thread's running total before it began, if that is known.
    pub total_before: Option<Tokens>,
}

pub struct TurnEnd<'a> {
    pub seq: u32,
    pub at: Millis,
    pub state: State,
    pub error: Option<&'a str>,
}

impl<'a> Turn<'a> {
    pub fn new(id: &'a str, total_before: Option<Tokens>) -> Self {
        Self {
            id,
            started_at: None,
            answer: None,
            is_answer_lost: false,
            end: None,
            error: None,
            is_overtaken: false,
            has_lost_task: false,
            has_requested_child: false,
            usage: None,
            total_before,
        }
    }

    /// Only token use can follow its end.
    pub fn add(&mut self, event: &'a LifecycleEvent) {
        match &event.what {
            LifecycleKind::Usage(usage) => self.usage = Some(*usage),
            _ if self.end.is_some() => {}
            LifecycleKind::Started => self.started_at = self.started_at.or(Some(event.at)),
            LifecycleKind::ChildRequested => self.has_requested_child = true,
            LifecycleKind::Answered => {
                (self.answer, self.is_answer_lost) = (Some(event.row.seq), false)
            }
            LifecycleKind::Ended { state, error } => {
                let (seq, at, error) = (event.row.seq, event.at, error.as_deref());
                self.end = Some(TurnEnd { seq, at, state: *state, error });
            }
            _ => {}
        }
    }
}
