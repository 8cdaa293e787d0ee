//! What every connection to one Cloudroom shares.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::client::Client;
use super::mirror::cache::Cache;
use super::mirror::{ListSync, Projects, PushSocket, TrackedThreads};
use crate::core::{Core, Shared};

pub struct Server {
    pub core: &'static Core,
    pub client: Arc<Client>,
    pub threads: TrackedThreads,
    pub(super) servers: &'static Servers,
    pub(super) push: PushSocket,
    pub(super) projects: Projects,
    pub(super) listing: ListSync,
}

pub struct Servers {
    core: &'static Core,
    cache: OnceLock<Cache>,
    by_port: Mutex<HashMap<u16, &'static Server>>,
}

impl Shared for Servers {
    fn create(core: &'static Core) -> Self {
        Self { core, cache: OnceLock::new(), by_port: Mutex::default() }
    }
}

impl Servers {
    pub fn on_port(&'static self, port: u16) -> &'static Server {
        self.by_port.lock().entry(port).or_insert_with(|| {
            Box::leak(Box::new(Server {
                core: self.core,
                client: Arc::new(Client::new(port)),
                servers: self,
                threads: TrackedThreads::default(),
                push: PushSocket::default(),
                projects: Projects::default(),
                listing: ListSync::default(),
            }))
        })
    }

    pub fn cache(&self) -> &Cache {
        self.cache.get_or_init(|| Cache::open(self.core.paths.cache()))
    }
}

impl Server {
    /// Its name in the journal, the lanes and the cache.
    pub fn name(&self) -> &str {
        &self.client.origin
    }

    pub fn cache(&self) -> &'static Cache {
        self.servers.cache()
    }
}
