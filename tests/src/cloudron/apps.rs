//! Apps: installing, restarting and configuring, each under the app's lock.

use serde_json::{Value, json};
use uuid::Uuid;

use super::state::{State, Work};
use super::system;
use super::wire::{Outcome, Refusal, Reply, Request, bad, conflict, missing, reply, text, without};

const MINIMUM_MEMORY: u64 = 256 << 20;

impl State {
    /// Adds an app that is installed and healthy.
    pub fn add_app(&mut self, subdomain: &str, domain: &str, store_id: &str) -> &mut Value {
        let (store_id, version) = store_id.split_once('@').unwrap_or((store_id, "2.4.1"));
        let fqdn =
            if subdomain.is_empty() { domain.to_owned() } else { format!("{subdomain}.{domain}") };
        self.apps.push_mut(json!({
            "id": Uuid::new_v4(), "appStoreId": store_id,
            "fqdn": fqdn, "subdomain": subdomain, "domain": domain,
            "label": "", "tags": [], "taskId": null, "error": null,
            "installationState": "installed", "runState": "running", "health": "healthy",
            "accessRestriction": null, "portBindings": {}, "sso": true,
            "memoryLimit": 0, "cpuQuota": 100, "env": {},
            "enableBackup": true, "enableAutomaticUpdate": true,
            "creationTime": "2026-03-01T10:00:00.000Z",
            "manifest": manifest(store_id, version),
        }))
    }

    /// Locks an app with a task, as a click in the dashboard would, and gives the task's id.
    pub fn occupy(&mut self, id: &str) -> String {
        let task = self.lock_app(id, "pending_update", Work::App(id.into()));
        task.unwrap_or_else(|refusal| panic!("{}", refusal.1))
    }

    pub(super) fn lock_app(
        &mut self,
        id: &str,
        phase: &str,
        work: Work,
    ) -> Result<String, Refusal> {
        let app = self.app(id)?;
        if let Some(task) = app["taskId"].as_str() {
            let phase = text(&app["installationState"]);
            return Err(conflict(format!("Locked by task {task} : {phase} / running")));
        }
        let task = self.start_task(work);
        let app = self.app(id)?;
        app["taskId"] = json!(task);
        app["installationState"] = json!(phase);
        Ok(task)
    }
}

fn manifest(id: &str, version: &str) -> Value {
    let name = id.rsplit('.').next().unwrap_or(id);
    json!({
        "id": id, "title": format!("Example {name}"), "version": version, "manifestVersion": 2,
        "tagline": "A self-hosted application", "website": "https://example.com",
        "description": "## Overview\n\nWhat it does, and how to begin with it.\n\n".repeat(12),
        "changelog": "* Update the base image\n* Fix the health check\n",
        "healthCheckPath": "/", "httpPort": 8000, "memoryLimit": MINIMUM_MEMORY,
        "addons": { "localstorage": {}, "postgresql": {}, "sendmail": {}, "oidc": {} },
        "tags": ["collaboration", "documents"], "dockerImage": format!("example/{name}:{version}"),
    })
}

pub fn list(state: &mut State) -> Outcome {
    let apps = &state.apps;
    let listing = state.app_listing.get_or_insert_with(|| {
        let brief = |app| without(app, &["memoryLimit", "cpuQuota", "env"]);
        json!({ "apps": apps.iter().map(brief).collect::<Value>() }).to_string().into()
    });
    Ok(Reply::Json(200, listing.clone()))
}

pub fn install(state: &mut State, request: &Request) -> Outcome {
    let body = &request.body;
    let custom = body["manifest"].is_object();
    let store_id = if custom { "" } else { request.required("appStoreId")? };
    let (subdomain, domain) = (request.required("subdomain")?, request.required("domain")?);
    check_access(state, body)?;
    check_memory(body.get("memoryLimit").unwrap_or(&json!(0)))?;
    if !custom && !store_id.starts_with("io.example.") {
        return Err(missing("App store app"));
    }
    if !state.domains.iter().any(|known| known["domain"] == domain) {
        return Err(missing("Domain"));
    }
    if state.apps.iter().any(|app| app["subdomain"] == subdomain && app["domain"] == domain) {
        return Err(conflict(format!("Domain '{subdomain}.{domain}' is in use")));
    }

    let app = state.add_app(subdomain, domain, store_id);
    app["health"] = Value::Null;
    app["portBindings"] = body.get("ports").cloned().unwrap_or(json!({}));
    for field in ["accessRestriction", "env", "label", "memoryLimit", "manifest"] {
        if let Some(value) = body.get(field) {
            app[field] = value.clone();
        }
    }
    let id = text(&app["id"]).to_owned();
    let task = state.lock_app(&id, "pending_install", Work::App(id.clone()))?;
    reply(202, json!({ "id": id, "taskId": task }))
}

pub fn restart(state: &mut State, id: &str) -> Outcome {
    let task = state.lock_app(id, "pending_restart", Work::App(id.into()))?;
    reply(202, json!({ "taskId": task }))
}

pub fn configure(state: &mut State, id: &str, setting: &str, request: &Request) -> Outcome {
    let body = &request.body;
    let (key, field, phase) = match setting {
        "memory_limit" => ("memoryLimit", "memoryLimit", Some("pending_resize")),
        "cpu_quota" => ("cpuQuota", "cpuQuota", Some("pending_resize")),
        "env" => ("env", "env", Some("pending_recreate_container")),
        "access_restriction" => ("accessRestriction", "accessRestriction", None),
        "label" => ("label", "label", None),
        "tags" => ("tags", "tags", None),
        "automatic_backup" => ("enable", "enableBackup", None),
        "automatic_update" => ("enable", "enableAutomaticUpdate", None),
        _ => return Err(Refusal(404, "No such route".into())),
    };
    let value = body.get(key).ok_or_else(|| bad(format!("{key} is required")))?;
    match setting {
        "memory_limit" => check_memory(value)?,
        "access_restriction" => check_access(state, body)?,
        _ => {}
    }
    let task = phase.map(|phase| state.lock_app(id, phase, Work::App(id.into()))).transpose()?;
    state.app(id)?[field] = value.clone();
    match task {
        Some(task) => reply(202, json!({ "taskId": task })),
        None => Ok(Reply::Empty(200)),
    }
}

pub fn logs(state: &mut State, id: &str, request: &Request) -> Outcome {
    state.app(id)?;
    system::logs(state, id, request)
}

fn check_memory(limit: &Value) -> Result<(), Refusal> {
    match limit.as_u64() {
        Some(0 | MINIMUM_MEMORY..) => Ok(()),
        Some(_) => Err(bad("memoryLimit too small")),
        None => Err(bad("memoryLimit is not a number")),
    }
}

/// The lists hold ids, never names.
fn check_access(state: &State, body: &Value) -> Result<(), Refusal> {
    let access = body.get("accessRestriction").ok_or(bad("accessRestriction is required"))?;
    for (list, known) in [("users", &state.users), ("groups", &state.groups)] {
        let mut ids = access[list].as_array().into_iter().flatten();
        if !ids.all(|id| known.iter().any(|item| item["id"] == *id)) {
            return Err(bad(format!("accessRestriction.{list} holds an unknown id")));
        }
    }
    Ok(())
}
