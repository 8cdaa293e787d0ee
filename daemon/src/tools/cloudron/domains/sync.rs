//! `cloudron_sync_dns`. The domain is required, since without one Cloudron rewrites them all.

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
    domain: Host,
    mail_only: Option<bool>,
    /// A UUID, to make a repeat safe
    request_id: Option<RequestId>,
    wait_ms: Option<WaitMs>,
}

pub async fn run(client: Arc<Client>, call: Call, input: Input) -> WriteResult<Started> {
    task::start(call, input.wait_ms, On { client, input }).await
}

impl Write for On<Input> {
    const TOOL: &'static str = "cloudron_sync_dns";
    type Output = Started;

    fn request(&self) -> Request {
        self.describe(&self.input.request_id, &self.input.domain)
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Started> {
        let Self { client, input } = self;
        let _lock = attempt.lock("domain", &input.domain).await?;
        // A mistyped name should fail here, and not later inside the task.
        client.domain(&input.domain).await?;
        let mut body = json!({ "domain": input.domain });
        if input.mail_only == Some(true) {
            body["type"] = json!("mail");
        }
        let task = client.start_task(attempt, Route::post(&["domains", "sync_dns"], body)).await?;
        Ok(Started { task, host: (*input.domain).into(), ..Started::default() })
    }

    async fn reconcile(&self, _: &Entry) -> Result<Reconciled<Started>> {
        untraceable("Look at the records at the DNS provider.")
    }
}
