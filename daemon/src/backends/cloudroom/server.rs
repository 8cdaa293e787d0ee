//! What every connection to one Cloudroom shares, and the one way into its mirror.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::client::Client;
use super::mirror::cache::Cache;
use super::mirror::{
    ChangeNotice, Context, LazyCache, ListSync, Projects, PushListener, Repos, RunningSlot,
    TrackedThread, TrackedThreads,
};
use super::names::{GithubRepo, ProjectId, ThreadId};
use super::transport::Transport;
use crate::core::{Core, Error, Result, Shared};

pub struct Servers {
    core: &'static Core,
    cache: LazyCache,
    by_port: Mutex<HashMap<u16, &'static Server>>,
}

impl Shared for Servers {
    fn create(core: &'static Core) -> Self {
        let cache = LazyCache::new(Box::new(|| Cache::open(core.paths.cache())));
        Self { core, cache, by_port: Mutex::default() }
    }
}

impl Servers {
    pub fn on_port(&'static self, port: u16) -> &'static Server {
        let create = || Server::create(self.core, port, &self.cache);
        self.by_port.lock().entry(port).or_insert_with(create)
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }
}

pub struct Server {
    pub core: &'static Core,
    pub client: Arc<Client>,
    pub threads: &'static TrackedThreads,
    context: &'static Context,
    projects: Projects,
    listing: ListSync,
}

impl Server {
    /// A server lives as long as the daemon.
    fn create(core: &'static Core, port: u16, cache: &'static LazyCache) -> &'static Self {
        let client = Arc::new(Client::new(port));
        let context: &Context = Box::leak(Box::new(Context::new(core, client.clone(), cache)));
        let threads: &TrackedThreads = Box::leak(Box::new(TrackedThreads::new(context)));
        let projects = Projects::new(context);
        let listing = ListSync::new(context, threads);
        let server: &Self =
            Box::leak(Box::new(Self { core, client, threads, context, projects, listing }));
        context.push.set_listener(server);
        server
    }

    /// Its name in the journal, the locks and the cache.
    pub fn name(&self) -> &str {
        self.context.name()
    }

    pub fn cache(&self) -> &'static Cache {
        self.context.cache
    }

    /// See [`TrackedThreads::follow`].
    pub fn follow(&self, id: &ThreadId, with_push: bool) -> Arc<TrackedThread> {
        self.threads.follow(id, with_push)
    }

    /// See [`TrackedThreads::recall`].
    pub async fn recall(&self, id: &ThreadId) -> Option<Arc<TrackedThread>> {
        self.threads.recall(id).await
    }

    /// See [`TrackedThreads::take_slot`].
    pub async fn start(
        &self,
        transport: &dyn Transport,
        thread: Option<&ThreadId>,
        limit: usize,
    ) -> Result<RunningSlot> {
        self.threads.take_slot(transport, thread, limit).await
    }

    /// Notes that a thread has changed, so that no reader misses it. Its parent is read again too.
    pub fn touch(&self, id: &ThreadId) {
        self.listing.note_change(id);
        self.threads.note_change(id);
        let parent = self.context.parents.lock().get(id).cloned();
        if let Some(parent) = parent {
            self.threads.note_change(&parent);
        }
    }

    /// Brings the cached list of threads up to date.
    pub async fn refresh_list(&'static self, transport: &Arc<dyn Transport>) -> Result<()> {
        self.listing.refresh(transport).await
    }

    /// Whether the cache holds the whole list as it was within the last few minutes.
    pub async fn has_recent_list(&self) -> bool {
        self.listing.is_recent().await
    }

    /// Is marked whenever the list may have changed.
    pub fn list_changes(&self) -> watch::Receiver<()> {
        self.listing.subscribe()
    }

    /// Gives up on `read` after a few seconds, unless the cache has no thread to show instead.
    pub async fn unless_slow<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T> {
        self.listing.unless_slow(read).await
    }

    /// How many rows of Cloudroom's list could not be read, and so are not in the cache.
    pub fn skipped_threads(&self) -> usize {
        self.listing.skipped()
    }

    /// See [`Projects::read_repo`].
    pub async fn read_repo(
        &self,
        transport: &dyn Transport,
        id: &ProjectId,
    ) -> Result<Option<GithubRepo>> {
        self.projects.read_repo(transport, id).await
    }

    /// See [`Projects::repo`].
    pub async fn repo(
        &self,
        transport: &dyn Transport,
        id: &ProjectId,
    ) -> Result<(Option<GithubRepo>, Option<Error>)> {
        self.projects.repo(transport, id).await
    }

    /// `None` if the project has never been read.
    pub async fn last_seen_repo(&self, id: &ProjectId) -> Option<Option<GithubRepo>> {
        self.projects.last_seen_repo(id).await
    }

    /// The repository of every listed project.
    pub async fn repos(&self, transport: &dyn Transport) -> Result<Repos> {
        self.projects.repos(transport).await
    }

    /// Like [`Self::repos`], for when Cloudroom cannot be read.
    pub async fn last_known_repos(&self) -> Result<Repos> {
        self.projects.last_known_repos().await
    }

    /// Whether the push channel works.
    pub async fn probe_push(&self) -> anyhow::Result<()> {
        self.context.push.probe().await
    }
}

impl PushListener for Server {
    fn on_connected(&self) {
        self.projects.invalidate();
        self.listing.invalidate();
    }

    fn on_lost(&self) {
        self.listing.invalidate();
    }

    fn on_gap(&self, id: &ThreadId) {
        self.threads.note_hidden_change(id);
    }

    fn on_notice(&self, ChangeNotice { entity, id, changes }: &ChangeNotice) {
        let has = |kind: &str| changes.iter().any(|change| change == kind);
        let thread = id.as_deref().map(str::parse::<ThreadId>);
        match (entity.as_deref(), thread) {
            (Some("thread"), Some(Ok(id))) => {
                if has("history-rewritten") || has("interactions-changed") {
                    self.threads.note_hidden_change(&id);
                }
                self.touch(&id);
            }
            // It names no thread, so any may have changed.
            (Some("thread"), _) => {
                self.listing.invalidate();
                for id in self.context.push.subscribed_threads() {
                    self.threads.note_change(&id);
                }
            }
            (Some("project"), _) if changes != &["threads-changed"] => {
                self.projects.invalidate();
                self.listing.invalidate();
            }
            _ => {}
        }
    }
}
