//! One caller's access to Cloudroom. It may use only Cloud threads, and only those in Personal or
//! in a repository on its allowlist.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use parking_lot::Mutex;
use roomd_proto::environment::Environment;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout};

use super::answers::RecordedTell;
use super::message::Message;
use super::mirror::{Cursors, MessageRef, TrackedThread, show_cloud_thread, stalled};
use super::model::ThreadDetails;
use super::names::{GithubRepo, ProjectId, ThreadId};
use super::policy::CloudroomPolicy;
use super::settings::{CloudroomSettings, SERVER_URL, TransportKind};
use super::transport::{Cli, Transport};
use super::{Code, Server, Servers, ThreadHandle, is_outage, work};
use crate::core::journal::{Entry, RequestId, Stage};
use crate::core::settings::{BadSetting, Settings};
use crate::core::tool::{Session, Spec};
use crate::core::{Caller, Core, Error, Result};
use crate::jobs::State;
use crate::jobs::git::GitSnapshot;

pub struct CloudroomSession {
    pub server: &'static Server,
    pub settings: CloudroomSettings,
    pub transport: Arc<dyn Transport>,
    pub(super) is_bound_by_allowlist: bool,
    pub cursors: Cursors,
    /// Requests whose result is known to have been received, so that showing their ending again
    /// needs no read of the journal.
    pub(super) acknowledged: Mutex<HashSet<RequestId>>,
}

/// A thread's project, which is what the allowlist is checked against.
#[derive(Clone, Serialize, Deserialize)]
pub struct ProjectRef {
    pub project_id: ProjectId,
    /// `None` for Personal, and for a project that is not on GitHub.
    pub github_repo: Option<GithubRepo>,
}

impl Session for CloudroomSession {
    fn timeout(&self) -> Duration {
        self.settings.timeout
    }

    async fn resolve_ids(&self, tool: &Spec, arguments: &mut Map<String, Value>) -> Result<()> {
        self.resolve_thread_argument(tool, arguments).await
    }
}

impl CloudroomSession {
    pub fn connect(caller: &Arc<Caller>) -> Result<Arc<Self>, BadSetting> {
        let mut session = Self::with_policy(caller.core, CloudroomPolicy::of(caller)?);
        if let Some(path) = session.settings.cli.clone() {
            let (origin, client) =
                (session.settings.origin.url.clone(), session.server.client.clone());
            session.transport = Arc::new(Cli::new(path, origin, caller.clone(), client));
        }
        Ok(Arc::new(session))
    }

    /// The daemon's own session, for looking up what an earlier daemon left unfinished.
    pub fn unattended(core: &'static Core, server: &str) -> Option<Arc<Self>> {
        let mut environment = Environment::default();
        environment.set(SERVER_URL.name, server);
        let settings = CloudroomSettings::read(Settings(&environment)).ok()?;
        let policy = CloudroomPolicy { settings, is_bound_by_allowlist: false };
        Some(Arc::new(Self::with_policy(core, policy)))
    }

    /// A session that needs no connected caller. It uses HTTP, since `room-cli` needs an environment.
    pub fn with_policy(core: &'static Core, policy: CloudroomPolicy) -> Self {
        let CloudroomPolicy { settings, is_bound_by_allowlist } = policy;
        let server = core.shared::<Servers>().on_port(settings.origin.port);
        let transport = server.client.clone();
        let (cursors, acknowledged) = Default::default();
        Self { server, settings, transport, is_bound_by_allowlist, cursors, acknowledged }
    }

    pub fn policy(&self) -> CloudroomPolicy {
        let (settings, is_bound_by_allowlist) = (self.settings.clone(), self.is_bound_by_allowlist);
        CloudroomPolicy { settings, is_bound_by_allowlist }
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
    pub fn allow(&self, home: &ProjectRef) -> Result<()> {
        match &home.github_repo {
            Some(repo) => self.allow_repo(repo),
            None if self.is_bound_by_allowlist && !home.project_id.is_personal() => Err(
                Error::new(Code::RepositoryMismatch, "The thread's project has no GitHub remote."),
            ),
            None => Ok(()),
        }
    }

    /// The check before a write. It asks Cloudroom, never the cache.
    pub async fn inspect(&self, id: &ThreadId) -> Result<(ThreadDetails, ProjectRef)> {
        // A thread seldom moves, so the project that it was last seen in is read at the same time.
        let (server, transport) = (self.server, &*self.transport);
        let likely = server.threads.get(id).and_then(|tracked| tracked.project());
        let read_likely =
            OptionFuture::from(likely.as_ref().map(|it| server.read_repo(transport, it)));
        let (details, repo) = tokio::join!(self.show(id), read_likely);
        let details = details?;
        let project = &details.thread.project_id;
        let github_repo = match repo.filter(|_| likely.as_ref() == Some(project)) {
            Some(repo) => repo?,
            None => server.read_repo(transport, project).await?,
        };
        let home = ProjectRef { project_id: project.clone(), github_repo };
        self.allow(&home).map(|()| (details, home))
    }

    /// The check before a read of the thread's checkout.
    pub async fn inspect_checkout(&self, id: &ThreadId) -> Result<ThreadDetails> {
        let (details, home) = self.inspect(id).await?;
        if home.project_id.is_personal() { Err(work::no_repository()) } else { Ok(details) }
    }

    pub async fn inspect_writable(&self, id: &ThreadId) -> Result<(ThreadDetails, ProjectRef)> {
        let (details, home) = self.inspect(id).await?;
        if details.thread.is_archived() {
            return Err(Error::new(
                Code::ThreadNotWritable,
                format!("{id} is archived or deleted."),
            ));
        }
        Ok((details, home))
    }

    pub async fn show(&self, id: &ThreadId) -> Result<ThreadDetails> {
        show_cloud_thread(&*self.transport, id).await
    }

    /// The check before a read, which leaves the thread followed and up to date.
    pub async fn open(&self, id: &ThreadId) -> Result<ThreadHandle> {
        // No event is read of a thread that turns out not to be the caller's.
        let began = Instant::now();
        let tracked = self.server.recall(id).await;
        let known = tracked.as_ref().and_then(|tracked| tracked.project());
        let mut project = match known {
            Some(project) => project,
            None => self.read_project(id).await?,
        };
        let mut checked = self.check_project(&project).await;
        // It may have been moved to another project since it was last seen.
        if checked.as_ref().is_err_and(|error| !is_outage(error))
            && tracked.is_some()
            && let Ok(now) = self.read_project(id).await
            && now != project
        {
            (checked, project) = (self.check_project(&now).await, now);
        }
        let (mut home, mut outage) = checked?;

        let tracked = self.server.follow(id, self.is_http());
        tracked.await_push().await;
        // After a stall above, the caller has waited long enough.
        let since = if outage.is_some() { began } else { Instant::now() };
        match tracked.refresh_unless_stalled(&self.transport, since).await {
            Err(error) if is_outage(&error) && tracked.project().is_some() => outage = Some(error),
            refreshed => refreshed?,
        }
        if let Some(moved_to) = tracked.project().filter(|now| *now != project) {
            (home, _) = self.check_project(&moved_to).await?;
        }
        Ok(ThreadHandle { tracked, home, outage })
    }

    /// Like [`Self::open`], for a decision that must not rest on what was last seen.
    pub async fn open_fresh(&self, id: &ThreadId) -> Result<ThreadHandle> {
        let mut handle = self.open(id).await?;
        handle.outage.take().map_or(Ok(handle), Err)
    }

    /// The thread as it was last seen, without asking Cloudroom. `None` if it never was.
    pub async fn open_last_seen(
        &self,
        id: &ThreadId,
        outage: Error,
    ) -> Result<Option<ThreadHandle>> {
        let Some(tracked) = self.server.recall(id).await else { return Ok(None) };
        let Some(project_id) = tracked.project() else { return Ok(None) };
        let Some(github_repo) = self.server.last_seen_repo(&project_id).await else {
            return Ok(None);
        };
        let home = ProjectRef { project_id, github_repo };
        self.allow(&home)?;
        Ok(Some(ThreadHandle { tracked, home, outage: Some(outage) }))
    }

    async fn read_project(&self, id: &ThreadId) -> Result<ProjectId> {
        let details = timeout(self.transport.stall_limit(), self.show(id)).await;
        Ok(details.unwrap_or_else(|_| Err(stalled()))?.thread.project_id.clone())
    }

    /// The branch and diffstat to show beside `state`. `room-cli` cannot read them.
    pub async fn finished_work(
        &self,
        tracked: &Arc<TrackedThread>,
        state: State,
    ) -> Option<GitSnapshot> {
        if state.is_final() && self.is_http() { tracked.git_snapshot().await } else { None }
    }

    /// Follows a spawn or a tell that was sent, so that its ending is proved and recorded.
    pub async fn track(&self, entry: &Entry) -> Option<(ThreadId, MessageRef)> {
        let (thread, mut message) =
            Message::of(self.server.core, entry).filter(|_| entry.stage.may_have_been_sent())?;
        if message == Message::Untraceable && entry.stage == Stage::Done {
            // Without a key, a message has a name only if it was queued.
            match self.server.core.journal.result(entry).await {
                Ok(RecordedTell { delivery }) => {
                    if let Some(id) = delivery.queued_message_id() {
                        message = Message::Queued(id.to_owned());
                    }
                }
                Err(error) => {
                    tracing::warn!(request_id = %entry.id, code = error.code(), "a tell's result cannot be read");
                }
            }
        }
        let message_ref = self.server.follow(&thread, self.is_http()).track(entry, message);
        Some((thread, message_ref))
    }

    /// The project, if the caller may read it. If that had to be judged by what was last seen, also
    /// the reason.
    pub async fn check_project(&self, project: &ProjectId) -> Result<(ProjectRef, Option<Error>)> {
        let (github_repo, outage) = self.server.repo(&*self.transport, project).await?;
        let home = ProjectRef { project_id: project.clone(), github_repo };
        self.allow(&home).map(|()| (home, outage))
    }
}
