//! Domains: what is read of them, and `cloudron_list_domains`.

pub mod add;
pub mod configure;
mod provider;
pub mod sync;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::page::{Listing, Paging, Row};
use crate::backends::cloudron::client::Client;
use crate::backends::cloudron::rows::Rows;
use crate::backends::cloudron::text::Text;
use crate::core::view::{Render, View};
use crate::core::{Call, Result};
use crate::tools::cloudron::format::{TextView, yes_no};
use crate::tools::cloudron::names::Host;

/// Cloudron checks a credential with the provider before it answers, for as long as that takes.
const PROVIDER_CHECK: Duration = Duration::from_mins(2);

/// `config` holds credentials, of which Cloudron masks only some.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Domain {
    pub domain: String,
    provider: Text,
    zone_name: Text,
    config: Option<Map<String, Value>>,
    tls_config: Option<Map<String, Value>>,
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    domain: Text,
    provider: Text,
    zone: Text,
    #[serde(skip_serializing_if = "Text::is_empty")]
    tls: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    wildcard: Option<bool>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Tls {
    LetsencryptProd,
    LetsencryptStaging,
    Fallback,
}

impl Client {
    pub async fn domains(&self) -> Result<Rows<Domain>> {
        self.list(&["domains"]).await
    }

    async fn domain(&self, name: &str) -> Result<Domain> {
        let domain: Domain = self.get(&["domains", name]).await?;
        self.secrets.learn_all(domain.config.iter().flatten());
        Ok(domain)
    }
}

impl Domain {
    fn set_tls(&mut self, provider: Option<Tls>, wildcard: Option<bool>) {
        let tls = self.tls_config.get_or_insert_default();
        tls.extend(provider.map(|provider| ("provider".to_owned(), json!(provider))));
        tls.extend(wildcard.map(|wildcard| ("wildcard".to_owned(), json!(wildcard))));
    }

    /// Cloudron resets whatever a write leaves out, so every write sends all of this.
    fn settings(&self) -> Value {
        let mut body = json!({
            "provider": *self.provider,
            "config": self.config,
            "tlsConfig": self.tls_config,
        });
        if !self.zone_name.is_empty() {
            body["zoneName"] = json!(*self.zone_name);
        }
        body
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    domain: Option<Host>,
    #[serde(flatten)]
    paging: Paging,
}

pub async fn list(
    client: Arc<Client>,
    _: Call,
    input: ListInput,
) -> Result<Listing<Summary, Summary>> {
    Ok(match &input.domain {
        Some(name) => Listing::One(client.domain(name).await?.into()),
        None => Listing::Many(input.paging.page(client.domains().await?.map(Summary::from))),
    })
}

impl From<Domain> for Summary {
    fn from(domain: Domain) -> Self {
        let mut tls = domain.tls_config.unwrap_or_default();
        Self {
            domain: domain.domain.as_str().into(),
            provider: domain.provider,
            zone: domain.zone_name,
            tls: tls.remove("provider").into(),
            wildcard: tls.get("wildcard").and_then(Value::as_bool),
        }
    }
}

impl Row for Summary {
    const NOUN: &'static str = "domain";

    fn table(domains: &[Self]) -> View {
        let row = |row: &Self| [&row.domain, &row.provider, &row.zone].map(Text::line);
        View::new().table(["Domain", "DNS provider", "Zone"], domains.iter().map(row))
    }
}

impl Render for Summary {
    fn view(&self) -> View {
        View::new()
            .field("Domain", self.domain.span())
            .field("DNS provider", self.provider.span())
            .field_if("Zone", self.zone.if_any())
            .field_if("TLS", self.tls.if_any())
            .field_if("Wildcard certificate", self.wildcard.map(yes_no))
    }
}
