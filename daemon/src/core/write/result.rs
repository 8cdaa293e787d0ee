//! What a write returns.

use serde::{Deserialize, Serialize};

use super::acks::PendingAck;
use crate::core::Error;
use crate::core::clock::{self, Millis};
use crate::core::consent::Pending;
use crate::core::journal::RequestId;
use crate::core::view::{self, Render, View};

pub type WriteResult<T> = Result<Recorded<T>, WriteError>;

/// A write's output, after the fields that say which request it was.
#[derive(Serialize, Deserialize)]
pub struct Recorded<T> {
    pub request_id: RequestId,
    pub replayed: bool,
    /// Only in a replay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_made_at: Option<Millis>,
    #[serde(flatten)]
    pub output: T,
    /// The API holds this until the caller has the answer. If it is dropped before, the request
    /// stays unanswered, and a retry without an id continues it.
    #[serde(skip)]
    pub receipt: Option<PendingAck>,
}

pub struct WriteError {
    pub error: Error,
    /// As in [`Recorded`]. Set if the failure is the request's final answer.
    pub receipt: Option<PendingAck>,
    /// Set if the write needs the person's consent.
    pub question: Option<Box<Pending>>,
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        Self { error, receipt: None, question: None }
    }
}

impl WriteError {
    pub fn map(self, change: impl FnOnce(Error) -> Error) -> Self {
        Self { error: change(self.error), ..self }
    }
}

impl<T> Recorded<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Recorded<U> {
        let Self { request_id, replayed, first_made_at, output, receipt } = self;
        Recorded { request_id, replayed, first_made_at, output: change(output), receipt }
    }

    /// The first sentence of a replay's note. A model reads a date more reliably than a number.
    pub fn replay_notice(&self) -> Option<String> {
        let made_at = clock::format(self.first_made_at?);
        Some(format!("This is the result of a request first made at {made_at}."))
    }
}

impl<T: Render> Render for Recorded<T> {
    fn view(&self) -> View {
        let mut view = self.output.view().field("Request", view::name(&self.request_id));
        if self.replayed {
            let meaning = "yes: this is the earlier result, and nothing was done again";
            view = view.field("Replayed", meaning);
        }
        view.field_if("First made", self.first_made_at.map(view::time))
    }
}
