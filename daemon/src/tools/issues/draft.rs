//! `issue_draft`: check an issue, and change nothing.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::IssuesSession;
use super::start::CanStart;
use super::text::Text;
use crate::backends::cloudroom::names::GithubRepo;
use crate::backends::github::{Gh, GithubCode};
use crate::core::view::{self, RESULT_BYTES, Render, View};
use crate::core::{Call, Result};
use crate::words;

pub const ABOUT: &str = "Check a GitHub issue without filing it: removes hidden characters, refuses \
    secrets, and says whether the person could start work on it.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// owner/name, from the allowlist.
    repo: GithubRepo,
    title: String,
    /// Markdown, at most 16 KiB.
    body: String,
}

#[derive(Serialize)]
pub struct Draft {
    repo: GithubRepo,
    can_start: bool,
    can_start_why: CanStart,
    stripped: usize,
    body_truncated: bool,
    title: String,
    body: String,
}

pub(super) async fn draft(issues: Arc<IssuesSession>, call: Call, input: Input) -> Result<Draft> {
    let mut repo = input.repo;
    issues.session.allow_repo(&repo)?;
    let Text { title, body, stripped } = Text::check(&input.title, &input.body).await?;
    let mut can_start_why = CanStart::Off;
    if issues.start.repos.contains(&repo) {
        let gh = Gh { caller: &call.caller, repo: &repo };
        match gh.repository(&issues.session).await {
            Ok(repository) => {
                can_start_why = issues.can_start(&repository);
                repo = repository.full_name;
            }
            Err(error) if error.is(GithubCode::GhFailed) => can_start_why = CanStart::Unverified,
            Err(error) => return Err(error),
        }
    }
    let (shown, rest) = view::page(&body, 0, RESULT_BYTES - 2 * title.len()).unwrap_or_default();
    Ok(Draft {
        repo,
        can_start: can_start_why == CanStart::Allowed,
        can_start_why,
        stripped,
        body_truncated: rest.is_some(),
        body: shown.to_owned(),
        title,
    })
}

impl Render for Draft {
    fn view(&self) -> View {
        let removed = (self.stripped > 0).then(|| view::count(self.stripped, "hidden character"));
        View::new()
            .line("The draft passes. Nothing is filed until issue_file, which asks the person.")
            .field("Repository", view::name(&self.repo))
            .field("Title", view::prose(&self.title))
            .field_if("Removed", removed)
            .field(
                "Can start",
                words![if self.can_start { "yes: " } else { "no: " }, self.can_start_why.words()],
            )
            .fence(&self.body)
            .line_if(
                self.body_truncated.then_some("The body is cut here, but would be filed whole."),
            )
    }
}
