//! One connection's way into Cloudroom, and the policy that every thread has to pass: Cloud only,
//! and in Personal or a repository on the allowlist.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use roomd_proto::environment::Environment;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::Message;
use super::mirror::turn_end::Sighting;
use super::mirror::{Cursors, Followed, Subject};
use super::model::{Shown, Thread};
use super::names::{GithubRepo, ProjectId, ThreadId};
use super::settings::{RoomSettings, SERVER_URL, TransportKind};
use super::transport::{Cli, Transport};
use super::{Code, Server, Servers};
use crate::core::jobs::State;
use crate::core::journal::{Entry, Stage};
use crate::core::settings::{BadSetting, Settings};
use crate::core::tool::Session;
use crate::core::{Caller, Core, Error, Result};

pub struct Room {
    pub server: &'static Server,
    pub settings: RoomSettings,
    pub transport: Arc<dyn Transport>,
    is_bound_by_allowlist: bool,
    pub cursors: Cursors,
}

/// Where a thread is, which is what the allowlist judges.
#[derive(Clone, Serialize, Deserialize)]
pub struct Home {
    pub project_id: ProjectId,
    /// `None` for Personal, and for a project that is not on GitHub.
    pub github_repo: Option<GithubRepo>,
}

/// A thread that the caller may read, as it is now or, if `is_stale`, as it was last seen.
#[derive(Clone)]
pub struct Opened {
    pub followed: Arc<Followed>,
    pub home: Home,
    pub is_stale: bool,
}

impl Session for Room {
    fn timeout(&self) -> Duration {
        self.settings.timeout
    }
}

impl Room {
    pub fn connect(caller: &Arc<Caller>) -> Result<Arc<Self>, BadSetting> {
        let settings = RoomSettings::read(caller.settings())?;
        let mut room = Self::new(caller.core, settings);
        room.is_bound_by_allowlist = !caller.is_person();
        if let Some(path) = room.settings.cli.clone() {
            let (origin, client) = (room.settings.origin.url.clone(), room.server.client.clone());
            room.transport = Arc::new(Cli::new(path, origin, caller.clone(), client));
        }
        Ok(Arc::new(room))
    }

    /// The daemon's own way in, for looking up what an earlier daemon left unfinished.
    pub fn unattended(core: &'static Core, server: &str) -> Option<Arc<Self>> {
        let mut environment = Environment::default();
        environment.set(SERVER_URL.name, server);
        Some(Arc::new(Self::new(core, RoomSettings::read(Settings(&environment)).ok()?)))
    }

    fn new(core: &'static Core, settings: RoomSettings) -> Self {
        let server = core.shared::<Servers>().on_port(settings.origin.port);
        let transport = server.client.clone();
        Self {
            server,
            settings,
            transport,
            is_bound_by_allowlist: false,
            cursors: Default::default(),
        }
    }

    pub fn is_http(&self) -> bool {
        self.transport.kind() == TransportKind::Http
    }

    pub fn allow_repo(&self, repo: &GithubRepo) -> Result<()> {
        if self.is_bound_by_allowlist && !self.settings.allowed_repos.contains(repo) {
            let message = format!("{repo} is not on this agent's allowlist.");
            return Err(Error::new(Code::RepositoryNotAllowed, message).with("github_repo", repo));
        }
        Ok(())
    }

    /// Personal is always allowed. Any other project is judged by the repository of its remote.
    pub fn allow(&self, home: &Home) -> Result<()> {
        match &home.github_repo {
            Some(repo) => self.allow_repo(repo),
            None if self.is_bound_by_allowlist && !home.project_id.is_personal() => Err(
                Error::new(Code::RepositoryMismatch, "The thread's project has no GitHub remote."),
            ),
            None => Ok(()),
        }
    }

    /// The check before a write. It asks Cloudroom, never the cache.
    pub async fn inspect(&self, id: &ThreadId) -> Result<(Shown, Home)> {
        // A thread seldom moves, so the project that it was last seen in is read at the same time.
        let (server, transport) = (self.server, &*self.transport);
        let likely = server.threads.get(id).and_then(|followed| followed.project());
        let read_likely =
            OptionFuture::from(likely.as_ref().map(|it| server.read_repo(transport, it)));
        let (shown, repo) = tokio::join!(self.show(id), read_likely);
        let shown = shown?;
        let project = &shown.thread.project_id;
        let github_repo = match repo.filter(|_| likely.as_ref() == Some(project)) {
            Some(repo) => repo?,
            None => server.read_repo(transport, project).await?,
        };
        let home = Home { project_id: project.clone(), github_repo };
        self.allow(&home).map(|()| (shown, home))
    }

    pub async fn inspect_writable(&self, id: &ThreadId) -> Result<(Shown, Home)> {
        let (shown, home) = self.inspect(id).await?;
        if shown.thread.is_archived() {
            return Err(Error::new(
                Code::ThreadNotWritable,
                format!("{id} is archived or deleted."),
            ));
        }
        Ok((shown, home))
    }

    pub async fn show(&self, id: &ThreadId) -> Result<Shown> {
        show(&*self.transport, id).await
    }

    /// The check before a read, which leaves the thread followed and up to date.
    pub async fn open(&self, id: &ThreadId) -> Result<Opened> {
        // No event is read of a thread that turns out not to be the caller's.
        let followed = self.server.recall(id).await;
        let known = followed.as_ref().and_then(|followed| followed.project());
        let project = match known {
            Some(project) => project,
            None => self.show(id).await?.thread.project_id.clone(),
        };
        let mut verdict = self.verdict(&project).await;
        if verdict.is_err() && followed.is_some() {
            // It may have been moved to another project since it was last seen.
            match self.show(id).await {
                Ok(shown) if shown.thread.project_id != project => {
                    verdict = self.verdict(&shown.thread.project_id).await
                }
                _ => {}
            }
        }
        let (mut home, mut is_stale) = verdict?;

        let followed = self.server.follow(id, self.is_http());
        followed.await_push().await;
        match followed.refresh(&*self.transport).await {
            Err(error) if error.is(Code::CloudroomUnreachable) && followed.project().is_some() => {
                is_stale = true
            }
            refreshed => refreshed?,
        }
        if let Some(moved_to) = followed.project().filter(|now| *now != project) {
            (home, _) = self.verdict(&moved_to).await?;
        }
        Ok(Opened { followed, home, is_stale })
    }

    /// Like [`Self::open`], for a decision that must not rest on what was last seen.
    pub async fn open_fresh(&self, id: &ThreadId) -> Result<Opened> {
        let opened = self.open(id).await?;
        if opened.is_stale { Err(self.server.client.unreachable()) } else { Ok(opened) }
    }

    /// The branch and diffstat to show beside `state`. `room-cli` cannot read them.
    pub async fn finished_work(&self, followed: &Arc<Followed>, state: State) -> Option<Sighting> {
        if state.is_final() && self.is_http() { followed.sighting().await } else { None }
    }

    /// Follows a spawn or a tell that has left, so that its ending is proved and recorded.
    pub async fn track(&self, entry: &Entry) -> Option<(ThreadId, Subject)> {
        let (thread, mut message) = Message::of(entry).filter(|_| entry.stage.has_left())?;
        if message == Message::Untraceable && entry.stage == Stage::Done {
            // Without a key, a message has a name only if it was queued.
            let result: Value = self.server.core.journal.result(entry).await.unwrap_or_default();
            let queued = result["delivery"]["queuedMessage"]["id"].as_str();
            message = queued.map_or(message, |id| Message::Queued(id.to_owned()));
        }
        let subject = self.server.follow(&thread, self.is_http()).track(entry, message);
        Some((thread, subject))
    }

    /// The project, if the caller may read it, and whether that had to be judged by what was last
    /// seen.
    pub async fn verdict(&self, project: &ProjectId) -> Result<(Home, bool)> {
        let (github_repo, is_stale) = self.server.repo(&*self.transport, project).await?;
        let home = Home { project_id: project.clone(), github_repo };
        self.allow(&home).map(|()| (home, is_stale))
    }
}

/// The thread, if it is the one asked for and runs in the Cloud.
pub(super) async fn show(transport: &dyn Transport, id: &ThreadId) -> Result<Shown> {
    let shown = transport.show(id).await?;
    let thread: &Thread = &shown.thread;
    if thread.id != *id {
        return Err(transport.nonsense("another thread than the one asked for"));
    }
    if !thread.is_cloud() {
        return Err(Error::new(
            Code::CloudOnly,
            format!("{id} is not a Cloud thread, and roomd serves only those."),
        ));
    }
    Ok(shown)
}
