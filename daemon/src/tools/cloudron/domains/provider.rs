//! A DNS provider's `config`, from a credential that the call only names.

use serde_json::{Map, Value};

use crate::backends::cloudron::settings::{Config, DNS_PREFIX, DnsCredential};
use crate::checked_text;
use crate::core::input::keep_if;
use crate::core::{Error, Result};
use crate::tools::cloudron::format::listed;

checked_text!(Provider, |text| {
    let name = text.trim().to_ascii_lowercase();
    let is_valid =
        (1..=32).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    keep_if(is_valid, name, "must be a provider's id, such as manual, cloudflare or route53")
});

checked_text!(
    /// What follows the prefix in a variable's name.
    CredentialName,
    |text| {
        let name = text.trim().to_ascii_uppercase();
        Ok(name.strip_prefix(DNS_PREFIX).unwrap_or(&name).to_owned())
    }
);

/// Runs before the request is journaled, and never quotes `name`: it may be the secret itself.
pub fn credential<'a>(
    config: &'a Config,
    name: Option<&CredentialName>,
) -> Result<Option<&'a DnsCredential>> {
    let unknown = || lacking(config, "names no credential in the settings");
    name.map(|name| config.dns_credentials.get(&**name).ok_or_else(unknown)).transpose()
}

/// Whether Cloudron can change this provider's records.
pub fn has_api(provider: &str) -> bool {
    !matches!(provider, "manual" | "wildcard" | "noop")
}

pub fn fields(
    config: &Config,
    provider: &str,
    name: Option<&CredentialName>,
) -> Result<Map<String, Value>> {
    let needs_none = !has_api(provider);
    match credential(config, name)? {
        None if needs_none => Ok(Map::new()),
        None => Err(lacking(config, &format!("is required for {provider}"))),
        Some(_) if needs_none => {
            Err(Error::invalid("credential", format!("{provider} takes none")))
        }
        Some(DnsCredential::Fields(fields)) => Ok(fields.clone()),
        Some(DnsCredential::Token(token)) => token_fields(provider, token),
    }
}

fn token_fields(provider: &str, token: &str) -> Result<Map<String, Value>> {
    let fields: &[(&str, &str)] = match provider {
        "cloudflare" => &[("tokenType", "ApiToken"), ("token", token)],
        "desec" | "digitalocean" | "gandi" | "hetzner" | "linode" | "vultr" => &[("token", token)],
        "bunny" => &[("accessKey", token)],
        "dnsimple" => &[("accessToken", token)],
        _ => {
            let rule = format!("is a lone token, but {provider} needs its fields as a JSON object");
            return Err(Error::invalid("credential", rule));
        }
    };
    Ok(fields.iter().map(|(key, value)| ((*key).to_owned(), (*value).into())).collect())
}

fn lacking(config: &Config, rule: &str) -> Error {
    let known = match listed(config.dns_credentials.keys().map(String::as_str)) {
        names if names.is_empty() => "None is set".to_owned(),
        names => format!("These are set: {names}"),
    };
    Error::invalid("credential", rule).guide(format!(
        "Give a credential's name, never its value. {known}. The person adds one by setting \
         {DNS_PREFIX}<NAME> in ~/.config/roomd/env and restarting the agent."
    ))
}
