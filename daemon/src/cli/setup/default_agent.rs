//! Offers another default provider, if the person's account cannot use the present one.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::net::TcpStream;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Context;
use roomd_proto::environment::Environment;
use roomd_proto::paths;
use serde_json::json;
use url::Url;

use super::clients::Scope;
use super::entry::{Launch, Owner};
use super::registration;
use super::report::Done;
use crate::backends::cloudroom::settings::{CloudroomSettings, MODEL, PROVIDER};
use crate::cli::Options;
use crate::cli::output::{ask, has_terminal, tilde};
use crate::core::Toolset;
use crate::core::registry::TOOLSETS;
use crate::core::settings::Settings;
use crate::tools::default_review::{self, Review};
use crate::tools::threads::Threads;

/// Gives a note for the report, if there is anything to say.
pub fn offer(options: &Options, scope: &Scope, done: &Done) -> anyhow::Result<Option<String>> {
    let file = paths::settings_file()?;
    let Some(mut environment) = settings_to_review(scope, done, &file)? else { return Ok(None) };
    if !is_cloudroom_running(&environment) {
        return Ok(None);
    }
    environment.set(TOOLSETS.name, Threads.name());
    let answer =
        options.daemon()?.with_settings(environment).call(default_review::NAME, json!({}))?;
    let Review { advice } = serde_json::from_value(answer.data)?;
    let Some(advice) = advice else { return Ok(None) };

    let warning = format!("A job that names no provider may fail: {}.", advice.problem);
    if let Some(suggestion) = &advice.suggestion
        && has_terminal()
        && !options.json
        && ask(&format!("{warning} Use {suggestion}"))? == Some(true)
    {
        append(&file, &suggestion.settings())
            .with_context(|| format!("cannot write {}", file.display()))?;
        return Ok(Some(format!("{} now makes the default {suggestion}.", tilde(&file))));
    }
    Ok(Some(format!("{warning} {}", advice.fix())))
}

/// The settings of an entry that starts threads, and takes its default provider from `file` or
/// from roomd. For any other, a change to that file would have no effect.
fn settings_to_review(
    scope: &Scope,
    done: &Done,
    file: &Path,
) -> anyhow::Result<Option<Environment>> {
    let clients = done.iter().map(|(_, location)| location.client);
    let entries = clients.flat_map(|client| registration::find(client, scope).unwrap_or_default());
    for found in entries.filter(|found| found.owner() == Owner::Roomd) {
        let launch = Launch { forwarded: None, ..found.launch };
        let Ok(environment) = launch.environment() else { continue };
        let is_overridden =
            |name: &str| environment.get(name).is_some() && environment.file_of(name) != Some(file);
        let has_own_default = is_overridden(PROVIDER.name) || is_overridden(MODEL.name);
        if !has_own_default && launch.toolsets().contains(Threads.name()) {
            return Ok(Some(match scope {
                Scope::User { .. } => environment,
                // A project's entry may be a stranger's, so the daemon never acts on it.
                Scope::Project { .. } => Environment::load(None)?,
            }));
        }
    }
    Ok(None)
}

/// Setup starts no daemon unless there is a Cloudroom to ask.
fn is_cloudroom_running(environment: &Environment) -> bool {
    let settings = CloudroomSettings::read(Settings(environment)).ok();
    let url = settings.and_then(|settings| Url::parse(&settings.origin.url).ok());
    let addresses = url.and_then(|url| url.socket_addrs(|| None).ok());
    addresses.is_some_and(|addresses| TcpStream::connect(&addresses[..]).is_ok())
}

/// The last line that sets a variable wins, so the rest of the file can stay as it is.
fn append(file: &Path, lines: &[String]) -> io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(file)?;
    writeln!(file, "\n{}", lines.join("\n"))
}
