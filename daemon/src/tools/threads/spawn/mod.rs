//! `thread_spawn`: start a Cloud thread.

mod as_sent;
pub(super) mod choices;
mod default_model;
mod fork;
mod input_output;
pub mod local_work;
mod register;
mod repeat;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::as_sent::arguments_as_sent;
use self::fork::PinnedFork;
use self::input_output::{Execution, ExecutionInProject, Job, SpawnRecord};
pub use self::input_output::{Input, Machine, SpawnOutput};
use crate::backends::cloudroom::message::{Note, SPAWN};
use crate::backends::cloudroom::model::WholeThread;
use crate::backends::cloudroom::names::{ProjectId, ReasoningLevel, Title};
use crate::backends::cloudroom::transport::NewThread;
use crate::backends::cloudroom::{CloudroomSession, ProjectRef};
use crate::core::journal::{Entry, RequestId};
use crate::core::view::inert;
use crate::core::write::{Attempt, Reconciled, Recoverable, Request, Retry, WriteResult, Writer};
use crate::core::{Call, Caller, Error, Result, Write, clock};
use crate::tools::files::{self, Attached, Attachments, Destination, Sandbox, Wanted};

pub const ABOUT: &str = "Start a Cloud agent on a job. Returns once the thread exists, not when the job is done. \
    The agent starts from GitHub and does not see this conversation. It pushes only if the prompt asks, or the repository has RepoSync on.";

/// As long as the titles that Cloudroom makes.
const TITLE_CHARS: usize = 80;

#[derive(Clone)]
pub struct Spawn {
    session: Arc<CloudroomSession>,
    id: Option<RequestId>,
    job: Job,
    needs_consent: bool,
    /// Set once the source of a fork has been read.
    pinned_fork: Option<PinnedFork>,
    attachments: Attachments,
    /// Set if the base branch is to be checked against this caller's clone.
    caller: Option<Arc<Caller>>,
}

#[derive(Serialize, Deserialize)]
struct SpawnNote {
    #[serde(flatten)]
    message: Note,
    /// The level that was sent, which a resend has to repeat. Absent from older records.
    reasoning_level: Option<ReasoningLevel>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fork: Option<PinnedFork>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attached: Option<Attached>,
}

pub async fn spawn(
    session: Arc<CloudroomSession>,
    call: Call,
    mut input: Input,
) -> WriteResult<SpawnOutput> {
    let wanted = Wanted::of(&call.caller, input.files.take(), input.local_changes)?;
    let mut spawn = Spawn::new(session.clone(), input)?.attaching(wanted.into());
    spawn.caller = Some(call.caller.clone());

    let starts_from_github = spawn.job.fork.is_none() && !spawn.attachments.has_local_changes();
    let Execution { github_repo, base_branch, .. } = spawn.job.execution.clone();
    let look_at_clone = async {
        match starts_from_github {
            true => Ok(local_work::warning(
                &session,
                &call.caller,
                github_repo.as_ref(),
                base_branch.as_ref(),
            )
            .await),
            false => Ok(None),
        }
    };
    let writer = call.writer();
    let (mut spawned, warning) = tokio::try_join!(spawn.run(&writer), look_at_clone)?;
    spawned.output.warning = warning;
    Ok(spawned)
}

impl Spawn {
    pub fn new(session: Arc<CloudroomSession>, input: Input) -> Result<Self> {
        let id = input.request_id.clone();
        let with_id = |error: Error| match &id {
            Some(id) => error.with("request_id", id),
            None => error,
        };
        let job = Job::resolve(input, &session.settings).map_err(with_id)?;
        if let Some(repo) = &job.execution.github_repo {
            session
                .allow_repo(repo)
                .map_err(|error| with_id(error).with("phase", register::RESOLUTION))?;
        }
        Ok(Self::of(session, id, job))
    }

    fn of(session: Arc<CloudroomSession>, id: Option<RequestId>, job: Job) -> Self {
        let needs_consent =
            session.settings.spawn_needs_consent(job.execution.github_repo.as_ref());
        let (pinned_fork, attachments, caller) = Default::default();
        Self { session, id, job, needs_consent, pinned_fork, attachments, caller }
    }

    pub fn attaching(self, attachments: Attachments) -> Self {
        Self { attachments, ..self }
    }

    /// For a spawn that the person was shown as part of something else. It ignores this
    /// connection's default branch and `ROOMD_CONFIRM_SPAWN`.
    pub fn as_shown(
        session: Arc<CloudroomSession>,
        input: Input,
        needs_consent: bool,
    ) -> Result<Self> {
        let base_branch = input.base_branch.clone();
        let mut spawn = Self { needs_consent, ..Self::new(session, input)? };
        spawn.job.execution.base_branch = base_branch;
        // The level that was shown is a default too.
        spawn.job.level_is_default = true;
        Ok(spawn)
    }

    pub async fn run(self, writer: &Writer) -> WriteResult<SpawnOutput> {
        let mut spawned = writer.write(self).await?;
        if let Some(notice) = spawned.replay_notice() {
            spawned.output.note = format!(
                "{notice} No new thread was started, and its request_id or thread_id tells where \
                 it stands. For a new job, call again without a request_id."
            );
            // An earlier release recorded the thread with titles of any length.
            if let Ok(thread) = WholeThread::try_from(spawned.output.thread.clone()) {
                spawned.output.thread = json!(thread);
            }
        }
        Ok(spawned)
    }

    async fn start(&self, attempt: &Attempt) -> Result<SpawnOutput> {
        let (session, execution) = (&self.session, &self.job.execution);
        execution.check()?;
        let (transport, repo) = (&*session.transport, execution.github_repo.as_ref());
        let earlier = attempt.earlier_in_doubt().and_then(|entry| Note::of(&entry));
        if let (None, Some(caller), Some(repo), Some(branch)) =
            (&earlier, &self.caller, repo, &execution.base_branch)
        {
            local_work::check_base_branch(caller, repo, branch).await?;
        }
        let source = self.job.fork.as_ref().map(|fork| &fork.source);
        let prepared = self.attachments.prepare(session, attempt, repo, source).await?;
        if earlier.is_none() {
            if self.needs_consent || prepared.needs_consent() {
                prepared.ask(attempt, self.job.question()).await?;
            }
            // The slot is held until the new thread is tracked, and so counts as running.
            attempt
                .hold(session.server.start(transport, None, session.settings.max_running).await?);
        }

        attempt.add_error_field("github_repo", repo);
        let (project, repository_registration_used) = match (&self.pinned_fork, repo) {
            (Some(fork), _) => (fork.project.clone(), false),
            (None, Some(repo)) => register::project_of(session, attempt, repo).await?,
            (None, None) => (ProjectId::personal(), false),
        };
        attempt.add_error_field("phase", "thread_creation");
        attempt.add_error_field("repository_registration_used", repository_registration_used);
        attempt.add_error_field("project_id", &project);
        transport.check_reachable().await?;

        let sandbox = if self.job.fork.is_some() { Sandbox::InUse } else { Sandbox::New };
        let destination = Destination { project: &project, provider: &execution.provider, sandbox };
        let mut attached = prepared.upload(session, attempt, destination).await?;
        if let (Some(source), None) = (source, &earlier) {
            attached = files::for_fork(session, source, attached).await?;
        }
        let (thread, execution) =
            self.create(attempt, &project, attached.as_ref(), earlier.as_ref()).await?;
        session.server.touch(&thread.id);
        Ok(SpawnOutput {
            thread_id: thread.id.clone(),
            completion_verified: false,
            repository_registration_used,
            note: "Started, not finished. Its request_id or thread_id tells when it is.".into(),
            warning: None,
            sent: Attached::sent(attached.as_ref()),
            requested_execution: ExecutionInProject { execution, project },
            thread: json!(thread),
        })
    }

    /// `earlier` is the note of an attempt that may have arrived, whose key is used again.
    /// Also gives the settings that the thread was started with.
    async fn create(
        &self,
        attempt: &Attempt,
        project: &ProjectId,
        attached: Option<&Attached>,
        earlier: Option<&Note>,
    ) -> Result<(WholeThread, Execution)> {
        let mut execution = self.job.execution.clone();
        if let Some(level) = level_sent_earlier(attempt) {
            execution.reasoning_level = level;
        }
        let mut sent = self.send(attempt, project, &execution, attached, earlier).await;
        if sent.as_ref().is_err_and(fork::lacks_checkpoint) {
            tokio::time::sleep(fork::CHECKPOINT_DELAY).await;
            sent = self.send(attempt, project, &execution, attached, earlier).await;
        }
        let refusal = match sent {
            Ok(thread) => return Ok((thread, execution)),
            Err(refusal) => refusal,
        };
        let Some(catalog) = choices::catalog_after(&refusal, &*self.session.transport).await else {
            return Err(refusal);
        };
        match choices::other_level(&catalog, &execution) {
            // The key is the same, so this cannot make a second thread.
            Some(level) if self.job.level_is_default => {
                execution.reasoning_level = level;
                Ok((self.send(attempt, project, &execution, attached, earlier).await?, execution))
            }
            _ => Err(choices::add(refusal, &catalog, &execution.provider, &execution.model)),
        }
    }

    /// `earlier` is the note of an attempt that may have arrived, whose key is used again.
    async fn send(
        &self,
        attempt: &Attempt,
        project: &ProjectId,
        execution: &Execution,
        attached: Option<&Attached>,
        earlier: Option<&Note>,
    ) -> Result<WholeThread> {
        let (transport, Job { prompt, title, .. }) = (&*self.session.transport, &self.job);
        let sent_at = earlier.map_or_else(clock::now, |note| note.sent_at);
        let key =
            earlier.and_then(|note| note.key.clone()).unwrap_or_else(|| attempt.id().to_string());
        let note = Note {
            transport: transport.kind(),
            key: Some(key.clone()),
            is_steer: false,
            home: ProjectRef {
                project_id: project.clone(),
                github_repo: execution.github_repo.clone(),
            },
            sent_at,
            model: Some(execution.model.to_string()),
        };
        let title = title.clone().or_else(|| self.title_from_prompt());
        let new = NewThread {
            key: &key,
            project,
            prompt,
            parts: Attached::parts(attached),
            title: title.as_ref(),
            base_branch: execution.base_branch.as_ref(),
            provider: &execution.provider,
            model: &execution.model,
            reasoning_level: execution.reasoning_level,
            fork: self.pinned_fork.as_ref().map(|fork| &fork.point),
        };
        let send = async { self.check(transport.spawn(new).await?, project) };
        let note = SpawnNote {
            message: note,
            reasoning_level: Some(execution.reasoning_level),
            fork: self.pinned_fork.clone(),
            attached: attached.cloned(),
        };
        attempt.send(note, send).await
    }

    /// Cloudroom makes a missing title from the whole message, which with local changes would
    /// include roomd's own instructions.
    fn title_from_prompt(&self) -> Option<Title> {
        if !self.attachments.has_local_changes() {
            return None;
        }
        inert::excerpt(&self.job.prompt, TITLE_CHARS).parse().ok()
    }

    /// Cloudroom's answer has to be the thread that was asked for.
    fn check(&self, thread: WholeThread, project: &ProjectId) -> Result<WholeThread> {
        let provider = thread.provider_id.as_deref();
        if thread.is_cloud()
            && thread.project_id == *project
            && provider == Some(&self.job.execution.provider)
        {
            return Ok(thread);
        }
        let error = self
            .session
            .transport
            .invalid_response("a thread of another kind, project or provider");
        Err(error.with("returned_thread_id", &thread.id).unknown_if(true))
    }
}

fn level_sent_earlier(attempt: &Attempt) -> Option<ReasoningLevel> {
    SpawnNote::deserialize(attempt.earlier_in_doubt()?.note).ok()?.reasoning_level
}

impl Recoverable for Spawn {
    type Session = CloudroomSession;
    type Arguments = Job;

    fn restore(session: Arc<CloudroomSession>, job: Job) -> Self {
        Self::of(session, None, job)
    }
}

impl Write for Spawn {
    const TOOL: &'static str = SPAWN;
    const RETRY: Retry = Retry::WithFreshId;

    type Output = SpawnOutput;

    fn request(&self) -> Request {
        let server = self.session.server.name().to_owned();
        let arguments = self.attachments.added_to(json!(self.job));
        Request { id: self.id.clone(), server, target: None, arguments }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<SpawnOutput> {
        match &self.job.fork {
            Some(fork) => self.with_source(fork, attempt).await?.start(attempt).await,
            None => self.with_model(attempt).await?.start(attempt).await,
        }
    }

    async fn reconcile(&self, earlier: &Entry) -> Result<Reconciled<SpawnOutput>> {
        repeat::reconcile(&self.session, earlier).await
    }

    async fn replay(&self, recorded: &SpawnOutput, attempt: &Attempt) -> Result<()> {
        self.attachments.check_unchanged(attempt).await?;
        repeat::replay(&self.session, &recorded.thread_id, attempt).await
    }

    async fn recorded(&self, entry: &Entry) {
        self.session.track(entry).await;
    }

    fn permanent_record(output: &SpawnOutput) -> impl Serialize {
        SpawnRecord::of(output)
    }

    fn created(output: &SpawnOutput) -> Option<String> {
        Some(output.thread_id.to_string())
    }
}
