//! The machine, its services, tasks and logs.

use serde_json::{Value, json};

use super::state::{State, Work};
use super::wire::{Outcome, Reply, Request, missing, ok};

impl State {
    /// Appends a line to the log of an app, a service or `box`, a second after the one before.
    pub fn log(&mut self, source: &str, message: &str) {
        let lines = self.logs.entry(source.to_owned()).or_default();
        let micros = (1_772_359_200 + lines.len() as u64) * 1_000_000;
        let line = json!({ "realtimeTimestamp": micros, "message": message, "source": source });
        lines.push(line.to_string());
    }
}

pub fn info() -> Outcome {
    ok(json!({ "info": {
        "sysVendor": "Example Hosting", "productName": "vServer",
        "uptimeSecs": 273_600.52, "rebootRequired": false,
    }}))
}

pub fn memory() -> Outcome {
    ok(json!({ "memory": 8_u64 << 30, "swap": 4_u64 << 30 }))
}

pub fn filesystems() -> Outcome {
    ok(json!({ "filesystems": {
        "/dev/sda1": {
            "filesystem": "/dev/sda1", "type": "ext4", "mountpoint": "/",
            "size": 80_u64 << 30, "used": 57_u64 << 30, "available": 19_u64 << 30, "capacity": 0.75,
        },
        "/dev/sdb": {
            "filesystem": "/dev/sdb", "type": "xfs", "mountpoint": "/mnt/data",
            "size": 200_u64 << 30, "used": 20_u64 << 30, "available": 180_u64 << 30,
        },
    }}))
}

pub fn services(state: &State) -> Outcome {
    let brief = |(id, _): &(String, Value)| json!({ "id": id, "name": id });
    ok(json!({ "services": state.services.iter().map(brief).collect::<Value>() }))
}

pub fn service(state: &State, id: &str) -> Outcome {
    let (_, status) =
        state.services.iter().find(|(name, _)| name == id).ok_or(missing("Service"))?;
    ok(json!({ "service": {
        "name": id, "status": status, "memoryUsed": 96 << 20, "memoryPercent": 37, "error": null,
        "config": { "memoryLimit": 256 << 20, "rootPassword": super::STORAGE_KEY },
    }}))
}

pub fn task(state: &State, id: &str) -> Outcome {
    let task = state.tasks.iter().find(|task| task.id == id).ok_or(missing("Task"))?;
    let error = if task.active { None } else { task.error.as_ref() };
    let kind = match &task.work {
        Work::App(_) => "app".into(),
        Work::AppBackup { app, .. } => format!("appBackup_{app}"),
        Work::ServerBackup { site } => format!("backup_{site}"),
        Work::SyncDns => "syncDnsRecords".into(),
    };
    ok(json!({
        "id": id, "type": kind, "creationTime": "2026-03-01T10:00:00.000Z",
        "percent": if task.active { 40 } else { 100 },
        "message": state.chatter.as_deref().unwrap_or(if task.active { "Downloading image" } else { "Done" }),
        "active": task.active, "pending": false, "running": task.active,
        "success": !task.active && error.is_none(),
        "error": error.map(|message| json!({ "message": message, "code": "crashed" })),
        "result": { "storage": super::STORAGE_KEY },
    }))
}

/// The last lines under a header that is not JSON, as `tail` prints for several files.
pub fn logs(state: &State, source: &str, request: &Request) -> Outcome {
    let Some(lines) = state.logs.get(source) else { return Ok(Reply::Logs(String::new())) };
    let tail = &lines[lines.len().saturating_sub(request.number("lines", 10)?)..];
    Ok(Reply::Logs(format!("==> /logs/{source}/app.log <==\n{}\n", tail.join("\n"))))
}
