//! What `roomd doctor` says of Cloudron. It only reads.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::format::listed;
use crate::backends::cloudron::client::Client;
use crate::backends::cloudron::settings::Config;
use crate::core::toolset::Check;
use crate::core::{Caller, Error};

const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn checks(caller: &Arc<Caller>) -> Vec<Check> {
    let config = match Config::read(caller.settings(), &caller.directory) {
        Ok(config) => Config { retries: 0, timeout: config.timeout.min(TIMEOUT), ..config },
        Err(why) => {
            return vec![Check::failed("Cloudron settings", why, "Set it in ~/.config/roomd/env.")];
        }
    };
    let client = Client::new(caller.core, config);
    let server = match client.version().await {
        Ok(version) => Check::ok("Cloudron", format!("{} at {}", &*version, client.config.origin)),
        Err(error) => return vec![failed("Cloudron", &error)],
    };
    let token = match client.profile().await {
        Ok(user) => {
            let found = format!("{}, {}", &*user.username, &*user.role);
            match &*user.role {
                "admin" | "owner" => Check::ok("Cloudron token", found),
                _ => Check::warning("Cloudron token", found, "Most tools need an admin's token."),
            }
        }
        Err(error) => return vec![server, failed("Cloudron token", &error)],
    };
    let names = listed(client.config.dns_credentials.keys().map(String::as_str));
    let credentials =
        if names.is_empty() { None } else { Some(Check::ok("DNS credentials", names)) };
    [server, token].into_iter().chain(credentials).collect()
}

fn failed(name: &str, error: &Error) -> Check {
    Check::failed(name, error, error.field("guidance").and_then(Value::as_str).unwrap_or_default())
}
