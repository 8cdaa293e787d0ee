//! Starting work on a filed issue: a Cloud thread, or a label for an outside factory.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::issue::Issue;
use super::{IssuesSession, Label};
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::{Branch, GithubRepo, Model, Provider, ReasoningLevel};
use crate::backends::github::{self, Gh, Repository};
use crate::core::clock::{self, Millis};
use crate::core::consent::{self, Question};
use crate::core::journal::Entry;
use crate::core::view::{self, Render, View};
use crate::core::write::{Attempt, Reconciled, Recorded, Request, Retry, WriteResult, Writer};
use crate::core::{Caller, Code, Error, Result, Write};
use crate::tools::threads::model_line::model_line;
use crate::tools::threads::spawn::{self, Spawn, SpawnOutput};
use crate::words;

const THREAD_TITLE_CHARS: usize = 150;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CanStart {
    Allowed,
    Off,
    NoWrite,
    Unverified,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartMethod {
    Label(Label),
    Thread {
        server: String,
        provider: Provider,
        /// `None` is the provider's own default.
        model: Option<Model>,
        reasoning_level: ReasoningLevel,
        base_branch: Option<Branch>,
    },
}

/// The start that the person ticked. It is journaled, so a repeat under other settings does the
/// same thing and not both.
#[derive(Serialize, Deserialize)]
pub struct AgreedStart {
    way: StartMethod,
    /// A start that has not been sent by then needs new consent.
    until: Millis,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Started {
    Label(Label),
    Thread(Box<Recorded<SpawnOutput>>),
}

struct AddLabel {
    session: Arc<CloudroomSession>,
    caller: Arc<Caller>,
    repo: GithubRepo,
    number: u64,
    label: Label,
    is_agreed: bool,
}

impl CanStart {
    pub fn words(self) -> &'static str {
        match self {
            Self::Allowed => "the repository is in ROOMD_START_REPOS, with write access",
            Self::Off => "the repository is not in ROOMD_START_REPOS",
            Self::NoWrite => "gh's account cannot write to the repository",
            Self::Unverified => "gh could not confirm write access",
        }
    }
}

impl IssuesSession {
    pub fn can_start(&self, repository: &Repository) -> CanStart {
        match (self.start.repos.contains(&repository.full_name), repository.can_write()) {
            (false, _) => CanStart::Off,
            (true, false) => CanStart::NoWrite,
            (true, true) => CanStart::Allowed,
        }
    }

    pub fn start_method(&self) -> StartMethod {
        let defaults = &self.session.settings;
        match &self.start.label {
            Some(label) => StartMethod::Label(label.clone()),
            None => StartMethod::Thread {
                server: self.session.server.name().to_owned(),
                provider: defaults.provider.clone(),
                model: defaults.default_model_of(&defaults.provider).cloned(),
                reasoning_level: defaults.reasoning_level,
                base_branch: defaults.base_branch.clone(),
            },
        }
    }
}

impl StartMethod {
    pub fn describe(&self) -> View {
        match self {
            Self::Label(label) => View::new().line(words![
                "Starting adds the label ",
                view::name(label),
                ", for a factory to pick up."
            ]),
            Self::Thread { server, provider, model, reasoning_level, base_branch } => {
                let level: &'static str = reasoning_level.into();
                let model = model.as_deref().unwrap_or("(its default model)");
                View::new()
                    .line("Starting spawns a Cloud thread with this text, which costs money.")
                    .field("Cloudroom", view::name(server))
                    .field("Model", model_line(provider, model, level.into()))
                    .field_if("Base branch", base_branch.as_deref().map(view::name))
            }
        }
    }
}

impl AgreedStart {
    pub fn now(way: StartMethod) -> Self {
        Self { way, until: clock::after(consent::LIFETIME) }
    }

    /// `writer` makes a child of the request that filed the issue.
    pub(super) async fn carry_out(
        &self,
        issues: &IssuesSession,
        caller: &Arc<Caller>,
        writer: &Writer,
        issue: &Issue<'_>,
    ) -> WriteResult<Started> {
        let (repo, is_agreed) =
            (issue.repo.clone(), clock::is_unexpired(self.until, consent::LIFETIME));
        match &self.way {
            StartMethod::Label(label) => {
                let write = AddLabel {
                    session: issues.session.clone(),
                    caller: caller.clone(),
                    repo,
                    number: issue.number,
                    label: label.clone(),
                    is_agreed,
                };
                Ok(writer.write(write).await?.map(|()| Started::Label(label.clone())))
            }
            // Request ids are kept by server, so another one would start a second thread.
            StartMethod::Thread { server, .. } if server != issues.session.server.name() => {
                let message = format!(
                    "It was agreed for the Cloudroom at {server}, so only an agent there can start it."
                );
                Err(Error::new(Code::RequestConflict, message).unknown_if(true).into())
            }
            StartMethod::Thread { provider, model, reasoning_level, base_branch, .. } => {
                let title = format!("#{} {}", issue.number, issue.text.title);
                let input = spawn::Input {
                    request_id: None,
                    prompt: prompt(issue).parse().map_err(|rule| Error::invalid("body", rule))?,
                    title: view::inert::excerpt(&title, THREAD_TITLE_CHARS).parse().ok(),
                    github_repo: Some(repo),
                    base_branch: base_branch.clone(),
                    machine: None,
                    fork: None,
                    files: None,
                    local_changes: None,
                    provider: Some(provider.clone()),
                    model: model.clone(),
                    reasoning_level: Some(*reasoning_level),
                };
                let spawn = Spawn::as_shown(Arc::clone(&issues.session), input, !is_agreed)?;
                let spawned = spawn.run(writer).await?;
                let (request_id, replayed) = (spawned.request_id.clone(), spawned.replayed);
                let first_made_at = spawned.first_made_at;
                let output = Started::Thread(Box::new(spawned));
                Ok(Recorded { request_id, replayed, first_made_at, output, receipt: None })
            }
        }
    }
}

/// It carries the text that the person read, since the issue can be edited and commented on.
fn prompt(issue: &Issue) -> String {
    let (url, title, body) = (issue.url(), &issue.text.title, &issue.text.body);
    format!(
        "Resolve {url}, whose text follows. When you are done, commit your work and push your \
         branch.\n\n# {title}\n\n{body}"
    )
}

impl AddLabel {
    fn gh(&self) -> Gh<'_> {
        Gh { caller: &self.caller, repo: &self.repo }
    }
}

impl Write for AddLabel {
    const TOOL: &'static str = "issue_start";
    const RETRY: Retry = Retry::Never;

    type Output = ();

    fn request(&self) -> Request {
        Request {
            id: None,
            server: github::HOST.into(),
            target: Some(format!("{}#{}", self.repo, self.number)),
            arguments: json!({ "label": self.label }),
        }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<()> {
        let Self { number, label, .. } = self;
        // It may have moved since the issue was filed.
        let repo = self.gh().repository(&self.session).await?.full_name;
        if !self.is_agreed {
            let view = View::new()
                .heading("Start work on this issue?")
                .field("Issue", view::name(&format!("{repo}#{number}")))
                .then(StartMethod::Label(label.clone()).describe());
            attempt.consent(Question::new(view, "Add the label")).await?;
        }
        let gh = Gh { caller: &self.caller, repo: &repo };
        attempt.send((), gh.add_label(*number, label)).await
    }

    async fn reconcile(&self, _earlier: &Entry) -> Result<Reconciled<()>> {
        let has_happened = self.gh().was_labelled(self.number, &self.label).await?;
        Ok(if has_happened { Reconciled::Happened(()) } else { Reconciled::SafeToRepeat })
    }
}

impl Render for Started {
    fn view(&self) -> View {
        match self {
            Self::Label(label) => {
                View::new().line(words!["Started, by adding the label ", view::name(label)])
            }
            Self::Thread(spawned) => {
                spawned.output.view().line("thread_wait tells when it is finished.")
            }
        }
    }
}
