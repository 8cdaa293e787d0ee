//! Reading projects, and registering a GitHub repository as one.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;

use super::call::*;
use crate::cloudroom::model::State;
use crate::cloudroom::model::project::{PERSONAL, Project};

/// Stands for the GitHub look-up, during which a second registration would not see the first.
const LOOKUP_TIME: Duration = Duration::from_millis(20);

pub fn list(state: &mut State, call: &Call) -> Reply {
    let listed = |project: &&Project| {
        project.hidden == call.flag("hidden")
            && (project.id != PERSONAL || call.flag("includePersonal"))
    };
    ok(state.projects.iter().filter(listed).map(Project::to_json).collect())
}

pub fn show(state: &mut State, call: &Call) -> Reply {
    match state.projects.get(&call.id) {
        Some(project) => ok(project.to_json()),
        None => Err(refuse(404, "project_not_found", "Project not found")),
    }
}

pub async fn register(state: &Mutex<State>, call: &Call) -> Reply {
    let body = call.fields().ok().filter(|body| body.0.len() == 1).ok_or_else(internal_error)?;
    let repo = body.text("repo").ok().flatten().ok_or_else(internal_error)?;
    let is_valid = |&(owner, name): &(_, _)| is_made_of(owner, "_.-") && is_made_of(name, "_.-");
    let (_, name) = repo.split_once('/').filter(is_valid).ok_or_else(internal_error)?;

    if let Some(id) = reuse(&mut state.lock(), repo) {
        return ok(json!({"projectId": id}));
    }
    tokio::time::sleep(LOOKUP_TIME).await;
    let mut state = state.lock();
    let id = state.projects.add(name, Some(&format!("https://github.com/{repo}.git")));
    state.host.hub.project_changed(&id, "project-created");
    ok(json!({"projectId": id}))
}

/// Notes a registration, and unhides the project that already has its repository.
fn reuse(state: &mut State, repo: &str) -> Option<String> {
    state.host.record.registrations.push(repo.to_owned());
    let id = state.projects.iter().find(|project| project.is_on_github_as(repo))?.id.clone();
    if std::mem::take(&mut state.projects.get_mut(&id)?.hidden) {
        state.host.hub.project_changed(&id, "project-updated");
    }
    Some(id)
}
