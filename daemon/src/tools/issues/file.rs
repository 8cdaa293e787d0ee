//! `issue_file`: file an issue with the person's consent, then start work on it if they said so.
//!
//! The filing records what the person agreed to. The start is its child request, so a repeat
//! replays or finishes both.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::IssuesSession;
use super::issue::Issue;
use super::start::{AgreedStart, CanStart, Started};
use super::text::Text;
use crate::backends::cloudroom::names::GithubRepo;
use crate::backends::github::{self, Gh};
use crate::core::consent::{Checkbox, Question};
use crate::core::journal::{Entry, RequestId};
use crate::core::view::{self, Render, Tone, View};
use crate::core::write::{Attempt, Reconciled, Recorded, Request, WriteResult};
use crate::core::{Call, Caller, Code, Error, Result, Write};
use crate::words;

pub const FILE: &str = "issue_file";
pub const ABOUT: &str = "File a GitHub issue. The person is shown the text and decides whether to \
    file it, and whether to start work on it. After an error, repeat the call unchanged.";

/// How far GitHub's clock may be behind this machine's.
const CLOCK_SKEW_MS: i64 = 3_600_000;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// owner/name, from the allowlist.
    repo: GithubRepo,
    title: String,
    /// Markdown, at most 16 KiB.
    body: String,
    /// A UUID. Reuse it to retry.
    request_id: Option<RequestId>,
}

#[derive(Serialize)]
pub struct Output {
    filed: bool,
    started: bool,
    repo: GithubRepo,
    number: u64,
    url: String,
    #[serde(flatten)]
    how: Option<Started>,
}

struct File {
    issues: Arc<IssuesSession>,
    caller: Arc<Caller>,
    id: Option<RequestId>,
    repo: GithubRepo,
    text: Text,
}

#[derive(Serialize, Deserialize)]
struct Filed {
    /// The name that the repository had then. Absent from older records.
    repo: Option<GithubRepo>,
    number: u64,
    start: Option<AgreedStart>,
}

pub(super) async fn file(
    issues: Arc<IssuesSession>,
    call: Call,
    input: Input,
) -> WriteResult<Output> {
    let Input { repo, title, body, request_id } = input;
    issues.session.allow_repo(&repo)?;
    let text = Text::check(&title, &body).await?;
    let write = File {
        issues: issues.clone(),
        caller: call.caller.clone(),
        id: request_id,
        repo: repo.clone(),
        text: text.clone(),
    };
    let filed = call.write(write).await.map_err(|failure| failure.map(not_filed))?;

    let repo = filed.output.repo.clone().unwrap_or(repo);
    let issue = Issue { repo: &repo, number: filed.output.number, text: &text };
    let (number, url) = (issue.number, issue.url());
    let mut replayed = filed.replayed;
    let mut how = None;
    if let Some(agreed) = &filed.output.start {
        // A failure drops the filing's receipt, so a retry without an id continues this request.
        let writer = call.writer().child(&filed.request_id, &url);
        let started = agreed.carry_out(&issues, &call.caller, &writer, &issue).await;
        let started = started.map_err(|failure| {
            failure.map(|error| not_started(error, &filed.request_id, &issue))
        })?;
        (replayed, how) = (started.replayed, Some(started.output));
    }
    let output = Output { filed: true, started: how.is_some(), repo, number, url, how };
    let first_made_at = if replayed { filed.first_made_at } else { None };
    Ok(Recorded {
        request_id: filed.request_id,
        replayed,
        first_made_at,
        output,
        receipt: filed.receipt,
    })
}

/// Whether the step that failed took effect: false, or `None` if that is not known.
fn took_effect(error: &Error) -> Option<bool> {
    (!error.outcome_unknown()).then_some(false)
}

fn not_filed(error: Error) -> Error {
    let filed = took_effect(&error);
    error.with("filed", filed).with("started", false)
}

fn not_started(error: Error, request: &RequestId, issue: &Issue) -> Error {
    let (started, url) = (took_effect(&error), issue.url());
    let fate =
        if started.is_some() { "work on it was not started" } else { "its start is in doubt" };
    let error = if error.is(Code::NeedsConfirmation) || error.is(Code::ConsentDeclined) {
        error
    } else {
        error.guide(
            "Do not file it anew. Repeating this call with this request_id finishes the start, and \
             does nothing twice.",
        )
    };
    error
        .preface(&format!("{url} is filed, but {fate}."))
        .with("request_id", request)
        .with("filed", true)
        .with("started", started)
        .with("number", issue.number)
        .with("url", url)
}

impl File {
    fn gh(&self) -> Gh<'_> {
        Gh { caller: &self.caller, repo: &self.repo }
    }

    fn question(&self, repo: &GithubRepo, can_start: CanStart) -> Question {
        let view = View::new()
            .heading("File this issue on GitHub, in your name?")
            .field("Repository", view::name(repo))
            .field_if("Moved from", (*repo != self.repo).then(|| view::name(&self.repo)))
            .field("Title", view::prose(&self.text.title))
            .fence(&self.text.body)
            .line("roomd adds a comment line with the request's id, so as never to file it twice.");
        let (view, extra) = match can_start {
            CanStart::Allowed => (
                view.then(self.issues.start_method().describe()),
                Some(Checkbox::new("start", "Start work on it too")),
            ),
            _ => (view.line(words!["Work cannot be started: ", can_start.words(), "."]), None),
        };
        Question { view, confirm: Checkbox::new("file", "File this issue"), extra }
    }
}

impl Write for File {
    const TOOL: &'static str = FILE;

    type Output = Filed;

    fn request(&self) -> Request {
        let arguments = json!({ "repo": self.repo, "text": self.text });
        Request { id: self.id.clone(), server: github::HOST.into(), target: None, arguments }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Filed> {
        // This also keeps the person from being asked about something that gh could not do.
        let repository = self.gh().repository(&self.issues.session).await?;
        let can_start = self.issues.can_start(&repository);
        let repo = repository.full_name;
        let approval = attempt.consent(self.question(&repo, can_start)).await?;
        let start =
            if approval.extra { Some(AgreedStart::now(self.issues.start_method())) } else { None };

        let body = format!("{}\n\n{}", self.text.body, marker(&attempt.id()));
        let gh = Gh { caller: &self.caller, repo: &repo };
        let created = attempt.send(&start, gh.create_issue(&self.text.title, &body)).await?;
        Ok(Filed { repo: Some(repo), number: created.number, start })
    }

    /// GitHub has no keys of its own, so an issue that is not found is never sent again.
    async fn reconcile(&self, earlier: &Entry) -> Result<Reconciled<Filed>> {
        let repo = self.gh().repository(&self.issues.session).await?.full_name;
        let gh = Gh { caller: &self.caller, repo: &repo };
        let recent = gh.issues_since(earlier.created_at - CLOCK_SKEW_MS).await?;
        let marker = marker(&earlier.id);
        let has_marker =
            |issue: &&github::Issue| issue.body.as_ref().is_some_and(|body| body.contains(&marker));
        // The oldest, since anyone can quote it in a later one.
        Ok(match recent.iter().rfind(has_marker) {
            Some(issue) => {
                let start = Option::<AgreedStart>::deserialize(&earlier.note).unwrap_or_else(|_| {
let request_id = &earlier.id;
tracing::warn!(%request_id, "the agreed start cannot be read, so none is made");
None
});
                Reconciled::Happened(Filed { repo: Some(repo), number: issue.number, start })
            }
            None => Reconciled::Unknown(format!(
                "Look at https://{}/{repo}/issues. Only if it is not there, file it under a new request_id.",
                github::HOST,
            )),
        })
    }

    async fn replay(&self, recorded: &Filed, _: &Attempt) -> Result<()> {
        self.issues.session.allow_repo(recorded.repo.as_ref().unwrap_or(&self.repo))
    }
}

fn marker(request: &RequestId) -> String {
    format!("<!-- roomd:{} -->", request.lowercase())
}

impl Render for Output {
    fn view(&self) -> View {
        let filed =
            View::new().line(words![view::toned(Tone::Good, "Filed"), " ", view::name(&self.url)]);
        match &self.how {
            Some(started) => filed.then(started.view()),
            None => filed.line("No work was started on it."),
        }
    }
}
