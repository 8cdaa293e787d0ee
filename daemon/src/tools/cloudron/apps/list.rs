//! `cloudron_list_apps`: every app in brief, or one with its settings.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{App, Detail};
use crate::backends::cloudron::client::Client;
use crate::backends::cloudron::text::Text;
use crate::core::view::{self, Render, View};
use crate::core::{Call, Result};
use crate::tools::cloudron::format::{TextView, joined, shortened, yes_no};
use crate::tools::cloudron::names::Host;
use crate::tools::cloudron::page::{Listing, Paging, Row};
use crate::tools::cloudron::task::message_of;
use crate::words;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// Id or host name
    app: Option<Host>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize)]
pub struct Summary {
    id: Text,
    host: Text,
    title: Text,
    version: Text,
    state: Text,
}

#[derive(Serialize)]
pub struct Settings {
    #[serde(flatten)]
    summary: Summary,
    #[serde(skip_serializing_if = "Text::is_empty")]
    task_id: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    manifest: Text,
    access: &'static str,
    users: Vec<Text>,
    groups: Vec<Text>,
    memory_mb: Option<u64>,
    cpu_percent: Option<u64>,
    env_names: Vec<Text>,
    ports: Vec<Text>,
    tags: Vec<Text>,
    automatic_backup: Option<bool>,
    automatic_update: Option<bool>,
}

pub async fn run(client: Arc<Client>, _: Call, input: Input) -> Result<Listing<Summary, Settings>> {
    if let Some(name) = &input.app {
        return Ok(Listing::One(Settings::new(&client, client.app(name).await?)));
    }
    let mut apps = client.apps().await?;
    apps.readable.sort_unstable_by(|one, other| one.fqdn.cmp(&other.fqdn));
    Ok(Listing::Many(input.paging.page(apps.map(Summary::from))))
}

impl From<App> for Summary {
    fn from(app: App) -> Self {
        let state = app.state().into();
        let manifest = app.manifest.unwrap_or_default();
        let title = app.label.or(manifest.title);
        Self { id: app.id.into(), host: app.fqdn, title, version: manifest.version, state }
    }
}

impl Settings {
    fn new(client: &Client, detail: Detail) -> Self {
        let restriction = detail.access_restriction.as_ref();
        let bindings = if detail.ports.is_empty() { &detail.port_bindings } else { &detail.ports };
        let ports = bindings.iter().filter_map(|(name, binding)| {
            Some(format!("{name}={}", binding.as_u64().or(binding["hostPort"].as_u64())?))
        });
        Self {
            task_id: detail.app.task_id.clone(),
            error: detail.error.as_ref().and_then(message_of).map(|error| client.quote(error)),
            manifest: detail.app.app_store_id.clone(),
            access: if restriction.is_some() { "restricted" } else { "everyone" },
            users: shortened(restriction.iter().flat_map(|only| &only.users).map(String::as_str)),
            groups: shortened(restriction.iter().flat_map(|only| &only.groups).map(String::as_str)),
            memory_mb: detail.memory_limit.map(|bytes| bytes >> 20),
            cpu_percent: detail.cpu_quota,
            env_names: shortened(detail.env.iter().flatten().map(|(name, _)| name.as_str())),
            ports: shortened(ports),
            tags: shortened(detail.tags.unwrap_or_default()),
            automatic_backup: detail.enable_backup,
            automatic_update: detail.enable_automatic_update,
            summary: detail.app.into(),
        }
    }
}

impl Row for Summary {
    const NOUN: &'static str = "app";

    fn table(apps: &[Self]) -> View {
        let row =
            |app: &Self| [&app.host, &app.title, &app.version, &app.state, &app.id].map(Text::line);
        View::new().table(["Host", "Title", "Version", "State", "Id"], apps.iter().map(row))
    }
}

impl Render for Settings {
    fn view(&self) -> View {
        let Summary { id, host, title, version, state } = &self.summary;
        let memory = |megabytes| match megabytes {
            0 => words!["the package's default"],
            _ => words![view::number(megabytes), " MiB"],
        };
        View::new()
            .heading(words![title.span(), " at ", host.span()])
            .field("Id", id.span())
            .field("State", state.span())
            .field_if("Task", self.task_id.if_any())
            .field_if("Error", self.error.as_deref().map(view::prose))
            .field("Package", words![self.manifest.span(), " ", version.span()])
            .field("Access", self.access)
            .field_if("Users", joined(&self.users))
            .field_if("Groups", joined(&self.groups))
            .field_if("Memory", self.memory_mb.map(memory))
            .field_if("CPU", self.cpu_percent.map(|percent| words![view::number(percent), "%"]))
            .field_if("Env names", joined(&self.env_names))
            .field_if("Ports", joined(&self.ports))
            .field_if("Tags", joined(&self.tags))
            .field_if("Automatic backup", self.automatic_backup.map(yes_no))
            .field_if("Automatic update", self.automatic_update.map(yes_no))
    }
}
