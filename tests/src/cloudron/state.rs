//! What the server holds, and the tasks that change it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use serde_json::{Value, json};

use super::server::Fault;
use super::wire::{Refusal, Request, missing, text};
use super::{ENV_VALUE, users};

const TASK_DURATION: Duration = Duration::from_millis(40);

#[derive(Default)]
pub struct State {
    pub version: String,
    pub apps: Vec<Value>,
    pub domains: Vec<Value>,
    pub users: Vec<Value>,
    pub groups: Vec<Value>,
    pub sites: Vec<Value>,
    /// Oldest first.
    pub backups: Vec<Value>,
    /// Each service's id and status.
    pub services: Vec<(String, Value)>,
    /// Raw lines by app id, service id or `box`.
    pub logs: HashMap<String, Vec<String>>,
    /// The addresses that invitations went to.
    pub invitations: Vec<String>,
    /// Stands in for every task's progress and for the platform's status.
    pub chatter: Option<String>,
    /// While set, no task ends.
    pub hold_tasks: bool,
    /// Makes the next task fail with this message.
    pub next_task_error: Option<String>,
    pub(super) tasks: Vec<Task>,
    pub(super) requests: Vec<Request>,
    pub(super) faults: Vec<(String, Fault)>,
    /// Kept between changes, so that a benchmark measures the client.
    pub(super) app_listing: Option<Bytes>,
}

pub(super) struct Task {
    pub id: String,
    pub work: Work,
    pub error: Option<String>,
    pub active: bool,
    started: Instant,
}

#[derive(Clone, PartialEq)]
pub(super) enum Work {
    App(String),
    AppBackup { app: String, site: String },
    ServerBackup { site: String },
    SyncDns,
}

impl State {
    pub(super) fn new() -> Self {
        let mut state = Self { version: "9.0.15".into(), ..Self::default() };
        state.add_domain("example.com");
        for name in ["wiki", "git"] {
            let app = state.add_app(name, "example.com", &format!("io.example.{name}"));
            app["env"] = json!({ "SMTP_PASSWORD": ENV_VALUE, "THEME": "dark" });
            app["notes"] = json!(format!("The mail password is {ENV_VALUE}"));
        }
        state.add_user("owner")["role"] = json!("owner");
        let operator = state.add_user("operator");
        operator["role"] = json!("admin");
        operator["id"] = json!(users::CALLER);
        state.add_group("staff");
        state.add_site("Primary");
        for id in ["docker", "mail", "mysql", "nginx", "postgresql"] {
            state.services.push((id.into(), json!("active")));
        }
        let redis = format!("redis:{}", text(&state.apps[0]["id"]));
        state.services.push((redis, json!("idle")));
        state
    }

    pub fn is_idle(&self) -> bool {
        self.tasks.iter().all(|task| !task.active)
    }

    pub(super) fn app(&mut self, id: &str) -> Result<&mut Value, Refusal> {
        self.apps.iter_mut().find(|app| app["id"] == id).ok_or_else(|| missing("App"))
    }

    pub(super) fn user(&mut self, id: &str) -> Result<&mut Value, Refusal> {
        self.users.iter_mut().find(|user| user["id"] == id).ok_or_else(|| missing("User"))
    }

    pub(super) fn start_task(&mut self, work: Work) -> String {
        let id = (801 + self.tasks.len()).to_string();
        let error = self.next_task_error.take();
        self.tasks.push(Task {
            id: id.clone(),
            work,
            error,
            active: true,
            started: Instant::now(),
        });
        id
    }

    /// Ends the tasks whose time has come.
    pub(super) fn advance(&mut self) {
        if self.hold_tasks {
            return;
        }
        let mut ended = Vec::new();
        for task in &mut self.tasks {
            if task.active && task.started.elapsed() >= TASK_DURATION {
                task.active = false;
                ended.push((task.work.clone(), task.error.clone()));
            }
        }
        for (work, error) in ended {
            match work {
                Work::App(id) => self.release_app(&id, error),
                Work::AppBackup { app, site } => {
                    self.release_app(&app, None);
                    self.record_backup(&app, &site, error);
                }
                Work::ServerBackup { site } => self.record_backup("box", &site, error),
                Work::SyncDns => {}
            }
        }
    }

    fn release_app(&mut self, id: &str, error: Option<String>) {
        self.app_listing = None;
        let Ok(app) = self.app(id) else { return };
        app["taskId"] = Value::Null;
        app["installationState"] = json!(if error.is_some() { "error" } else { "installed" });
        app["health"] = json!(if error.is_some() { "error" } else { "healthy" });
        app["error"] =
            json!(error.map(|message| json!({ "message": message, "reason": "Docker" })));
    }

    fn record_backup(&mut self, identifier: &str, site: &str, error: Option<String>) {
        let backup = self.add_backup(identifier);
        backup["siteId"] = json!(site);
        if error.is_some() {
            backup["state"] = json!("error");
        }
    }
}
