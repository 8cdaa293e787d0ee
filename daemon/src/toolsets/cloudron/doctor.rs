//! What `roomd doctor` says of Cloudron. It only reads.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::backups::create::Site;
use super::client::Client;
use super::settings::Config;
use super::system::ServiceId;
use crate::core::toolset::Check;
use crate::core::{Caller, Error, Result};

const PATIENCE: Duration = Duration::from_secs(5);

pub async fn checks(caller: &Arc<Caller>, thorough: bool) -> Vec<Check> {
    let config = match Config::read(caller.settings(), &caller.directory) {
        Ok(config) => Config { retries: 0, timeout: config.timeout.min(PATIENCE), ..config },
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
    let mut checks = vec![server, token];
    if thorough {
        checks.extend([
            route("apps", client.apps().await),
            route("domains", client.domains().await),
            route("users", client.users().await),
            route("groups", client.groups().await),
            route("backups", client.backups(None).await),
            route("backup sites", client.list::<Site>(&["backup_sites"]).await),
            route("services", client.list::<ServiceId>(&["services"]).await),
            route("filesystems", client.filesystems().await),
        ]);
    }
    checks
}

fn route<T>(what: &str, reply: Result<Vec<T>>) -> Check {
    let name = format!("Cloudron {what}");
    match reply {
        Ok(items) => Check::ok(&name, format!("{} read", items.len())),
        Err(error) => failed(&name, &error),
    }
}

fn failed(name: &str, error: &Error) -> Check {
    Check::failed(name, error, error.field("guidance").and_then(Value::as_str).unwrap_or_default())
}
