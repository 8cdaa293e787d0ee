//! Keeping the cache's list of all Cloud threads current: read whole once, then mended by hints.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::threads::BACKGROUND_READS;
use crate::core::{Result, clock};
use crate::toolsets::cloudroom::model::Interaction;
use crate::toolsets::cloudroom::names::ThreadId;
use crate::toolsets::cloudroom::settings::TransportKind;
use crate::toolsets::cloudroom::transport::Transport;
use crate::toolsets::cloudroom::{Code, Server, is_gone, room};

/// With more changes than this, reading the whole list again is the cheaper way.
const HINTS: usize = 200;

#[derive(Default)]
pub struct Listing {
    changes: Mutex<Changes>,
    /// When the last whole reading began. Held while the list is brought up to date.
    read_at: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Changes {
    voided_at: Option<Instant>,
    threads: HashSet<ThreadId>,
}

impl Listing {
    pub(super) fn hint(&self, id: &ThreadId) {
        let mut changes = self.changes.lock();
        changes.threads.insert(id.clone());
        if changes.threads.len() > HINTS {
            *changes = Changes { voided_at: Some(Instant::now()), threads: HashSet::new() };
        }
    }

    pub(super) fn void(&self) {
        self.changes.lock().voided_at = Some(Instant::now());
    }
}

impl Server {
    pub async fn refresh_list(&'static self, transport: &dyn Transport) -> Result<()> {
        let arrived = Instant::now();
        if transport.kind() == TransportKind::Http {
            self.subscribe_to_list().await;
        }
        let mut read_at = self.listing.read_at.lock().await;
        let (is_current, hinted) = {
            let mut changes = self.listing.changes.lock();
            let is_current =
                *read_at > Some(arrived) || (*read_at > changes.voided_at && self.push.is_live());
            let is_in_cache = *read_at > self.cache().rebuilt_at();
            (is_current && is_in_cache, std::mem::take(&mut changes.threads))
        };
        // If this is dropped or fails halfway, the next caller reads the whole list.
        let mut began = read_at.take();
        if is_current {
            let mend = |id| async move { self.mend_entry(transport, &id).await };
            stream::iter(hinted).map(Ok).try_for_each_concurrent(BACKGROUND_READS, mend).await?;
        } else {
            began = Some(Instant::now());
            let as_of = clock::now();
            let mut threads = transport.threads().await?.threads;
            threads.retain(|thread| thread.is_cloud());
            self.cache().replace_list(self.name(), threads, hinted, as_of).await?;
        }
        *read_at = began;
        Ok(())
    }

    /// Makes the next [`Self::refresh_list`] read the whole list.
    pub fn distrust_list(&self) {
        self.listing.void();
    }

    async fn mend_entry(&self, transport: &dyn Transport, id: &ThreadId) -> Result<()> {
        let read = async {
            if let Some(followed) = self.threads.get(id).filter(|followed| followed.is_covered()) {
                return followed.refresh(transport).await;
            }
            let (shown, interactions) =
                tokio::join!(room::show(transport, id), transport.interactions(id));
            let mut thread = shown?.thread.thread;
            thread.has_pending_interaction = Some(interactions?.iter().any(Interaction::is_open));
            self.cache().save_entry(self.name(), thread).await
        };
        match read.await {
            Err(error) if is_gone(&error) => self.forget(id).await,
            Err(error) if error.is(Code::CloudOnly) => {}
            outcome => outcome?,
        }
        Ok(())
    }
}
