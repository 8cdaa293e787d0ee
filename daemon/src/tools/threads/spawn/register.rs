//! Finding the project of a GitHub repository, and registering the repository if it has none.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::backends::cloudroom::names::{GithubRepo, ProjectId};
use crate::backends::cloudroom::{CloudroomSession, Code};
use crate::core::clock::Moment;
use crate::core::journal::{Entry, Filter};
use crate::core::write::Attempt;
use crate::core::{Error, Result};

pub const RESOLUTION: &str = "repository_resolution";

const ROUTE: &str = "/cloudroom/account/repo-suggestions/github";
const ANSWER_BYTES: usize = 64 << 10;
const QUOTED_CHARS: usize = 2000;

/// The journal note of a spawn that has sent a registration.
#[derive(Serialize, Deserialize)]
struct RegistrationNote {
    registering: GithubRepo,
}

/// Cloudroom gives its look-up on GitHub ten seconds.
const REGISTRATION_TIME: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// The project, checked against its current remote, and whether registration was needed.
pub async fn project_of(
    session: &CloudroomSession,
    attempt: &Attempt,
    repo: &GithubRepo,
) -> Result<(ProjectId, bool)> {
    attempt.add_error_field("phase", RESOLUTION);
    let (project, was_registered) = match find(session, repo).await? {
        Some(project) => (project, false),
        None => {
            // Cloudroom does not lock registration, and two at once make two projects.
            let _lock = attempt.lock("repository", repo).await?;
            match find_once_registered(session, repo).await? {
                Some(project) => (project, false),
                None => {
                    attempt.add_error_field("phase", "repository_registration");
                    let note = RegistrationNote { registering: repo.clone() };
                    (attempt.prepare_noting(note, register(session, repo)).await?, true)
                }
            }
        }
    };
    let error = match session.server.read_repo(&*session.transport, &project).await {
        Ok(current) if current.as_ref() == Some(repo) => return Ok((project, was_registered)),
        Ok(_) => Error::new(
            Code::RepositoryMismatch,
            format!("The remote of project {project} is not {repo}."),
        ),
        Err(error) => error,
    };
    Err(error
        .with("repository_registration_used", was_registered)
        .with("returned_project_id", project))
}

/// When each registration that got no answer was given up on, by server and repository.
#[derive(Default)]
struct Unanswered(Mutex<HashMap<(String, String), Moment>>);

/// Like [`find`], but first waits for a registration that got no answer. Cloudroom goes on with one
/// even if the connection or the daemon that sent it dies, and then no lock covers it.
async fn find_once_registered(
    session: &CloudroomSession,
    repo: &GithubRepo,
) -> Result<Option<ProjectId>> {
    let core = session.server.core;
    let is_orphan = |entry: &&Entry| {
        entry.server == session.server.name()
            && RegistrationNote::deserialize(&entry.note)
                .is_ok_and(|note| note.registering == *repo)
            && !core.journal.activity.includes(entry.seq)
    };
    let recent = core.journal.list(Filter::default()).await?;
    let key = (session.server.name().to_owned(), repo.to_string());
    let unanswered = core.shared::<Unanswered>().0.lock().get(&key).copied();
    let orphans: Vec<&Entry> = recent.iter().filter(is_orphan).collect();
    loop {
        let ages = orphans.iter().map(|entry| core.journal.activity.age(entry));
        let is_over =
            ages.chain(unanswered.map(Moment::elapsed)).all(|age| age > REGISTRATION_TIME);
        match find(session, repo).await? {
            None if !is_over => tokio::time::sleep(LOOK_EVERY).await,
            project => return Ok(project),
        }
    }
}

/// Projects match by remote, never by name.
async fn find(session: &CloudroomSession, repo: &GithubRepo) -> Result<Option<ProjectId>> {
    let mut projects = session.transport.projects().await?;
    projects.retain(|project| project.repo().as_ref() == Some(repo));
    if projects.len() > 1 {
        return Err(Error::new(
            Code::AmbiguousRepository,
            format!("{} projects have {repo} as their remote.", projects.len()),
        ));
    }
    Ok(projects.pop().map(|project| project.id))
}

/// `room-cli` has no command for this, so it is HTTP on either transport.
async fn register(session: &CloudroomSession, repo: &GithubRepo) -> Result<ProjectId> {
    let failed = |code, message: String| {
        Error::new(code, message).unknown_if(true).guide("Check for the project in Cloudroom, or add the repository there, then repeat this call unchanged.")
    };
    let sent = session
        .server
        .client
        .request(Method::POST, ROUTE, Some(&json!({ "repo": repo })), ANSWER_BYTES)
        .await;
    let response = sent.map_err(|error| match error {
        _ if error.is(Code::OutputLimit) => failed(Code::GithubResponseLimit, error.to_string()),
        _ if error.outcome_unknown() => {
            let key = (session.server.name().to_owned(), repo.to_string());
            session.server.core.shared::<Unanswered>().0.lock().insert(key, Moment::now());
            failed(Code::GithubRegistrationFailed, error.to_string())
        }
        _ => error,
    })?;
    // A body that is not JSON is reported below.
    let answer: Value = roomd_proto::json::parse(&response.body).unwrap_or_default();
    if !response.status.is_success() {
        let needs_approval = response.status == StatusCode::UNAUTHORIZED
            && answer["code"] == "caller_proof_required";
        let code = if needs_approval {
            Code::GithubRegistrationRequiresApproval
        } else {
            Code::GithubRegistrationFailed
        };
        let said: String =
            String::from_utf8_lossy(&response.body).chars().take(QUOTED_CHARS).collect();
        let status = response.status.as_u16();
        return Err(failed(
            code,
            format!("Cloudroom answered the registration with HTTP {status}: {said}"),
        )
        .with("http_status", status));
    }
    let project = answer["projectId"].as_str().and_then(|id| id.parse::<ProjectId>().ok());
    project.filter(|project| !project.is_personal()).ok_or_else(|| {
        failed(
            Code::InvalidGithubResponse,
            "Cloudroom's answer to the registration names no project.".into(),
        )
    })
}
