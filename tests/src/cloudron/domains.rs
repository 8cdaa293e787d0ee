//! Domains, whose settings are replaced whole and whose secrets are only partly masked.

use serde_json::{Value, json};

use super::state::{State, Work};
use super::wire::{Outcome, Refusal, Reply, Request, bad, conflict, missing, ok, reply, without};
use super::{DNS_TOKEN, PRIVATE_KEY};

const MASK: &str = "●●●●●●●●";

impl State {
    /// Adds a domain at Cloudflare with a wildcard certificate from the staging authority.
    pub fn add_domain(&mut self, name: &str) -> &mut Value {
        let key =
            format!("-----BEGIN PRIVATE KEY-----\n{PRIVATE_KEY}\n-----END PRIVATE KEY-----\n");
        self.domains.push_mut(json!({
            "domain": name, "zoneName": name, "provider": "cloudflare",
            "config": { "tokenType": "ApiToken", "token": DNS_TOKEN, "defaultProxyStatus": true },
            "tlsConfig": { "provider": "letsencrypt-staging", "wildcard": true },
            "fallbackCertificate": { "cert": "-----BEGIN CERTIFICATE-----", "key": key },
        }))
    }

    fn domain(&mut self, name: &str) -> Result<&mut Value, Refusal> {
        self.domains.iter_mut().find(|known| known["domain"] == name).ok_or(missing("Domain"))
    }
}

pub fn list(state: &State) -> Outcome {
    let brief = |domain| without(domain, &["config", "tlsConfig"]);
    ok(json!({ "domains": state.domains.iter().map(brief).collect::<Value>() }))
}

pub fn get(state: &mut State, name: &str) -> Outcome {
    let mut domain = state.domain(name)?.clone();
    for key in ["token", "apiSecret", "secretAccessKey"] {
        if let Some(secret) = domain["config"].get_mut(key) {
            *secret = json!(MASK);
        }
    }
    ok(domain)
}

pub fn add(state: &mut State, request: &Request) -> Outcome {
    let name = request.required("domain")?;
    let settings = checked(request, name, &Value::Null)?;
    if state.domain(name).is_ok() {
        return Err(conflict("Domain already exists"));
    }
    store(state.add_domain(name), settings);
    reply(201, json!({ "domain": name, "config": request.body["config"] }))
}

pub fn configure(state: &mut State, name: &str, request: &Request) -> Outcome {
    let domain = state.domain(name)?;
    let settings = checked(request, name, domain)?;
    store(domain, settings);
    Ok(Reply::Empty(204))
}

pub fn sync(state: &mut State, request: &Request) -> Outcome {
    if let Some(name) = request.body["domain"].as_str() {
        state.domain(name)?;
    }
    reply(201, json!({ "taskId": state.start_task(Work::SyncDns) }))
}

type Settings = [(&'static str, Value); 4];

fn store(domain: &mut Value, settings: Settings) {
    for (field, value) in settings {
        domain[field] = value;
    }
}

/// What a request would store. Whatever it leaves out goes back to its default.
fn checked(request: &Request, name: &str, stored: &Value) -> Result<Settings, Refusal> {
    let body = &request.body;
    let provider = request.required("provider")?;
    let mut config = body["config"].as_object().ok_or(bad("config must be an object"))?.clone();
    for (key, value) in &mut config {
        if value == MASK && stored["provider"] == provider {
            *value = stored["config"][key].clone();
        }
    }
    let config = Value::Object(config);

    let secret = match provider {
        "manual" | "wildcard" | "noop" => None,
        "cloudflare" | "digitalocean" | "gandi" | "hetzner" => Some(&config["token"]),
        "godaddy" => Some(&config["apiSecret"]),
        "route53" => Some(&config["secretAccessKey"]),
        "gcdns" => Some(&config["credentials"]["private_key"]),
        _ => return Err(bad("Invalid provider")),
    };
    if provider == "cloudflare" && !config["tokenType"].is_string() {
        return Err(bad("tokenType is required"));
    }
    if let Some(wrong) = secret.filter(|secret| *secret != DNS_TOKEN) {
        return Err(Refusal(424, format!("The provider rejected the credential {wrong}")));
    }

    let tls = body.get("tlsConfig").cloned().unwrap_or(json!({ "provider": "letsencrypt-prod" }));
    if tls["wildcard"] == true && (secret.is_none() || tls["provider"] == "fallback") {
        return Err(bad("wildcard cert requires a programmable DNS backend and Let's Encrypt"));
    }
    let zone = body.get("zoneName").cloned().unwrap_or(json!(name));
    Ok([("provider", json!(provider)), ("config", config), ("tlsConfig", tls), ("zoneName", zone)])
}
