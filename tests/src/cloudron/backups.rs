//! Backup sites, backups and restores.

use serde_json::{Value, json};

use super::STORAGE_KEY;
use super::state::{State, Work};
use super::wire::{Outcome, Refusal, Request, conflict, missing, ok, reply};

impl State {
    pub fn add_site(&mut self, name: &str) -> &mut Value {
        self.sites.push_mut(json!({
            "id": format!("site-{}", self.sites.len() + 1), "name": name,
            "provider": "s3", "format": "tgz", "schedule": "00 00 23 * * *", "encrypted": false,
            "config": { "bucket": "backups", "secretAccessKey": STORAGE_KEY },
        }))
    }

    /// Adds a usable backup of an app, or of the whole server for `box`.
    pub fn add_backup(&mut self, identifier: &str) -> &mut Value {
        let number = self.backups.len();
        let (kind, id, version, stats) = match identifier {
            "box" => ("box", "box".into(), "9.0.15", json!({ "upload": { "size": 5_u64 << 30 } })),
            _ => ("app", format!("app_{identifier}"), "2.4.0", json!({ "size": 48 << 20 })),
        };
        self.backups.push_mut(json!({
            "id": format!("{id}_v{version}_{number:08x}"), "type": kind, "identifier": identifier,
            "state": "normal", "packageVersion": version, "label": "", "preserveSecs": 0,
            "creationTime": format!("2026-03-01T{:02}:{:02}:00.000Z", number / 60 % 24, number % 60),
            "remotePath": format!("snapshot/{id}.tar.gz"), "dependsOn": [],
            "siteId": "site-1", "stats": stats,
        }))
    }

    fn site(&self, id: &str) -> Result<String, Refusal> {
        let known = self.sites.iter().any(|site| site["id"] == id);
        known.then(|| id.to_owned()).ok_or_else(|| missing("Backup site"))
    }
}

pub fn list(state: &mut State, identifier: &str, request: &Request) -> Outcome {
    if identifier != "box" {
        state.app(identifier)?;
    }
    let newest_first = state.backups.iter().rev();
    request.page("backups", newest_first.filter(|backup| backup["identifier"] == identifier))
}

pub fn sites(state: &mut State, app: Option<&str>) -> Outcome {
    if let Some(app) = app {
        state.app(app)?;
    }
    ok(json!({ "backupSites": state.sites }))
}

pub fn of_server(state: &mut State, site: &str) -> Outcome {
    let work = Work::ServerBackup { site: state.site(site)? };
    if state.tasks.iter().any(|task| task.active && task.work == work) {
        return Err(conflict("Another backup task is in progress"));
    }
    // A number here, and a string everywhere else: both occur.
    let task: u64 = state.start_task(work).parse().expect("a numeric id");
    reply(202, json!({ "taskId": task }))
}

pub fn of_app(state: &mut State, id: &str, request: &Request) -> Outcome {
    let site = state.site(request.required("backupSiteId")?)?;
    let task = state.lock_app(id, "pending_backup", Work::AppBackup { app: id.into(), site })?;
    reply(202, json!({ "taskId": task }))
}

/// Like the real server, takes another app's backup, a broken one, or none at all.
pub fn restore(state: &mut State, id: &str, request: &Request) -> Outcome {
    let wanted = request.body["backupId"].as_str().filter(|backup| !backup.is_empty());
    if wanted.is_some_and(|wanted| !state.backups.iter().any(|backup| backup["id"] == wanted)) {
        return Err(missing("Backup"));
    }
    let task = state.lock_app(id, "pending_restore", Work::App(id.into()))?;
    reply(202, json!({ "taskId": task }))
}
