//! `cloudron_install_app`. Only one app can have a host name, which makes it the request's key.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::App;
use super::access::{Access, Choice};
use super::environment::Environment;
use crate::backends::cloudron::client::{Client, Route};
use crate::backends::cloudron::error::Failure;
use crate::backends::cloudron::text::Text;
use crate::checked_text;
use crate::core::journal::{Entry, RequestId};
use crate::core::write::{Attempt, Reconciled, Request, WriteResult};
use crate::core::{Call, Error, Result, Write};
use crate::tools::cloudron::format::listed;
use crate::tools::cloudron::names::{Host, Id, Name};
use crate::tools::cloudron::task::{self, Started, Task, WaitMs};
use crate::tools::cloudron::write::On;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Input {
    /// App Store id, such as org.wordpress.cloudronapp, or id@version
    manifest: Id,
    /// Subdomain or host name; @ for the bare domain
    location: Location,
    /// Needed if the server has several
    domain: Option<Host>,
    access: Access,
    users: Option<Vec<Name>>,
    groups: Option<Vec<Name>>,
    /// The manifest's port variables, such as SSH_PORT
    #[serde(rename = "portBindings")]
    ports: Option<BTreeMap<String, Port>>,
    env: Option<Environment>,
    label: Option<Name>,
    memory_mb: Option<u32>,
    /// A UUID, to make a repeat safe
    request_id: Option<RequestId>,
    wait_ms: Option<WaitMs>,
}

checked_text!(Location, |text| match text.trim() {
    "" | "@" => Ok(String::new()),
    name => name.parse().map(|host: Host| host.to_string()),
});

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Text")]
#[schemars(with = "i64")]
struct Port(NonZeroU16);

impl TryFrom<Text> for Port {
    type Error = &'static str;

    fn try_from(number: Text) -> Result<Self, Self::Error> {
        number.parse().map(Self).map_err(|_| "must be a port from 1 to 65535")
    }
}

#[derive(Debug, PartialEq)]
struct AppLocation<'a> {
    subdomain: &'a str,
    domain: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Installing {
    id: String,
    task_id: Text,
}

pub async fn run(client: Arc<Client>, call: Call, input: Input) -> WriteResult<Started> {
    client.secrets.learn_all(input.env.iter().flat_map(Environment::in_clear));
    task::start(call, input.wait_ms, On { client, input }).await
}

impl Write for On<Input> {
    const TOOL: &'static str = "cloudron_install_app";
    type Output = Started;

    fn request(&self) -> Request {
        self.describe(&self.input.request_id, &self.input.location)
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Started> {
        let Self { client, input } = self;
        let access = Choice::new(input.access, &input.users, &input.groups)?;
        let (restriction, domains) = tokio::try_join!(access.resolve(client), client.domains())?;
        if domains.unreadable > 0 && input.domain.is_none() {
            let rule = "is needed, since some of the server's domains cannot be read";
            return Err(Error::invalid("domain", rule));
        }
        let names: Vec<&str> = domains.readable.iter().map(|row| row.domain.as_str()).collect();
        let address = AppLocation::choose(&input.location, input.domain.as_deref(), &names)
            .map_err(|error| domains.mention_unreadable(error))?;
        let host = address.host();

        let _lock = attempt.lock("host", &host).await?;
        if let Some(app) = self.app_at(&host).await? {
            let taken = Failure::Conflict.because(format!("An app is at {host} already."));
            return Err(taken.with("app_id", app.id).guide("Choose another location."));
        }
        let mut body = json!({
            "appStoreId": input.manifest,
            "subdomain": address.subdomain,
            "domain": address.domain,
            "accessRestriction": restriction,
        });
        for (name, value) in [
            ("ports", json!(input.ports)),
            ("env", json!(input.env.as_ref().map(Environment::in_clear))),
            ("label", json!(input.label)),
            ("memoryLimit", json!(input.memory_mb.map(|megabytes| u64::from(megabytes) << 20))),
        ] {
            if !value.is_null() {
                body[name] = value;
            }
        }
        let app: Installing = client.send(attempt, &host, Route::post(&["apps"], body)).await?;
        Ok(Started {
            task: Task::accepted(app.task_id),
            app_id: app.id.as_str().into(),
            host: host.as_str().into(),
            ..Started::default()
        })
    }

    async fn reconcile(&self, earlier: &Entry) -> Result<Reconciled<Started>> {
        let host = earlier.note.as_str().unwrap_or_default();
        let Some(app) = self.app_at(host).await? else { return Ok(Reconciled::SafeToRepeat) };
        if self.input.manifest.split('@').next() != Some(&app.app_store_id) {
            let advice = format!("Another kind of app is at {host} now. Choose another location.");
            return Ok(Reconciled::Unknown(advice));
        }
        let task = match &*app.installation_state {
            "pending_install" => Task::accepted(app.task_id.clone()),
            _ => Task::ended(app.last_task_state()),
        };
        Ok(Reconciled::Happened(app.started(task)))
    }

    fn created(output: &Started) -> Option<String> {
        Some(output.host.to_string())
    }
}

impl On<Input> {
    /// It may miss an app whose row cannot be read, but then Cloudron refuses the host itself.
    async fn app_at(&self, host: &str) -> Result<Option<App>> {
        let apps = self.client.apps().await?.readable;
        Ok(apps.into_iter().find(|app| app.fqdn.eq_ignore_ascii_case(host)))
    }
}

impl<'a> AppLocation<'a> {
    fn choose(location: &'a str, named: Option<&'a str>, known: &[&'a str]) -> Result<Self> {
        let choices = || format!("This server has: {}.", listed(known.iter().copied()));
        let candidates = match named {
            Some(domain) if !known.contains(&domain) => {
                let message = format!("{domain} is not a domain of this server. {}", choices());
                let advice = "Choose one of them, or add it with cloudron_add_domain.";
                return Err(Failure::NotFound.because(message).guide(advice));
            }
            Some(domain) => vec![domain],
            None => known.to_vec(),
        };
        let within = |domain: &&'a str| {
            let front = location.strip_suffix(domain)?;
            let subdomain = if front.is_empty() { front } else { front.strip_suffix('.')? };
            Some(Self { subdomain, domain })
        };
        let longest =
            candidates.iter().filter_map(within).max_by_key(|address| address.domain.len());
        match (longest, &candidates[..]) {
            (Some(address), _) => Ok(address),
            // With a dot and no domain, it is more likely a host elsewhere than a deep subdomain.
            (None, [domain]) if named.is_some() || !location.contains('.') => {
                Ok(Self { subdomain: location, domain })
            }
            _ => {
                Err(Error::invalid("domain", format!("is needed for this location. {}", choices())))
            }
        }
    }

    fn host(&self) -> String {
        match self.subdomain {
            "" => self.domain.to_owned(),
            subdomain => format!("{subdomain}.{}", self.domain),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::AppLocation;

    #[test]
    fn a_location_is_resolved_only_if_it_is_unambiguous() {
        let (one, many) = (&["a.com"][..], &["a.com", "eu.a.com", "b.org"][..]);
        for (location, named, known, expected) in [
            ("wiki", None, one, Some(("wiki", "a.com"))),
            ("", None, one, Some(("", "a.com"))),
            ("a.com", None, many, Some(("", "a.com"))),
            ("wiki.a.com", Some("a.com"), many, Some(("wiki", "a.com"))),
            ("wiki.eu.a.com", None, many, Some(("wiki", "eu.a.com"))),
            ("wiki.eu.a.com", Some("a.com"), many, Some(("wiki.eu", "a.com"))),
            ("x.y", Some("b.org"), many, Some(("x.y", "b.org"))),
            ("wiki", None, many, None),
            ("wiki.data.com", None, one, None),
            ("wiki", Some("c.net"), one, None),
        ] {
            let expected = expected.map(|(subdomain, domain)| AppLocation { subdomain, domain });
            assert_eq!(AppLocation::choose(location, named, known).ok(), expected, "{location}");
        }
    }
}
