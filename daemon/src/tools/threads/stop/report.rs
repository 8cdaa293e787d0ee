//! What a stop answers with.

use serde::{Deserialize, Serialize};

use super::Scope;
use crate::backends::cloudroom::ProjectRef;
use crate::backends::cloudroom::answers::StopAnswer;
use crate::backends::cloudroom::names::ThreadId;
use crate::core::journal::RequestId;
use crate::core::view::{self, Render, View};
use crate::words;

#[derive(Serialize, Deserialize)]
pub struct StopOutput {
    pub(super) thread_id: ThreadId,
    #[serde(flatten)]
    pub(super) home: ProjectRef,
    pub(super) queued_messages_kept: usize,
    pub(super) queued_messages_cancelled: usize,
    /// They had left the queue by the time that they were to be cancelled.
    #[serde(default)]
    pub(super) queued_messages_missed: usize,
    #[serde(flatten)]
    pub(super) tells: Tells,
    pub(super) note: String,
    pub(super) result: StopAnswer,
}

/// What the journal keeps of a [`StopOutput`] for good.
#[derive(Serialize)]
pub(super) struct StopRecord<'a> {
    thread_id: &'a ThreadId,
    #[serde(flatten)]
    home: &'a ProjectRef,
    queued_messages_kept: usize,
    queued_messages_cancelled: usize,
    queued_messages_missed: usize,
    #[serde(flatten)]
    tells: &'a Tells,
    note: &'a str,
    result: StopAnswer,
}

impl<'a> StopRecord<'a> {
    pub fn of(output: &'a StopOutput) -> Self {
        Self {
            thread_id: &output.thread_id,
            home: &output.home,
            queued_messages_kept: output.queued_messages_kept,
            queued_messages_cancelled: output.queued_messages_cancelled,
            queued_messages_missed: output.queued_messages_missed,
            tells: &output.tells,
            note: &output.note,
            result: StopAnswer::accepted(&output.thread_id),
        }
    }
}

/// What became of the tells to this thread that were under way in roomd.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Tells {
    /// They were waiting in roomd, and now will never be sent.
    #[serde(rename = "tells_withdrawn")]
    pub withdrawn: Vec<RequestId>,
    /// They were already sent, and may arrive after the stop.
    #[serde(rename = "tells_in_flight")]
    pub in_flight: Vec<RequestId>,
}

impl StopOutput {
    pub(super) fn with_note(mut self, scope: &Scope) -> Self {
        let mut sentences = Vec::new();
        if matches!(scope, Scope::Request(_)) {
            sentences.push("The message was withdrawn, and the turn goes on.");
        } else {
            sentences.push("The stop was accepted, and the turn will end in a moment. There is no need to wait for that.");
            if self.queued_messages_kept > 0 {
                sentences.push("The queued messages will run after the next thread_tell; clear_queue cancels them.");
            }
        }
        if self.queued_messages_missed > 0 {
            sentences
                .push("A message left the queue before it could be cancelled, and may have run.");
        }
        if !self.tells.in_flight.is_empty() {
            sentences.push("A tell was still in flight, and may set the thread running again.");
        }
        self.note = sentences.join(" ");
        self
    }
}

impl Render for StopOutput {
    fn view(&self) -> View {
        let messages = |count: usize| {
            if count > 0 { Some(view::count(count, "message")) } else { None }
        };
        View::new()
            .line(words![view::name(&self.thread_id), ": ", view::prose(&self.note)])
            .field_if("Kept", messages(self.queued_messages_kept))
            .field_if(
                "Cancelled",
                messages(self.queued_messages_cancelled + self.tells.withdrawn.len()),
            )
    }
}
