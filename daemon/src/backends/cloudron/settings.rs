//! One connection's Cloudron settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use reqwest::header::HeaderValue;
use serde_json::{Map, Value};
use url::{Host, Url};

use crate::core::settings::{BadSetting, Settings, Variable};

const BASE_URL: Variable = Variable::new(
    "CLOUDRON_BASE_URL",
    "",
    "Required. The dashboard's address. Plain `http` only on loopback",
);
const TOKEN: Variable = Variable::secret(
    "CLOUDRON_API_TOKEN",
    "Required. An admin's token. A read-only one serves the reading tools",
);
const TIMEOUT: Variable = Variable::new(
    "CLOUDRON_TIMEOUT",
    "30000",
    "Milliseconds for one request, from 100 to 600000. A whole call gets 20 s more",
);
const RETRIES: Variable = Variable::new(
    "CLOUDRON_RETRY_ATTEMPTS",
    "3",
    "How often a failed read is tried again, from 0 to 10",
);
const RATE_LIMIT: Variable = Variable::new(
    "ROOMD_CLOUDRON_RATE_LIMIT",
    "500",
    "Requests a second to one server, over all agents",
);
const READ_ONLY: Variable =
    Variable::new("ROOMD_CLOUDRON_READ_ONLY", "0", "`1` offers only the tools that read");
const DNS: Variable =
    Variable::secret("ROOMD_CLOUDRON_DNS_*", "A DNS provider's token, or its settings as JSON");

pub const VARIABLES: &[Variable] = &[BASE_URL, TOKEN, TIMEOUT, RETRIES, RATE_LIMIT, READ_ONLY, DNS];

/// Only variables under this prefix can be named as a credential.
pub const DNS_PREFIX: &str = "ROOMD_CLOUDRON_DNS_";

/// Not `Debug`, so that it cannot end up in a log.
pub struct Config {
    /// The scheme, host and port.
    pub origin: String,
    /// The server's name in the journal and in locks.
    pub server: String,
    /// `None` for plain HTTP, which stays on this machine and so takes no proxy.
    pub https: Option<Https>,
    pub token: String,
    pub authorization: HeaderValue,
    pub timeout: Duration,
    pub retries: usize,
    pub requests_per_second: u32,
    pub read_only: bool,
    /// By upper-case name, without the prefix.
    pub dns_credentials: BTreeMap<String, DnsCredential>,
}

#[derive(Clone)]
pub struct Https {
    pub proxy: Option<String>,
    pub no_proxy: String,
    /// PEM files to trust beside the system's roots, each with the variable that names it.
    pub extra_roots: Vec<(&'static str, PathBuf)>,
}

pub enum DnsCredential {
    Token(String),
    /// The provider's `config`, as Cloudron takes it.
    Fields(Map<String, Value>),
}

impl Config {
    pub fn read(settings: Settings, directory: &Path) -> Result<Self, BadSetting> {
        let base: BaseUrl = settings.required(BASE_URL)?;
        let token: String = settings.required(TOKEN)?;
        let is_printable = token.bytes().all(|byte| byte.is_ascii_graphic());
        let rule = "must be the token alone, in ASCII and without spaces";
        let mut authorization = match HeaderValue::try_from(format!("Bearer {token}")) {
            Ok(header) if is_printable => header,
            _ => return Err(settings.refuse(TOKEN.name, rule)),
        };
        authorization.set_sensitive(true);
        Ok(Self {
            origin: base.0.origin().ascii_serialization(),
            server: base.server(),
            https: if base.0.scheme() == "https" {
                Some(Https::read(settings, directory))
            } else {
                None
            },
            token,
            authorization,
            timeout: Duration::from_millis(settings.number(TIMEOUT, 100..=600_000)?),
            retries: settings.number(RETRIES, 0..=10)? as usize,
            requests_per_second: settings.number(RATE_LIMIT, 1..=100_000)? as u32,
            read_only: settings.flag(READ_ONLY)?,
            dns_credentials: dns_credentials(settings)?,
        })
    }
}

impl Https {
    fn read(settings: Settings, directory: &Path) -> Self {
        let value = |name| settings.0.get(name).map(str::trim).filter(|value| !value.is_empty());
        let proxy = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"].into_iter();
        let no_proxy = ["no_proxy", "NO_PROXY"].into_iter().find_map(value);
        let roots = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].into_iter();
        Self {
            proxy: proxy.filter_map(value).next().map(str::to_owned),
            no_proxy: no_proxy.unwrap_or_default().to_owned(),
            extra_roots: roots
                .filter_map(|name| Some((name, directory.join(value(name)?))))
                .collect(),
        }
    }
}

fn dns_credentials(settings: Settings) -> Result<BTreeMap<String, DnsCredential>, BadSetting> {
    let mut credentials = BTreeMap::new();
    for (variable, value) in settings.0.iter() {
        let Some(name) = variable.strip_prefix(DNS_PREFIX) else { continue };
        let credential = match value.trim() {
            "" => continue,
            json if json.starts_with('{') => DnsCredential::Fields(
                serde_json::from_str(json)
                    .map_err(|_| settings.refuse(variable, "starts like JSON, but is not JSON"))?,
            ),
            token => DnsCredential::Token(token.to_owned()),
        };
        credentials.insert(name.to_ascii_uppercase(), credential);
    }
    Ok(credentials)
}

struct BaseUrl(Url);

impl FromStr for BaseUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const SHAPE: &str = "must be the dashboard's address, such as https://my.example.com";
        let base = Self(Url::parse(text).map_err(|_| SHAPE)?);
        let url = &base.0;
        let is_root = matches!(url.path().trim_end_matches('/'), "" | "/api/v1");
        match url.scheme() {
            _ if !url.username().is_empty() || url.password().is_some() => {
                Err("must not hold a user name or password")
            }
            _ if !is_root || url.query().is_some() => Err(SHAPE),
            "http" if !base.is_loopback() => Err("must use https, unless it is on this machine"),
            "http" | "https" => Ok(base),
            _ => Err(SHAPE),
        }
    }
}

impl BaseUrl {
    fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }

    /// The loopback names on one port are one server.
    fn server(&self) -> String {
        match self.0.port_or_known_default() {
            Some(port) if self.is_loopback() => format!("{}://127.0.0.1:{port}", self.0.scheme()),
            _ => self.0.origin().ascii_serialization(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::BaseUrl;

    #[test]
    fn spellings_of_one_address_are_one_server() {
        for (text, server) in [
            ("https://My.Example.com:443/", "https://my.example.com"),
            ("https://my.example.com/api/v1/", "https://my.example.com"),
            ("https://my.example.com/#/apps", "https://my.example.com"),
            ("http://localhost:3000", "http://127.0.0.1:3000"),
            ("http://[::1]:3000", "http://127.0.0.1:3000"),
        ] {
            assert_eq!(text.parse().map(|base: BaseUrl| base.server()), Ok(server.to_owned()));
        }
    }

    #[test]
    fn an_address_that_could_expose_the_token_is_refused() {
        for text in [
            "http://my.example.com",
            "http://localhost.example.com",
            "http://192.0.2.1",
            "https://user:secret@my.example.com",
            "https://my.example.com/?access_token=secret",
            "https://my.example.com/apps",
            "my.example.com",
            "my.example.com:443",
        ] {
            assert!(text.parse::<BaseUrl>().is_err(), "{text}");
        }
    }
}
