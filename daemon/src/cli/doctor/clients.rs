//! Each coding agent's entries for roomd. Nothing that an entry names is run.

use std::env;
use std::path::Path;

use roomd_proto::environment::Environment;
use roomd_proto::paths;

use super::waiting;
use crate::cli::installed::is_same_file;
use crate::cli::setup::clients::{CLIENTS, Client, Scope};
use crate::cli::setup::entry::{Owner, REPLACE_ENV_FILE, is_turned_off};
use crate::cli::setup::registration::{self, Found};
use crate::cli::setup::{sandbox, settings, shim};
use crate::core::toolset::Check;

/// Checks the entries for this user and this folder. Gives the settings of each sound one that is
/// the person's own. A project's may be a stranger's, so the daemon never acts on those.
pub fn entries(checks: &mut Vec<Check>) -> Vec<(&'static str, Environment)> {
    let Ok(home) = paths::home() else { return Vec::new() };
    let project = env::current_dir().ok().filter(|folder| *folder != home);
    let mut scopes = vec![Scope::User { home: home.clone() }];
    scopes.extend(project.map(|folder| Scope::Project { folder }));

    let (before, mut own) = (checks.len(), Vec::new());
    for client in &CLIENTS {
        let earlier = checks.len();
        for (index, scope) in scopes.iter().enumerate() {
            let found = registration::find(client, scope).unwrap_or_else(|error| {
                let fix = format!("Correct that file, then run {}.", command(client, scope));
                checks.push(Check::failed(client.name, format!("{error:#}"), fix));
                Vec::new()
            });
            checks.extend(found.iter().filter_map(|one| duplicate(one, &found)));
            for found in found {
                let check = problem(&found, scope);
                if check.is_none()
                    && matches!(scope, Scope::User { .. })
                    && found.launch.is_literal()
                {
                    own.extend(found.launch.environment().map(|settings| (client.name, settings)));
                }
                checks.push(check.unwrap_or_else(|| Check::ok(client.name, &found.location)));
                if found.owner() == Owner::Roomd {
                    let setup = command(client, scope);
                    checks.extend(waiting::limit(&found, &setup));
                    checks.extend(waiting::extension(&found, &scopes[..=index], &setup));
                }
            }
        }
        if checks.len() > earlier {
            let warn = |problem| Check::warning(client.name, problem, sandbox::REMEDY);
            checks.extend(sandbox::problem(client).map(warn));
        } else if client.is_installed(&home) {
            let fix = format!("Run `roomd setup {}`.", client.name);
            checks.push(Check::warning(client.name, "installed, but not set up", fix));
        }
    }
    if checks.len() == before {
        let fix = "Run `roomd setup` with the name of yours.";
        checks.push(Check::warning("clients", "found no coding agent", fix));
    }
    own
}

/// Warns if the agent gets the same tools from this entry and from `room`.
fn duplicate(found: &Found, all: &[Found]) -> Option<Check> {
    let main = found.main_entry(all).filter(|main| !is_turned_off(&main.entry))?;
    if found.launch.toolsets().is_disjoint(&main.launch.toolsets()) {
        return None;
    }
    let problem = format!("{} offers the same tools as `room`", found.location);
    let fix = "Delete one of the two entries, and keep the one that has your settings.";
    Some(Check::warning(found.location.client.name, problem, fix))
}

/// The most serious thing wrong with an entry.
fn problem(found: &Found, scope: &Scope) -> Option<Check> {
    let Found { location, entry, launch } = found;
    let client = location.client;
    let again = format!("Run {}.", command(client, scope));
    let warning =
        |what: &str, fix: &str| Check::warning(client.name, format!("{location} {what}"), fix);
    let failure =
        |what: &str, fix: &str| Check::failed(client.name, format!("{location} {what}"), fix);

    match found.owner() {
        Owner::Roomd => {}
        Owner::NodeAdapter => return Some(warning("still starts the Node adapter", &again)),
        Owner::Other => {
            let fix = format!("Rename that entry. Then: {again}");
            return Some(warning("gives the name `room` to another server", &fix));
        }
    }
    let Ok(program) = which::which(&launch.program) else {
        return Some(failure(&format!("starts {}, which cannot be run", launch.program), &again));
    };
    if let Some(file) = launch.missing_env_file() {
        let fix = format!("{REPLACE_ENV_FILE}.");
        return Some(failure(&format!("reads {file}, which is gone"), &fix));
    }
    if let Err(error) = launch.validate() {
        let fix = "Correct that setting, then restart the agent.";
        return Some(failure(&format!("gives the shim a bad setting: {error:#}"), fix));
    }
    if is_turned_off(entry) {
        return Some(warning(
            "has the entry turned off",
            "Turn it on in the agent's MCP settings.",
        ));
    }
    if let Some((key, _)) = client.needs.iter().find(|(key, _)| entry.get(key).is_none()) {
        return Some(warning(&format!("lacks the `{key}` that roomd needs"), &again));
    }
    let ours = shim().unwrap_or_default();
    if !is_same_file(&program, Path::new(&ours)) {
        return Some(warning(&format!("starts another copy: {}", program.display()), &again));
    }
    if launch.program != ours
        && program.canonicalize().is_ok_and(|real| real == Path::new(&launch.program))
    {
        let what =
            format!("starts {}, which an upgrade may delete, and not {ours}", launch.program);
        return Some(warning(&what, &again));
    }
    if let Some(lost) = launch.lost_settings() {
        return Some(warning(&lost, settings::KEEP_IN_FILE));
    }
    let (name, _) =
        launch.variables.iter().find(|(name, value)| settings::is_secret(name, value))?;
    Some(warning(&format!("holds the secret {name}"), "Move it to ~/.config/roomd/env."))
}

fn command(client: &Client, scope: &Scope) -> String {
    let option = if matches!(scope, Scope::Project { .. }) { " --project" } else { "" };
    format!("`roomd setup {}{option}`", client.name)
}
