//! `cloudron_restart_app`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::backends::cloudron::client::{Client, Route};
use crate::core::journal::{Entry, RequestId};
use crate::core::write::{Attempt, Reconciled, Request, WriteResult};
use crate::core::{Call, Result, Write};
use crate::tools::cloudron::names::Host;
use crate::tools::cloudron::task::{self, Started, WaitMs};
use crate::tools::cloudron::write::{On, untraceable};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Input {
    /// Id or host name
    app: Host,
    /// A UUID, to make a repeat safe
    request_id: Option<RequestId>,
    wait_ms: Option<WaitMs>,
}

pub async fn run(client: Arc<Client>, call: Call, input: Input) -> WriteResult<Started> {
    task::start(call, input.wait_ms, On { client, input }).await
}

impl Write for On<Input> {
    const TOOL: &'static str = "cloudron_restart_app";
    type Output = Started;

    fn request(&self) -> Request {
        self.describe(&self.input.request_id, &self.input.app)
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Started> {
        let id = self.client.app_id(&self.input.app).await?;
        let (_lock, detail) = self.client.lock_app(attempt, &id).await?;
        let route = Route::post(&["apps", &id, "restart"], json!({}));
        Ok(detail.app.started(self.client.start_task(attempt, route).await?))
    }

    async fn reconcile(&self, _: &Entry) -> Result<Reconciled<Started>> {
        untraceable("See whether cloudron_app_logs shows a fresh start.")
    }
}
