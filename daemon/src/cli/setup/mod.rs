//! `roomd setup`: registers the shim with coding agents, and installs the skills and extensions that
//! go with it.

mod assignment;
pub(super) mod clients;
mod default_agent;
pub(super) mod document;
pub(super) mod entry;
pub(super) mod extensions;
mod long_waits;
mod owned_file;
pub(super) mod registration;
mod report;
pub(super) mod sandbox;
pub(super) mod settings;
mod skills;

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::builder::PossibleValuesParser;
use roomd_proto::paths::{self, STATE_DIR_VARIABLE};
use serde_json::Value;

use self::assignment::Assignment;
use self::clients::{CLIENTS, Client, Scope};
use self::entry::{Launch, Owner, Wanted};
use self::registration::Found;
use self::report::{Done, Outcome, Report};
use super::output::{ask, has_terminal};
use super::{Options, installed};
use crate::core::registry::TOOLSETS;

#[derive(clap::Args)]
pub struct Args {
    /// The agents to set up [default: those that are installed]
    #[arg(value_name = "CLIENT", value_parser = PossibleValuesParser::new(names()))]
    clients: Vec<String>,
    /// Set up the current folder only, not every folder
    #[arg(long)]
    project: bool,
    /// Show each entry and where it goes, and change nothing
    #[arg(long, conflicts_with = "remove")]
    print: bool,
    /// Take roomd's entry, skills and extension out again
    #[arg(long, conflicts_with_all = ["env", "toolsets"])]
    remove: bool,
    /// Set a variable in the entry; an empty value removes it, and NAME+=VALUE extends a list
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// The toolsets to offer, between commas [default: threads,follow,batch]
    #[arg(long, value_name = "LIST")]
    toolsets: Option<String>,
    /// Replace a `room` entry that belongs to another server, without asking
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub(super) fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let scope = if self.project {
            Scope::Project { folder: env::current_dir()? }
        } else {
            Scope::User { home: paths::home()? }
        };
        let clients = self.chosen(&scope)?;
        let wanted = self.wanted(options.env_file.as_deref())?;

        if self.print {
            let snippets = clients.into_iter().map(|client| snippet(client, &scope, &wanted));
            options.output().files(snippets.collect::<anyhow::Result<_>>()?)?;
            return Ok(ExitCode::SUCCESS);
        }

        // One client's trouble does not hold up the others.
        let mut report = Report::default();
        for client in clients {
            let result = if self.remove {
                remove(client, &scope, &mut report.entries)
            } else {
                self.register(client, &scope, &wanted, &mut report)
            };
            match result.and_then(|()| extensions::sync(client, &scope, !self.remove)) {
                Ok(change) => report.extensions.extend(change),
                Err(error) => report.failures.push(error.context(client.name)),
            }
        }
        match sync_skills(&scope, &report.entries) {
            Ok(skills) => report.skills = skills,
            Err(error) => report.failures.push(error),
        }
        if !self.remove {
            match default_agent::offer(options, &scope, &report.entries) {
                Ok(note) => report.notes.extend(note),
                Err(error) => {
                    report.notes.push(format!("The default provider was not settled: {error:#}"));
                }
            }
        }
        report.show(&options.output(), &scope)
    }

    fn chosen(&self, scope: &Scope) -> anyhow::Result<Vec<&'static Client>> {
        let home = paths::home()?;
        let is_chosen = |client: &&Client| {
            if self.clients.is_empty() {
                client.is_installed(&home) || client.files(scope).iter().any(|f| f.exists())
            } else {
                self.clients.iter().any(|name| name == client.name)
            }
        };
        let chosen: Vec<_> = CLIENTS.iter().filter(is_chosen).collect();
        let known = names().join(", ");
        ensure!(!chosen.is_empty(), "found no coding agent. Name the ones to set up: {known}");
        Ok(chosen)
    }

    fn wanted(&self, env_file: Option<&Path>) -> anyhow::Result<Wanted> {
        // An agent that does not see this shell's variables would start a second daemon.
        let state = env::var(STATE_DIR_VARIABLE).ok().filter(|path| !path.trim().is_empty());
        let mut variables =
            Vec::from_iter(state.map(|path| Assignment::new(STATE_DIR_VARIABLE, path)));
        variables.extend(Assignment::parse_all(&self.env)?);
        variables.extend(self.toolsets.clone().map(|list| Assignment::new(TOOLSETS.name, list)));
        let env_file = env_file.map(|file| text_of(std::path::absolute(file)?)).transpose()?;
        Ok(Wanted { shim: shim()?, env_file, variables })
    }

    fn register(
        &self,
        client: &'static Client,
        scope: &Scope,
        wanted: &Wanted,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let found = registration::find(client, scope)?;
        if found.iter().all(|found| found.location.folder.is_some()) {
            let entry = checked_entry(client, None, wanted)?;
            let location = registration::add(client, scope, &entry, wanted)?;
            report.note_changes(&location, &Launch::default(), &entry, wanted);
            report.entries.push((Outcome::Added, location));
        }
        // A second entry has settings of its own on purpose, so the options are not meant for it.
        let no_options =
            Wanted { shim: wanted.shim.clone(), env_file: None, variables: Vec::new() };
        for one in &found {
            let wanted = if one.main_entry(&found).is_some() { &no_options } else { wanted };
            let outcome = self.update(one, wanted, report)?;
            report.entries.push((outcome, one.location.clone()));
        }
        let sandboxed = sandbox::problem(client);
        report.notes.extend(sandboxed.map(|problem| format!("{problem}. {}", sandbox::REMEDY)));
        Ok(())
    }

    fn update(
        &self,
        found: &Found,
        wanted: &Wanted,
        report: &mut Report,
    ) -> anyhow::Result<Outcome> {
        let outcome = match found.owner() {
            Owner::Roomd => Outcome::Updated,
            Owner::NodeAdapter => Outcome::Upgraded,
            Owner::Other if found.location.folder.is_some() => return Ok(Outcome::Kept),
            Owner::Other => Outcome::Replaced,
        };
        let entry = checked_entry(found.location.client, Some(&found.entry), wanted)?;
        if entry == found.entry {
            return Ok(Outcome::Unchanged);
        }
        if outcome == Outcome::Replaced && !self.yes {
            let taken = format!("`room` in {} is another server", found.location);
            if !has_terminal() || ask(&format!("{taken}. Replace it"))? != Some(true) {
                bail!("{taken}, and was left alone. Rename it, or replace it with --yes");
            }
        }
        found.location.write(Some(&entry))?;
        if outcome != Outcome::Replaced {
            report.note_changes(&found.location, &found.launch, &entry, wanted);
        }
        Ok(outcome)
    }
}

fn names() -> Vec<&'static str> {
    CLIENTS.iter().map(|client| client.name).collect()
}

/// The absolute path of the shim that was installed with this program.
pub(super) fn shim() -> anyhow::Result<String> {
    let shim = installed::sibling(entry::SHIM)?;
    ensure!(shim.is_file(), "{} is missing. Install it in one folder with roomd", shim.display());
    text_of(shim)
}

fn text_of(path: PathBuf) -> anyhow::Result<String> {
    let text = path.to_str().map(str::to_owned);
    text.with_context(|| format!("clients cannot take a path that is not UTF-8: {path:?}"))
}

/// An entry whose settings would stop the shim is never written.
fn checked_entry(
    client: &Client,
    present: Option<&Value>,
    wanted: &Wanted,
) -> anyhow::Result<Value> {
    let entry = entry::wanted(client, present, wanted)?;
    let launch = Launch::read(client, &entry);
    launch.validate().context("nothing was changed, as the shim would not start")?;
    Ok(entry)
}

/// Where the entry goes, and its text.
fn snippet(
    client: &'static Client,
    scope: &Scope,
    wanted: &Wanted,
) -> anyhow::Result<(String, String)> {
    // `--print` must work even if the settings file cannot be read.
    let found = registration::find(client, scope).unwrap_or_default();
    let is_main = |one: &&Found| one.location.folder.is_none() && one.main_entry(&found).is_none();
    let (location, present) = match found.iter().find(is_main) {
        Some(Found { location, entry, .. }) => (location.clone(), Some(entry)),
        None => (registration::location_for_new_entry(client, scope), None),
    };
    let mut entry = entry::wanted(client, present, wanted)?;
    let variables =
        entry.get_mut(client.command_format.variables_key()).and_then(Value::as_object_mut);
    for (name, value) in variables.into_iter().flatten() {
        if settings::is_secret(name, value.as_str().unwrap_or_default()) {
            *value = "(as it is now)".into();
        }
    }
    Ok((location.to_string(), location.snippet(&entry)?))
}

fn remove(client: &'static Client, scope: &Scope, done: &mut Done) -> anyhow::Result<()> {
    for found in registration::find(client, scope)? {
        if found.owner() == Owner::Roomd {
            found.remove(scope)?;
            done.push((Outcome::Removed, found.location));
        } else {
            done.push((Outcome::Kept, found.location));
        }
    }
    Ok(())
}

/// Clients share skills folders, so a folder gets the skills of all those clients' entries.
fn sync_skills(scope: &Scope, done: &Done) -> anyhow::Result<Vec<(Outcome, PathBuf)>> {
    let folders = BTreeSet::from_iter(done.iter().map(|(_, at)| at.client.skills_folder(scope)));
    let mut changes = Vec::new();
    for folder in folders {
        let entries: Vec<Launch> = CLIENTS
            .iter()
            .filter(|client| client.skills_folder(scope) == folder)
            .flat_map(|client| registration::find(client, scope).unwrap_or_default())
            .filter(|found| found.owner() == Owner::Roomd)
            .map(|found| found.launch)
            .collect();
        changes.extend(skills::sync(&folder, &entries)?);
    }
    Ok(changes)
}
