//! `cloudron_add_domain`. The domain's name is the request's key.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::provider::{self, CredentialName, Provider};
use super::{Domain, PROVIDER_CHECK, Summary, Tls};
use crate::backends::cloudron::client::{Client, Route};
use crate::backends::cloudron::error::Failure;
use crate::core::journal::{Entry, RequestId};
use crate::core::write::{Attempt, Reconciled, Request, WriteResult};
use crate::core::{Call, Result, Write};
use crate::tools::cloudron::names::Host;
use crate::tools::cloudron::write::On;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Input {
    domain: Host,
    /// DNS: manual, wildcard, cloudflare, route53, ...
    provider: Provider,
    /// The NAME of a ROOMD_CLOUDRON_DNS_NAME setting, never the secret
    credential: Option<CredentialName>,
    zone: Option<Host>,
    tls: Option<Tls>,
    /// Wildcard certificate
    wildcard: Option<bool>,
    /// A UUID, to make a repeat safe
    request_id: Option<RequestId>,
}

pub async fn run(client: Arc<Client>, call: Call, input: Input) -> WriteResult<Summary> {
    provider::credential(&client.config, input.credential.as_ref())?;
    call.write(On { client, input }).await
}

impl Write for On<Input> {
    const TOOL: &'static str = "cloudron_add_domain";
    type Output = Summary;

    fn request(&self) -> Request {
        self.describe(&self.input.request_id, &self.input.domain)
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Summary> {
        let Self { client, input } = self;
        let mut domain = Domain {
            domain: input.domain.to_string(),
            provider: (*input.provider).into(),
            zone_name: input.zone.as_deref().unwrap_or_default().into(),
            config: Some(provider::fields(
                &client.config,
                &input.provider,
                input.credential.as_ref(),
            )?),
            tls_config: None,
        };
        domain.set_tls(input.tls.or(Some(Tls::LetsencryptProd)), input.wildcard);

        let _lock = attempt.lock("domain", &input.domain).await?;
        if self.existing().await?.is_some() {
            let exists = Failure::Conflict.because(format!("{} is there already.", input.domain));
            return Err(exists.guide("Change it with cloudron_configure_domain."));
        }
        let mut body = domain.settings();
        body["domain"] = json!(input.domain);
        // The reply echoes the credential.
        let route = Route::post(&["domains"], body).with_min_timeout(PROVIDER_CHECK);
        client.send::<IgnoredAny>(attempt, (), route).await?;
        Ok(domain.into())
    }

    async fn reconcile(&self, _: &Entry) -> Result<Reconciled<Summary>> {
        let found = self.existing().await?;
        Ok(found.map_or(Reconciled::SafeToRepeat, |domain| Reconciled::Happened(domain.into())))
    }
}

impl On<Input> {
    async fn existing(&self) -> Result<Option<Domain>> {
        match self.client.domain(&self.input.domain).await {
            Err(error) if error.is(Failure::NotFound) => Ok(None),
            found => found.map(Some),
        }
    }
}
