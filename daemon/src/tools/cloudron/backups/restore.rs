//! `cloudron_restore_backup`. Cloudron would restore another app's backup, or reinstall the app
//! empty if given none, so roomd checks the backup itself.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Backup;
use crate::backends::cloudron::client::{Client, Route};
use crate::backends::cloudron::error::Failure;
use crate::core::consent::Question;
use crate::core::journal::{Entry, RequestId};
use crate::core::view::{self, View};
use crate::core::write::{Attempt, Reconciled, Request, WriteResult};
use crate::core::{Call, Error, Result, Write};
use crate::tools::cloudron::apps::App;
use crate::tools::cloudron::format::TextView;
use crate::tools::cloudron::names::{Host, Id};
use crate::tools::cloudron::task::{self, Started, WaitMs};
use crate::tools::cloudron::write::{On, untraceable};
use crate::words;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Input {
    backup_id: Id,
    /// Id or host name
    app: Option<Host>,
    /// A UUID, to make a repeat safe
    request_id: Option<RequestId>,
    wait_ms: Option<WaitMs>,
}

pub async fn run(client: Arc<Client>, call: Call, input: Input) -> WriteResult<Started> {
    task::start(call, input.wait_ms, On { client, input }).await
}

impl Write for On<Input> {
    const TOOL: &'static str = "cloudron_restore_backup";
    type Output = Started;

    fn request(&self) -> Request {
        self.describe(&self.input.request_id, self.input.app.as_deref().unwrap_or("server"))
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Started> {
        let Self { client, input } = self;
        let Some(name) = &input.app else {
            self.refuse_server_backup().await?;
            return Err(Error::invalid(
                "app",
                "is required: name the app that this is a backup of",
            ));
        };
        let app = client.app(name).await?.app;
        let backup = self.usable_backup(&app).await?;
        attempt.consent(self.question(&app, &backup)).await?;

        let _turn = client.lock_app(attempt, &app.id).await?;
        // The wait may have been long, and old backups are cleaned up.
        self.usable_backup(&app).await?;
        let body = json!({ "backupId": input.backup_id });
        let task =
            client.start_task(attempt, Route::post(&["apps", &app.id, "restore"], body)).await?;
        Ok(Started { backup_id: backup.id, ..app.started(task) })
    }

    async fn reconcile(&self, _: &Entry) -> Result<Reconciled<Started>> {
        untraceable("Look at the app's state and version with cloudron_list_apps, and at its data.")
    }
}

impl On<Input> {
    async fn usable_backup(&self, app: &App) -> Result<Backup> {
        let backups = self.client.app_backups(&app.id).await?;
        let (wanted, host) = (&self.input.backup_id, &*app.fqdn);
        match backups.readable.iter().find(|backup| *backup.id == **wanted) {
            Some(backup) if &*backup.state == "normal" => Ok(backup.clone()),
            Some(Backup { state, .. }) => {
                let message = format!("Backup {wanted} is in state {}, not normal.", &**state);
                Err(Failure::BackupUnusable.because(message))
            }
            None => {
                self.refuse_server_backup().await?;
                let message = format!("{wanted} is not a backup of {host}.");
                Err(backups.mention_unreadable(Failure::BackupUnusable.because(message)))
            }
        }
    }

    async fn refuse_server_backup(&self) -> Result<()> {
        let wanted = &self.input.backup_id;
        let is_it = |backup: &Backup| *backup.id == **wanted;
        if wanted.starts_with("box_") || self.client.backups(None).await?.readable.iter().any(is_it)
        {
            let message =
                "This is a backup of the whole server, which Cloudron's API cannot restore.";
            return Err(Failure::ServerRestoreUnsupported.because(message));
        }
        Ok(())
    }

    fn question(&self, app: &App, backup: &Backup) -> Question {
        let view = View::new()
            .line(words!["Restore ", app.fqdn.span(), " from a backup?"])
            .field("Server", view::name(&self.client.config.server))
            .field("App", view::name(&app.id))
            .field("Backup", backup.id.span())
            .field("Made", backup.created.span())
            .field("Package version", backup.version.span())
            .line("The app's data and code go back to that time. All that came later is lost, and no backup is made first.");
        Question::new(view, "Replace the app's data")
    }
}
