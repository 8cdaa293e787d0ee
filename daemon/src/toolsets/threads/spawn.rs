//! `thread_spawn`: start a Cloud thread.

use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::register;
use crate::core::clock::{self, Millis};
use crate::core::consent::Question;
use crate::core::journal::{Entry, RequestId};
use crate::core::view::{self, Render, View};
use crate::core::write::{Attempt, Recorded, Request, Retry, Settled};
use crate::core::{Call, Error, Result, Write};
use crate::toolsets::cloudroom::message::{Note, SPAWN};
use crate::toolsets::cloudroom::mirror::Start;
use crate::toolsets::cloudroom::mirror::history::What;
use crate::toolsets::cloudroom::model::WholeThread;
use crate::toolsets::cloudroom::names::{
    Branch, GithubRepo, Model, ProjectId, Prompt, Provider, ReasoningLevel, ThreadId, Title,
};
use crate::toolsets::cloudroom::proof::has_failed_start;
use crate::toolsets::cloudroom::transport::NewThread;
use crate::toolsets::cloudroom::{Code, Room};
use crate::words;

pub const ABOUT: &str = "Start a Cloud agent on a job. Returns once the thread exists, not when the job is done. \
    The agent sees only the prompt and what is on GitHub, and pushes nothing unless the prompt asks.";

/// Cloudroom forgets a spawn's key at a model switch, so an old one is not trusted to deduplicate.
const RESEND_WINDOW: Millis = 600_000;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// A new UUID for each job. Reuse it, with the same arguments, to retry.
    pub request_id: RequestId,
    /// The whole job. At most 48,000 bytes.
    pub prompt: Prompt,
    pub title: Option<Title>,
    /// owner/name, from the allowlist.
    pub github_repo: Option<GithubRepo>,
    /// A branch on GitHub to start from.
    pub base_branch: Option<Branch>,
    pub machine: Option<Machine>,
    /// Such as codex, claude-code, pi or acp-devin. Give a model with it.
    pub provider: Option<Provider>,
    pub model: Option<Model>,
    pub reasoning_level: Option<ReasoningLevel>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Machine {
    Cloud,
}

/// The request, with the connection's defaults filled in.
#[derive(Serialize, Deserialize)]
pub struct Job {
    prompt: Prompt,
    title: Option<Title>,
    #[serde(flatten)]
    execution: Execution,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Execution {
    pub provider: Provider,
    pub model: Model,
    pub reasoning_level: ReasoningLevel,
    machine: Machine,
    pub base_branch: Option<Branch>,
    pub github_repo: Option<GithubRepo>,
}

#[derive(Serialize, Deserialize)]
pub struct Spawned {
    pub thread_id: ThreadId,
    completion_verified: bool,
    repository_registration_used: bool,
    note: String,
    pub requested_execution: Placed,
    thread: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Placed {
    #[serde(flatten)]
    pub execution: Execution,
    project: ProjectId,
}

pub struct Spawn {
    room: Arc<Room>,
    id: RequestId,
    job: Job,
    needs_consent: bool,
    /// Held until the new thread counts as running.
    place: Mutex<Option<Start>>,
}

pub async fn spawn(room: Arc<Room>, call: Call, input: Input) -> Result<Recorded<Spawned>> {
    call.write(Spawn::new(room, input)?).await
}

impl Spawn {
    pub fn new(room: Arc<Room>, input: Input) -> Result<Self> {
        let (settings, id) = (&room.settings, input.request_id);
        let github_repo = input.github_repo.or_else(|| settings.default_repo.clone());
        if github_repo.is_none() && input.base_branch.is_some() {
            let message = "Personal has no repository, so it has no branch to start from.";
            return Err(Error::new(Code::BranchNotApplicable, message).with("request_id", id));
        }
        room.allow(github_repo.as_ref())
            .map_err(|error| error.with("request_id", &id).with("phase", register::RESOLUTION))?;
        let execution = Execution {
            provider: input.provider.unwrap_or_else(|| settings.provider.clone()),
            model: input.model.unwrap_or_else(|| settings.model.clone()),
            reasoning_level: input.reasoning_level.unwrap_or(settings.reasoning_level),
            machine: input.machine.unwrap_or(Machine::Cloud),
            base_branch: input
                .base_branch
                .or_else(|| settings.base_branch.clone().filter(|_| github_repo.is_some())),
            github_repo,
        };
        Ok(Self::of(room, id, Job { prompt: input.prompt, title: input.title, execution }))
    }

    pub(super) fn of(room: Arc<Room>, id: RequestId, job: Job) -> Self {
        let needs_consent = room.settings.spawn_needs_consent(job.execution.github_repo.as_ref());
        Self { room, id, job, needs_consent, place: Mutex::default() }
    }

    /// Overrules `ROOMD_CONFIRM_SPAWN`, for a spawn that is part of something else that was asked.
    pub fn needing_consent(self, needs_consent: bool) -> Self {
        Self { needs_consent, ..self }
    }

    fn question(&self) -> Question {
        let Job { prompt, title, execution } = &self.job;
        let view = execution.describe(View::new().heading("Start a Cloud thread?"));
        let view =
            view.field_if("Title", title.as_deref().map(view::prose)).line("Prompt:").fence(prompt);
        Question::new(view.hidden_in(prompt), "Start this thread")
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
        let error = self.room.transport.nonsense("a thread of another kind, project or provider");
        Err(error.with("returned_thread_id", &thread.id).unknown_if(true))
    }

    /// Adds the catalog's choices to a refusal of the provider or the model.
    async fn with_choices(&self, refusal: Error) -> Error {
        if refusal.field("http_status").is_none_or(|status| status != 400) {
            return refusal;
        }
        let Ok(catalog) = self.room.transport.catalog().await else { return refusal };
        let (harnesses, asked) = (catalog.harnesses.unwrap_or_default(), &self.job.execution);
        let harness = harnesses.iter().find(|harness| harness.provider() == *asked.provider);
        if harnesses.is_empty()
            || harness.is_some_and(|harness| harness.models().contains(&&*asked.model))
        {
            return refusal;
        }
        let choices = harnesses.iter().map(|harness| {
            let shown = if harness.provider() == *asked.provider { 100 } else { 5 };
            (
                harness.provider(),
                json!(harness.models().into_iter().take(shown).collect::<Vec<_>>()),
            )
        });
        refusal
            .with("choices", choices.collect::<Map<_, _>>())
            .guide("Use a provider and one of its models from `choices`.")
    }

    /// Whether a thread that may be this spawn's has had its key forgotten.
    async fn may_have_switched(&self, since: Millis) -> Result<bool> {
        let (room, journal) = (&self.room, &self.room.server.core.journal);
        let threads = room.transport.threads().await?;
        for thread in
            threads.iter().filter(|thread| thread.is_cloud() && thread.created_at >= Some(since))
        {
            let is_anothers = journal
                .reaching(room.server.name(), &thread.id)
                .await?
                .iter()
                .any(|entry| entry.tool == SPAWN);
            if is_anothers {
                continue;
            }
            let opened = match room.open_fresh(&thread.id).await {
                Err(refusal) if is_out_of_bounds(&refusal) => continue,
                opened => opened?,
            };
            if opened
                .followed
                .picture()
                .history
                .marks
                .iter()
                .any(|mark| mark.what == What::Switched)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Write for Spawn {
    const TOOL: &'static str = SPAWN;
    const RETRY: Retry = Retry::WithFreshId;
    const QUOTES: &'static [&'static str] = &["/thread/titleFallback"];

    type Output = Spawned;

    fn request(&self) -> Request {
        let server = self.room.server.name().to_owned();
        Request { id: Some(self.id.clone()), server, target: None, arguments: json!(self.job) }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Spawned> {
        let (room, Job { prompt, title, execution }) = (&self.room, &self.job);
        let (transport, repo) = (&*room.transport, execution.github_repo.as_ref());
        let earlier = attempt.earlier_in_doubt().and_then(|entry| Note::of(&entry));
        if earlier.is_none() {
            if self.needs_consent {
                attempt.consent(self.question()).await?;
            }
            let place = room.server.start(transport, None, room.settings.max_running).await?;
            *self.place.lock() = Some(place);
        }

        attempt.mention("github_repo", repo);
        let (project, repository_registration_used) = match repo {
            Some(repo) => register::project_of(room, attempt, repo).await?,
            None => (ProjectId::personal(), false),
        };
        attempt.mention("phase", "thread_creation");
        attempt.mention("repository_registration_used", repository_registration_used);
        attempt.mention("project_id", &project);
        transport.check_reachable().await?;

        let key = earlier
            .as_ref()
            .and_then(|note| note.key.clone())
            .unwrap_or_else(|| attempt.id().to_string());
        let sent_at = earlier.map_or_else(clock::now, |note| note.sent_at);
        let note = Note {
            transport: transport.kind(),
            key: Some(key.clone()),
            is_steer: false,
            github_repo: repo.cloned(),
            sent_at,
        };
        let Execution { provider, model, reasoning_level, base_branch, .. } = execution;
        let new = NewThread {
            key: &key,
            project: &project,
            prompt,
            title: title.as_ref(),
            base_branch: base_branch.as_ref(),
            provider,
            model,
            reasoning_level: *reasoning_level,
        };
        let thread = match attempt
            .send(note, async { self.check(transport.spawn(new).await?, &project) })
            .await
        {
            Ok(thread) => thread,
            Err(refusal) => return Err(self.with_choices(refusal).await),
        };
        room.server.touch(&thread.id);
        Ok(Spawned {
            thread_id: thread.id.clone(),
            completion_verified: false,
            repository_registration_used,
            note: "Started, not finished. Its request_id or thread_id tells when it is.".into(),
            requested_execution: Placed { execution: execution.clone(), project },
            thread: thread.object,
        })
    }

    /// A spawn's key shows nowhere, so the only way to learn of its thread is to send it again.
    async fn settle(&self, earlier: &Entry) -> Result<Settled<Spawned>> {
        let is_recent = |note: &Note| {
            note.transport == self.room.transport.kind()
                && clock::now() < note.sent_at + RESEND_WINDOW
        };
        match Note::of(earlier).filter(is_recent) {
            Some(note) if !self.may_have_switched(note.sent_at).await? => Ok(Settled::SafeToRepeat),
            _ => Ok(Settled::Unknown(
                "Cloudroom may no longer know this spawn's key. Look for its thread with thread_list or in Cloudroom, \
                 and only if there is none, spawn under a new request_id and with another title."
                    .into(),
            )),
        }
    }

    /// Repeating a spawn whose start failed retries that start.
    async fn replay(&self, recorded: &Spawned, attempt: &Attempt) -> Result<()> {
        let (room, thread) = (&self.room, &recorded.thread_id);
        let opened = match room.open(thread).await {
            Err(refusal) if is_out_of_bounds(&refusal) => return Err(refusal),
            // The recorded result stands even if the thread is gone or Cloudroom is down.
            Err(_) => return Ok(()),
            Ok(opened) => opened,
        };
        let has_failed = {
            let picture = opened.followed.picture();
            picture
                .situation
                .as_ref()
                .is_some_and(|situation| has_failed_start(situation, &picture.history))
        };
        if has_failed && !opened.is_stale {
            attempt.mention("thread_id", thread);
            let _lane = attempt.lane("thread", thread).await?;
            let retried = attempt.prepare(room.transport.retry_start(thread)).await;
            room.server.touch(thread);
            // A 409 says that it has started since.
            return retried.or_else(|error| {
                if error.field("http_status") == Some(&json!(409)) { Ok(()) } else { Err(error) }
            });
        }
        Ok(())
    }

    async fn recorded(&self, entry: &Entry) {
        self.room.track(entry).await;
        *self.place.lock() = None;
    }

    fn created(output: &Spawned) -> Option<String> {
        Some(output.thread_id.to_string())
    }
}

fn is_out_of_bounds(refusal: &Error) -> bool {
    refusal.is(Code::RepositoryNotAllowed) || refusal.is(Code::RepositoryMismatch)
}

impl Execution {
    fn describe(&self, view: View) -> View {
        let level: &'static str = self.reasoning_level.into();
        view.field("Repository", self.github_repo.as_deref().map_or("Personal".into(), view::name))
            .field_if("Base branch", self.base_branch.as_deref().map(view::name))
            .field(
                "Model",
                words![
                    view::name(&self.provider),
                    " ",
                    view::name(&self.model),
                    ", reasoning ",
                    level
                ],
            )
    }
}

impl Render for Spawned {
    fn view(&self) -> View {
        self.requested_execution
            .execution
            .describe(View::new().line(words!["Started ", view::name(&self.thread_id)]))
    }
}
