//! Which other thread a thread comes from.

use serde::Deserialize;

use super::WholeThread;
use crate::backends::cloudroom::names::ThreadId;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lineage {
    pub id: ThreadId,
    /// Set for a fork.
    source_thread_id: Option<ThreadId>,
    parent_thread_id: Option<ThreadId>,
    visibility: Option<String>,
}

impl Lineage {
    pub fn of(thread: &WholeThread) -> Option<Self> {
        serde_json::from_str(thread.object.get())
            .inspect_err(
                |_| tracing::warn!(thread = %thread.id, "a thread's origin cannot be read"),
            )
            .ok()
    }

    /// The thread whose code it began with.
    pub fn into_origin(self) -> Option<ThreadId> {
        self.source_thread_id.or(self.parent_thread_id)
    }

    /// A side chat is a hidden fork.
    pub fn is_side_chat_of(&self, source: &ThreadId) -> bool {
        self.source_thread_id.as_ref() == Some(source)
            && self.visibility.as_deref() == Some("hidden")
    }
}
