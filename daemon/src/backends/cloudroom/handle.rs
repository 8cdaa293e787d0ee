//! Reading an opened thread, with what was last known standing in while Cloudroom cannot be read.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::completion::{Assessment, Certainty};
use super::mirror::{MessageRef, TrackedThread};
use super::transport::Transport;
use super::{ProjectRef, is_outage};
use crate::core::{Error, Result};

/// How long a read is waited for once Cloudroom is known to be down. The cache needs far less.
const FROM_CACHE: Duration = Duration::from_millis(500);

/// A thread that the caller may read.
#[derive(Clone)]
pub struct ThreadHandle {
    pub tracked: Arc<TrackedThread>,
    pub home: ProjectRef,
    /// Set if Cloudroom could not be read, so that the thread is as it was last seen.
    pub outage: Option<Error>,
}

impl ThreadHandle {
    /// Why the thread, or a part of it, is only what was last known.
    pub fn stale_reason(&self) -> Option<String> {
        self.outage.as_ref().map(Error::to_string).or_else(|| self.tracked.interactions_error())
    }

    /// Runs a further read of the thread. `None` if Cloudroom cannot be read, which makes the
    /// thread stale. Whatever memory or the cache hold is still given then.
    pub async fn read<T>(
        &mut self,
        transport: &dyn Transport,
        read: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        // Each wrapper below would hold its own copy of the future.
        let read = pin!(read);
        let answer = match &self.outage {
            Some(outage) => timeout(FROM_CACHE, read).await.unwrap_or_else(|_| Err(outage.clone())),
            None => self.tracked.unless_stalled(transport, read).await,
        };
        match answer {
            Err(error) if is_outage(&error) => {
                self.outage.get_or_insert(error);
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    /// Assesses `message_ref`, or else the newest message. Also returns that message, if it is known.
    pub async fn find(
        &mut self,
        transport: &dyn Transport,
        message_ref: Option<MessageRef>,
    ) -> Result<(Option<MessageRef>, Assessment)> {
        let tracked = self.tracked.clone();
        let found = match self.outage {
            Some(_) => None,
            None => self.read(transport, tracked.find(transport, message_ref.clone())).await?,
        };
        Ok(found.unwrap_or_else(|| tracked.last_known(message_ref)))
    }

    /// Fails if nothing true can be said of the job, because its events have never been read.
    pub fn require_known(&self, assessment: &Assessment) -> Result<()> {
        let is_blank = self.tracked.thread_state().history.is_empty()
            && assessment.certainty != Certainty::Proved;
        match &self.outage {
            Some(outage) if is_blank => Err(outage.clone()),
            _ => Ok(()),
        }
    }

    /// The text of the message at `seq`, if there is one and it can be had.
    pub async fn answer(
        &mut self,
        transport: &dyn Transport,
        seq: Option<u32>,
    ) -> Result<Option<Arc<str>>> {
        let (tracked, Some(seq)) = (self.tracked.clone(), seq) else { return Ok(None) };
        Ok(self.read(transport, tracked.answer(transport, seq)).await?.flatten())
    }
}
