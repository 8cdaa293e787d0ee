//! `cloudron_backup_app` and `cloudron_create_backup`, which each go to one backup site.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::backends::cloudron::client::{Client, Route};
use crate::backends::cloudron::error::Failure;
use crate::backends::cloudron::rows::Rows;
use crate::backends::cloudron::text::Text;
use crate::core::journal::{Entry, RequestId};
use crate::core::write::{Attempt, Reconciled, Request, WriteResult};
use crate::core::{Call, Error, Result, Write};
use crate::tools::cloudron::format::listed;
use crate::tools::cloudron::names::{Host, Name};
use crate::tools::cloudron::task::{self, Started, WaitMs};
use crate::tools::cloudron::write::{On, untraceable};

const WHAT_TO_CHECK: &str = "See whether cloudron_list_backups shows a new backup.";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OfApp {
    /// Id or host name
    app: Host,
    /// Backup site, if there are several
    site: Option<Name>,
    /// A UUID, to make a repeat safe
    request_id: Option<RequestId>,
    wait_ms: Option<WaitMs>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OfServer {
    /// Backup site, if there are several
    site: Option<Name>,
    /// A UUID, to make a repeat safe
    request_id: Option<RequestId>,
    wait_ms: Option<WaitMs>,
}

/// Its `config` holds the storage credentials, and is not read.
#[derive(Clone, Deserialize)]
struct Site {
    id: String,
    name: Text,
}

pub async fn of_app(client: Arc<Client>, call: Call, input: OfApp) -> WriteResult<Started> {
    task::start(call, input.wait_ms, On { client, input }).await
}

pub async fn of_server(client: Arc<Client>, call: Call, input: OfServer) -> WriteResult<Started> {
    task::start(call, input.wait_ms, On { client, input }).await
}

impl Write for On<OfApp> {
    const TOOL: &'static str = "cloudron_backup_app";
    type Output = Started;

    fn request(&self) -> Request {
        self.describe(&self.input.request_id, &self.input.app)
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Started> {
        let Self { client, input } = self;
        let id = client.app_id(&input.app).await?;
        let site = choose(client.list(&["apps", &id, "backup_sites"]).await?, input.site.as_ref())?;
        let (_lock, detail) = client.lock_app(attempt, &id).await?;
        let route = Route::post(&["apps", &id, "backup"], json!({ "backupSiteId": site.id }));
        let task = client.start_task(attempt, route).await?;
        Ok(Started { site: site.name, ..detail.app.started(task) })
    }

    async fn reconcile(&self, _: &Entry) -> Result<Reconciled<Started>> {
        untraceable(WHAT_TO_CHECK)
    }
}

impl Write for On<OfServer> {
    const TOOL: &'static str = "cloudron_create_backup";
    type Output = Started;

    fn request(&self) -> Request {
        self.describe(&self.input.request_id, "server")
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Started> {
        let site = choose(self.client.list(&["backup_sites"]).await?, self.input.site.as_ref())?;
        let route = Route::post(&["backup_sites", &site.id, "create_backup"], json!({}));
        let task = self.client.start_task(attempt, route).await?;
        Ok(Started { task, site: site.name, ..Started::default() })
    }

    async fn reconcile(&self, _: &Entry) -> Result<Reconciled<Started>> {
        untraceable(WHAT_TO_CHECK)
    }
}

/// The named site, or else the only one.
fn choose(sites: Rows<Site>, named: Option<&Name>) -> Result<Site> {
    if sites.readable.is_empty() {
        let advice = "Ask the person to add one in the dashboard, under Backups.";
        return Err(sites.mention_unreadable(
            Failure::NotFound.because("There is no backup site for this.").guide(advice),
        ));
    }
    let is_wanted = |site: &&Site| match named {
        Some(named) => site.id == **named || site.name.eq_ignore_ascii_case(named),
        None => sites.unreadable == 0,
    };
    let wanted: Vec<&Site> = sites.readable.iter().filter(is_wanted).collect();
    if let [site] = wanted[..] {
        return Ok(site.clone());
    }
    let choices =
        listed(sites.readable.iter().map(|site| format!("{} ({})", &*site.name, site.id)));
    Err(sites.mention_unreadable(Error::invalid(
        "site",
        format!("must be the name or id of one of: {choices}"),
    )))
}
