//! `cloudron_configure_domain`: read the settings, change the named ones, and send them all back.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::provider::{self, CredentialName, Provider};
use super::{Domain, PROVIDER_CHECK, Summary, Tls};
use crate::backends::cloudron::client::{Client, Route};
use crate::backends::cloudron::error::Failure;
use crate::core::journal::{Entry, RequestId};
use crate::core::write::{Attempt, Reconciled, Request, WriteResult};
use crate::core::{Call, Error, Result, Write};
use crate::tools::cloudron::names::Host;
use crate::tools::cloudron::write::On;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Input {
    domain: Host,
    provider: Option<Provider>,
    /// As in cloudron_add_domain
    credential: Option<CredentialName>,
    zone: Option<Host>,
    tls: Option<Tls>,
    wildcard: Option<bool>,
    /// A UUID, to make a repeat safe
    request_id: Option<RequestId>,
}

pub async fn run(client: Arc<Client>, call: Call, input: Input) -> WriteResult<Summary> {
    if let Input {
        provider: None, credential: None, zone: None, tls: None, wildcard: None, ..
    } = input
    {
        return Err(
            Error::invalid("domain", "needs at least one setting to change beside it").into()
        );
    }
    provider::credential(&client.config, input.credential.as_ref())?;
    call.write(On { client, input }).await
}

impl Write for On<Input> {
    const TOOL: &'static str = "cloudron_configure_domain";
    type Output = Summary;

    fn request(&self) -> Request {
        self.describe(&self.input.request_id, &self.input.domain)
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Summary> {
        let name = &self.input.domain;
        let _lock = attempt.lock("domain", name).await?;
        let domain = self.merged(self.client.domain(name).await?)?;
        let route = Route::post(&["domains", name, "config"], domain.settings());
        self.client.send::<IgnoredAny>(attempt, (), route.with_min_timeout(PROVIDER_CHECK)).await?;
        Ok(domain.into())
    }

    /// The write is idempotent, so it is safe to send again.
    async fn reconcile(&self, _: &Entry) -> Result<Reconciled<Summary>> {
        Ok(Reconciled::SafeToRepeat)
    }
}

impl On<Input> {
    /// A masked secret goes back as it came, which tells Cloudron to keep it.
    fn merged(&self, mut domain: Domain) -> Result<Domain> {
        let Self { client, input } = self;
        let (Some(config), Some(_)) = (&mut domain.config, &domain.tls_config) else {
            let message =
                "Cloudron did not show the domain's settings, so a change would reset them.";
            return Err(Failure::BadResponse
                .because(message)
                .guide("Use a token with the admin role."));
        };
        let new_provider =
            input.provider.as_deref().filter(|provider| *provider != &*domain.provider);
        if let Some(provider) = new_provider {
            config.clear();
            domain.provider = provider.into();
        }
        if new_provider.is_some() || input.credential.is_some() {
            config.extend(provider::fields(
                &client.config,
                &domain.provider,
                input.credential.as_ref(),
            )?);
        }
        if let Some(zone) = input.zone.as_deref() {
            domain.zone_name = zone.into();
        }
        // Cloudron refuses a wildcard certificate without both a DNS API and Let's Encrypt.
        let loses_wildcard = new_provider.is_some_and(|name| !provider::has_api(name))
            || matches!(input.tls, Some(Tls::Fallback));
        domain.set_tls(input.tls, input.wildcard.or(loses_wildcard.then_some(false)));
        Ok(domain)
    }
}
