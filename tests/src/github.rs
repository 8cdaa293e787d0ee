//! The few routes of GitHub's REST API that filing an issue takes, for the real `gh`. It is pointed
//! here by its `http_unix_socket` setting, so none of its requests can leave the machine.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio::runtime::Runtime;

use crate::{World, tools};

const TOKEN: &str = "token-of-the-person";

pub struct Github {
    state: Shared,
    _runtime: Runtime,
    _folder: TempDir,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Issue {
    #[serde(skip)]
    pub repo: String,
    pub title: String,
    pub body: String,
    #[serde(default)]
    pub labels: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    Create,
    Label,
}

#[derive(Clone, Copy, Debug)]
pub enum WriteFault {
    /// Answers with this status and does nothing.
    Refuse(u16),
    /// Answers with this status and body, and does nothing.
    Answer(u16, &'static str),
    /// Does it, and answers 502.
    LoseAnswer,
    /// Does it, and never answers.
    Hang,
}

#[derive(Default)]
struct Hub {
    /// Whether the person can write to each repository.
    repos: HashMap<String, bool>,
    /// The present name of each repository that has had another.
    moved: HashMap<String, String>,
    issues: Vec<Issue>,
    /// Each label that was ever added, with its issue's number.
    labelled: Vec<(usize, String)>,
    faults: HashMap<Write, WriteFault>,
}

type Shared = Arc<Mutex<Hub>>;
type Reply = Result<Response, Refusal>;
struct Refusal(u16, &'static str);

impl Github {
    /// Also puts the pinned `gh` on the world's `PATH`, logged in here.
    pub fn start(world: &World) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let (runtime, folder) = (runtime.expect("a runtime"), TempDir::new().expect("a folder"));
        let (socket, state) = (folder.path().join("api"), Shared::default());
        let router = Router::new()
            .route("/repos/{owner}/{name}", get(repository))
            .route("/repos/{owner}/{name}/issues", get(list).post(create))
            .route("/repos/{owner}/{name}/issues/{number}/labels", post(label))
            .route("/repos/{owner}/{name}/issues/{number}/events", get(events))
            .route("/user", get(async || Json(json!({"login": "person"}))))
            .layer(middleware::from_fn_with_state(state.clone(), redirect_moved))
            .with_state(state.clone());
        let listener = runtime.block_on(async { UnixListener::bind(&socket) }).expect("a socket");
        runtime.spawn(axum::serve(listener, router).into_future());

        let settings = format!("version: \"1\"\nhttp_unix_socket: {}\n", socket.display());
        world.write(".config/gh/config.yml", settings);
        world.set("GH_TOKEN", TOKEN).set("DO_NOT_TRACK", "1").set("PATH", tools::search_path());
        Self { state, _runtime: runtime, _folder: folder }
    }

    pub fn add_repo(&self, repo: &str, can_write: bool) {
        self.state.lock().repos.insert(repo.to_owned(), can_write);
    }

    /// Renames or transfers a repository, with its issues. The old name redirects.
    pub fn move_repo(&self, from: &str, to: &str) {
        let mut hub = self.state.lock();
        let can_write = hub.repos.remove(from).expect("a known repository");
        hub.repos.insert(to.to_owned(), can_write);
        hub.moved.insert(from.to_owned(), to.to_owned());
        for issue in hub.issues.iter_mut().filter(|issue| issue.repo == from) {
            issue.repo = to.to_owned();
        }
    }

    /// In order of filing. The first has the number 1.
    pub fn issues(&self) -> Vec<Issue> {
        self.state.lock().issues.clone()
    }

    /// As a factory does when it picks an issue up.
    pub fn remove_labels(&self, number: usize) {
        self.state.lock().issues[number - 1].labels.clear();
    }

    /// Makes the next such write go wrong.
    pub fn inject(&self, write: Write, fault: WriteFault) {
        self.state.lock().faults.insert(write, fault);
    }
}

impl Hub {
    /// The repository's full name, and whether the person can write to it.
    fn admit(
        &self,
        headers: &HeaderMap,
        owner: &str,
        name: &str,
    ) -> Result<(String, bool), Refusal> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        if !given.is_some_and(|given| given.ends_with(TOKEN)) {
            return Err(Refusal(401, "Bad credentials"));
        }
        let repo = format!("{owner}/{name}").to_lowercase();
        let can_write = *self.repos.get(&repo).ok_or(Refusal(404, "Not Found"))?;
        Ok((repo, can_write))
    }

    fn describe(&self, index: usize) -> Value {
        let (Issue { repo, title, body, .. }, number) = (&self.issues[index], index + 1);
        let url = format!("https://github.com/{repo}/issues/{number}");
        json!({"number": number, "html_url": url, "title": title, "body": body, "state": "open"})
    }
}

/// A read of a repository's old name gets 301, and a write 307.
async fn redirect_moved(State(hub): State<Shared>, request: Request, next: Next) -> Response {
    let target = request.uri().path_and_query().expect("a path").as_str();
    let location = hub.lock().moved.iter().find_map(|(from, to)| {
        let rest = target.strip_prefix(&format!("/repos/{from}"))?;
        let is_whole_name = rest.is_empty() || rest.starts_with('/');
        is_whole_name.then(|| format!("https://api.github.com/repos/{to}{rest}"))
    });
    let Some(location) = location else { return next.run(request).await };
    let status = if request.method() == Method::GET { 301 } else { 307 };
    ([(header::LOCATION, location)], Refusal(status, "Moved Permanently")).into_response()
}

async fn repository(
    State(hub): State<Shared>,
    Path((owner, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> Reply {
    let (repo, push) = hub.lock().admit(&headers, &owner, &name)?;
    let permissions = json!({"admin": false, "push": push, "pull": true});
    let found = json!({"full_name": repo, "has_issues": true, "permissions": permissions});
    Ok(Json(found).into_response())
}

async fn list(
    State(hub): State<Shared>,
    Path((owner, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> Reply {
    let hub = hub.lock();
    let (repo, _) = hub.admit(&headers, &owner, &name)?;
    let newest_first = (0..hub.issues.len()).rev().filter(|index| hub.issues[*index].repo == repo);
    Ok(Json(newest_first.map(|index| hub.describe(index)).collect::<Value>()).into_response())
}

async fn create(
    State(hub): State<Shared>,
    Path((owner, name)): Path<(String, String)>,
    headers: HeaderMap,
    Json(issue): Json<Issue>,
) -> Reply {
    write(&hub, Write::Create, |hub| {
        let (repo, _) = hub.admit(&headers, &owner, &name)?;
        hub.issues.push(Issue { repo, ..issue });
        Ok((StatusCode::CREATED, Json(hub.describe(hub.issues.len() - 1))).into_response())
    })
    .await
}

#[derive(Deserialize)]
struct Labels {
    labels: Vec<String>,
}

async fn label(
    State(hub): State<Shared>,
    Path((owner, name, number)): Path<(String, String, usize)>,
    headers: HeaderMap,
    Json(Labels { mut labels }): Json<Labels>,
) -> Reply {
    write(&hub, Write::Label, |hub| {
        if !hub.admit(&headers, &owner, &name)?.1 {
            return Err(Refusal(403, "Must have triage rights"));
        }
        let issue = hub.issues.get_mut(number.wrapping_sub(1)).ok_or(Refusal(404, "Not Found"))?;
        labels.retain(|label| !issue.labels.contains(label));
        hub.labelled.extend(labels.iter().map(|label| (number, label.clone())));
        issue.labels.extend(labels);
        let all: Value = issue.labels.iter().map(|name| json!({"name": name})).collect();
        Ok(Json(all).into_response())
    })
    .await
}

async fn events(
    State(hub): State<Shared>,
    Path((owner, name, number)): Path<(String, String, usize)>,
    headers: HeaderMap,
) -> Reply {
    let hub = hub.lock();
    hub.admit(&headers, &owner, &name)?;
    let labels = hub.labelled.iter().filter(|(issue, _)| *issue == number);
    let events = labels.map(|(_, name)| json!({"event": "labeled", "label": {"name": name}}));
    Ok(Json(events.collect::<Value>()).into_response())
}

async fn write(hub: &Shared, kind: Write, act: impl FnOnce(&mut Hub) -> Reply) -> Reply {
    let fault = hub.lock().faults.remove(&kind);
    if let Some(WriteFault::Refuse(status)) = fault {
        return Err(Refusal(status, "Refused"));
    }
    if let Some(WriteFault::Answer(status, body)) = fault {
        let kind = if body.starts_with('{') { "application/json" } else { "text/html" };
        let status = StatusCode::from_u16(status).expect("a status");
        return Ok((status, [(header::CONTENT_TYPE, kind)], body).into_response());
    }
    let reply = act(&mut hub.lock());
    match fault {
        Some(WriteFault::LoseAnswer) => Err(Refusal(502, "Bad Gateway")),
        Some(WriteFault::Hang) => std::future::pending().await,
        _ => reply,
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0).expect("a status");
        (status, Json(json!({"message": self.1, "status": self.0.to_string()}))).into_response()
    }
}
