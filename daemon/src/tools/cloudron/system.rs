//! The machine: `cloudron_status`, `cloudron_disk_usage` and `cloudron_list_services`.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::apps::PARALLEL_READS;
use super::format::{TextView, is_zero, joined, left_out, shortened, size, yes_no};
use super::page::{Page, Paging, Row};
use super::task::message_of;
use crate::backends::cloudron::client::Client;
use crate::backends::cloudron::rows::Rows;
use crate::backends::cloudron::text::Text;
use crate::core::view::{self, Line, Render, View};
use crate::core::{Call, Result};
use crate::words;

/// The message of a healthy platform. It holds no secret, so it needs no redaction.
const PLATFORM_READY: &str = "Ready";

#[derive(Deserialize, JsonSchema)]
pub struct NoInput {}

#[derive(Serialize)]
pub struct Status {
    version: Text,
    platform: Text,
    apps: usize,
    apps_running: usize,
    /// Apps that are in neither count.
    #[serde(skip_serializing_if = "is_zero")]
    unreadable: usize,
    /// Those that are neither running nor stopped on purpose, each with its state.
    apps_needing_attention: Vec<Text>,
    reboot_required: Option<bool>,
    uptime_seconds: Option<u64>,
    memory_bytes: Option<u64>,
    swap_bytes: Option<u64>,
    /// The parts that could not be read.
    unavailable: Vec<Text>,
}

/// Cloudron has no single health route. If some routes fail, the status is built from the others.
pub async fn status(client: Arc<Client>, _: Call, _: NoInput) -> Result<Status> {
    let version = client.version().await?;
    let (apps, info, memory, platform) = tokio::join!(
        client.apps(),
        client.get(&["system", "info"]),
        client.get(&["system", "memory"]),
        client.get(&["services", "platform_status"]),
    );
    let Rows { readable: apps, unreadable } = apps?;
    let mut unavailable = Vec::new();
    let [info, memory, platform] = [("info", info), ("memory", memory), ("platform", platform)]
        .map(|(part, reply): (&str, Result<Value>)| {
            reply.inspect_err(|_| unavailable.push(part.into())).unwrap_or_default()
        });
    let ailing = apps.iter().filter(|app| !matches!(app.state(), "running" | "stopped"));
    let mut platform = Text::from(platform["message"].as_str().unwrap_or_default());
    if &*platform != PLATFORM_READY {
        client.redact([&mut platform]).await;
    }
    Ok(Status {
        version,
        platform,
        apps: apps.len(),
        apps_running: apps.iter().filter(|app| app.state() == "running").count(),
        unreadable,
        apps_needing_attention: shortened(
            ailing.map(|app| format!("{} ({})", &*app.fqdn, app.state())),
        ),
        reboot_required: info["info"]["rebootRequired"].as_bool(),
        uptime_seconds: info["info"]["uptimeSecs"].as_f64().map(|seconds| seconds as u64),
        memory_bytes: memory["memory"].as_u64(),
        swap_bytes: memory["swap"].as_u64(),
        unavailable,
    })
}

impl Render for Status {
    fn view(&self) -> View {
        let uptime = |seconds: u64| view::duration((seconds as i64).saturating_mul(1000));
        View::new()
            .heading(words!["Cloudron ", self.version.span()])
            .field_if("Platform", self.platform.if_any())
            .field(
                "Apps",
                words![
                    view::number(self.apps_running),
                    " of ",
                    view::number(self.apps),
                    " running"
                ],
            )
            .field_if("Need attention", joined(&self.apps_needing_attention))
            .field_if("Reboot required", self.reboot_required.map(yes_no))
            .field_if("Uptime", self.uptime_seconds.map(uptime))
            .field_if("Memory", self.memory_bytes.map(size))
            .field_if("Swap", self.swap_bytes.map(size))
            .field_if("Could not be read", joined(&self.unavailable))
            .line_if(left_out(self.unreadable))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Filesystem {
    #[serde(rename(deserialize = "filesystem"))]
    device: Text,
    mountpoint: Text,
    #[serde(rename(deserialize = "size"))]
    size_bytes: Option<u64>,
    #[serde(rename(deserialize = "used"))]
    used_bytes: Option<u64>,
    #[serde(rename(deserialize = "available"))]
    free_bytes: Option<u64>,
    #[serde(skip_deserializing)]
    used_percent: Option<u8>,
}

pub async fn disk_usage(client: Arc<Client>, _: Call, paging: Paging) -> Result<Page<Filesystem>> {
    #[derive(Deserialize)]
    struct Reply {
        filesystems: BTreeMap<String, Box<RawValue>>,
    }
    let reply: Reply = client.get(&["system", "filesystems"]).await?;
    Ok(paging.page(Rows::parse(reply.filesystems.into_values()).map(Filesystem::with_percent)))
}

impl Filesystem {
    /// As `df` has it: the blocks reserved for root count as neither used nor free.
    fn with_percent(self) -> Self {
        let share = |(used, free): (u64, u64)| used as f64 / (used as f64 + free as f64);
        let share = self.used_bytes.zip(self.free_bytes).map(share);
        Self { used_percent: share.map(|share| (share * 100.0).ceil() as u8), ..self }
    }
}

fn size_cell(bytes: Option<u64>) -> Line {
    bytes.map(|bytes| size(bytes).into()).unwrap_or_default()
}

impl Row for Filesystem {
    const NOUN: &'static str = "filesystem";

    fn table(filesystems: &[Self]) -> View {
        let row = |disk: &Self| {
            let [total, used, free] =
                [disk.size_bytes, disk.used_bytes, disk.free_bytes].map(size_cell);
            let percent = disk.used_percent.map(|percent| words![view::number(percent), "%"]);
            [
                disk.mountpoint.line(),
                total,
                used,
                free,
                percent.unwrap_or_default(),
                disk.device.line(),
            ]
        };
        View::new()
            .table(["Mount", "Size", "Used", "Free", "Use", "Device"], filesystems.iter().map(row))
    }
}

#[derive(Deserialize)]
struct ServiceId {
    id: String,
}

#[derive(Serialize)]
pub struct Service {
    id: Text,
    state: Text,
    memory_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Text::is_empty")]
    error: Text,
}

pub async fn services(client: Arc<Client>, _: Call, paging: Paging) -> Result<Page<Service>> {
    let Rows { readable: ids, unreadable } = client.list(&["services"]).await?;
    let services = stream::iter(ids).map(|ServiceId { id }| service(&client, id));
    let mut services: Vec<_> = services.buffered(PARALLEL_READS).collect().await;
    client.redact(services.iter_mut().map(|service| &mut service.error)).await;
    Ok(paging.page(Rows { readable: services, unreadable }))
}

/// A service that cannot be read is a row that says so.
async fn service(client: &Client, id: String) -> Service {
    let reply: Result<Value> = client.get(&["services", &id]).await;
    let service = reply.as_ref().map_or(&Value::Null, |reply| &reply["service"]);
    let error = reply.as_ref().err().map(|error| error.message()).or(message_of(&service["error"]));
    Service {
        id: id.as_str().into(),
        state: service["status"].as_str().unwrap_or("unknown").into(),
        memory_bytes: service["memoryUsed"].as_u64(),
        error: error.unwrap_or_default().into(),
    }
}

impl Row for Service {
    const NOUN: &'static str = "service";

    fn table(services: &[Self]) -> View {
        let row = |row: &Self| {
            [row.id.line(), row.state.line(), size_cell(row.memory_bytes), row.error.line()]
        };
        View::new().table(["Service", "State", "Memory", "Error"], services.iter().map(row))
    }
}
