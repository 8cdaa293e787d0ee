//! What all parts of one Cloudroom's mirror share.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::cache::{Cache, ThreadKey};
use super::push::PushSocket;
use crate::backends::cloudroom::client::Client;
use crate::backends::cloudroom::names::ThreadId;
use crate::core::Core;

/// How many reads that nobody waits for may run at once, so that a reconnect causes no burst.
pub(super) const BACKGROUND_READS: usize = 8;

/// The cache starts two threads, so it is opened only when it is first needed.
pub type LazyCache = LazyLock<Cache, Box<dyn FnOnce() -> Cache + Send>>;

pub struct Context {
    pub core: &'static Core,
    pub client: Arc<Client>,
    pub cache: &'static LazyCache,
    pub push: PushSocket,
    /// The tracked parent of each known child thread. The parent's state depends on the child's.
    pub parents: Mutex<HashMap<ThreadId, ThreadId>>,
    pub background_reads: Semaphore,
    /// Older history is fetched for one thread at a time.
    pub backfill_lock: tokio::sync::Mutex<()>,
}

impl Context {
    pub fn new(core: &'static Core, client: Arc<Client>, cache: &'static LazyCache) -> Self {
        Self {
            core,
            push: PushSocket::new(client.clone()),
            client,
            cache,
            parents: Mutex::default(),
            background_reads: Semaphore::new(BACKGROUND_READS),
            backfill_lock: Default::default(),
        }
    }

    /// The server's name in the journal, the locks and the cache.
    pub fn name(&self) -> &str {
        &self.client.origin
    }

    pub fn key(&self, id: &ThreadId) -> ThreadKey {
        ThreadKey { server: self.name().to_owned(), id: id.clone() }
    }
}
