//! How far to trust what Cloudroom remembers of a sleeping sandbox's changes.

use super::CloudroomSession;
use super::mirror::cache::ThreadKey;
use super::names::ThreadId;
use super::work::Work;
use crate::core::Result;
use crate::core::clock::Millis;

impl CloudroomSession {
    /// When roomd last read these same changes, with their patches, while the sandbox was awake.
    pub async fn last_read_while_awake(&self, thread: &ThreadId, work: &Work) -> Option<Millis> {
        let key = ThreadKey { server: self.server.name().to_owned(), id: thread.clone() };
        // The store logs its own faults.
        let cached = self.server.cache().turn_end(key).await.ok()??;
        if cached.with_patches && cached.git_snapshot.work == *work {
            cached.git_snapshot.read_at
        } else {
            None
        }
    }

    /// Whether that read came after the thread's newest turn.
    pub async fn has_copies_of_last_turn(&self, thread: &ThreadId, work: &Work) -> Result<bool> {
        let newest = self.open_fresh(thread).await?.tracked.git_snapshot().await;
        let read_at = newest.and_then(|snapshot| snapshot.read_at);
        Ok(read_at.is_some() && read_at == self.last_read_while_awake(thread, work).await)
    }
}
