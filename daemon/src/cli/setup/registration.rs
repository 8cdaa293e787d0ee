//! Finds, adds, updates and removes one client's entries for roomd.

use std::path::PathBuf;
use std::{fmt, fs};

use anyhow::Context;
use serde_json::{Value, json};

use super::clients::{Client, Scope};
use super::document::Document;
use super::entry::{self, Launch, Owner, Wanted};
use crate::cli::output::tilde;
use crate::cli::program;

/// What a new entry is called.
pub const NAME: &str = "room";

/// Where an entry is, or would go.
#[derive(Clone)]
pub struct ConfigLocation {
    pub client: &'static Client,
    pub file: PathBuf,
    /// Set for an entry that applies in one folder only.
    pub folder: Option<String>,
    pub name: String,
}

pub struct Found {
    pub location: ConfigLocation,
    pub entry: Value,
    pub launch: Launch,
}

/// A client's entries that start roomd or the adapter, under any name. Where a table has none, it
/// is the entry that has taken our name. Fails if one of the files cannot be understood.
pub fn find(client: &'static Client, scope: &Scope) -> anyhow::Result<Vec<Found>> {
    let mut found = Vec::new();
    for file in client.files(scope) {
        let top = Document::open(&file, client.syntax)?.get(&[]).unwrap_or_default();
        let folders = client.folder_table.and_then(|table| top[table].as_object());
        let folders = folders.into_iter().flatten().map(|(name, own)| (Some(name.clone()), own));
        for (folder, settings) in [(None, &top)].into_iter().chain(folders) {
            let servers = settings[client.table].as_object().into_iter().flatten();
            // A spare that the person has renamed and turned off is not in use.
            let in_use =
                servers.filter(|(name, entry)| *name == NAME || !entry::is_turned_off(entry));
            let read = |(name, entry): (&String, &Value)| Found {
                location: ConfigLocation {
                    client,
                    file: file.clone(),
                    folder: folder.clone(),
                    name: name.clone(),
                },
                entry: entry.clone(),
                launch: Launch::read(client, entry),
            };
            let (ours, others): (Vec<_>, Vec<_>) =
                in_use.map(read).partition(|found| found.owner() != Owner::Other);
            if ours.is_empty() {
                found.extend(others.into_iter().filter(|other| other.location.name == NAME));
            }
            found.extend(ours);
        }
    }
    Ok(found)
}

/// The file for a new entry: one that lists servers already, else one that exists.
pub fn location_for_new_entry(client: &'static Client, scope: &Scope) -> ConfigLocation {
    let lists_servers = |file: &PathBuf| {
        Document::open(file, client.syntax).is_ok_and(|file| file.get(&[client.table]).is_some())
    };
    let files = client.files(scope).into_iter();
    let best = files.min_by_key(|file| (!lists_servers(file), !file.exists()));
    let file = best.expect("every client has a file");
    ConfigLocation { client, file, folder: None, name: NAME.to_owned() }
}

/// Adds an entry and says where it went. The client's own command knows best where that is, but
/// cannot express all that the entry needs, so the rest is edited in.
pub fn add(
    client: &'static Client,
    scope: &Scope,
    entry: &Value,
    wanted: &Wanted,
) -> anyhow::Result<ConfigLocation> {
    let location = location_for_new_entry(client, scope);
    // Find out now if the entry cannot go there, before any command changes the file.
    location.open()?.put(&location.keys(), Some(entry))?;

    if !location.run_client(client.commands(scope).add, &wanted.shim)? {
        location.write(Some(entry))?;
        return Ok(location);
    }
    let added = find(client, scope)?.into_iter().find(|found| found.location.folder.is_none());
    let added = added.with_context(|| {
        let program = client.program;
        format!(
            "`{program}` took the entry, but it is not in {location}. --print shows what it needs"
        )
    })?;
    let finished = entry::wanted(client, Some(&added.entry), wanted)?;
    if finished != added.entry {
        added.location.write(Some(&finished))?;
    }
    Ok(added.location)
}

impl Found {
    pub fn owner(&self) -> Owner {
        self.launch.owner()
    }

    /// The `room` entry that this one is in use beside, if it has another name itself.
    pub fn main_entry<'a>(&self, all: &'a [Found]) -> Option<&'a Found> {
        let ConfigLocation { file, folder, name, .. } = &self.location;
        all.iter().find(|other| {
            let at = &other.location;
            name != NAME && at.name == NAME && at.file == *file && at.folder == *folder
        })
    }

    pub fn remove(&self, scope: &Scope) -> anyhow::Result<()> {
        let ConfigLocation { client, folder, name, .. } = &self.location;
        let is_usual = folder.is_none() && name == NAME;
        let command = if is_usual { client.commands(scope).remove } else { None };
        if !self.location.run_client(command, "")? {
            self.location.write(None)?;
        }
        Ok(())
    }
}

impl ConfigLocation {
    /// This entry alone, in the file's syntax.
    pub fn snippet(&self, entry: &Value) -> anyhow::Result<String> {
        let mut document = Document::blank(&self.file, self.client.syntax)?;
        document.put(&self.keys(), Some(entry))?;
        Ok(document.text())
    }

    fn keys(&self) -> Vec<&str> {
        match (self.client.folder_table, &self.folder) {
            (Some(table), Some(folder)) => vec![table, folder, self.client.table, &self.name],
            _ => vec![self.client.table, &self.name],
        }
    }

    fn open(&self) -> anyhow::Result<Document> {
        Document::open(&self.file, self.client.syntax)
    }

    /// How an existing entry is changed: a client's command would replace it whole, and would carry
    /// its variables on a command line. Reads the file afresh, as its client may be running.
    pub fn write(&self, entry: Option<&Value>) -> anyhow::Result<()> {
        let mut document = self.open()?;
        document.put(&self.keys(), entry)?;
        document.save()
    }

    /// Runs the client's own command. Returns false, having run nothing, if there is no such
    /// command, the client is not installed, or it might damage the file.
    fn run_client(&self, command: Option<&str>, shim: &str) -> anyhow::Result<bool> {
        let document = self.open()?;
        document.ensure_writable()?;
        if !document.is_plain() {
            return Ok(false);
        }
        let (Some(command), Ok(client)) = (command, which::which(self.client.program)) else {
            return Ok(false);
        };
        let fill = |word| match word {
            "{shim}" => shim.to_owned(),
            "{json}" => json!({"name": NAME, "command": shim}).to_string(),
            word => word.to_owned(),
        };

        let mode = fs::metadata(&self.file).map(|file| file.permissions());
        program::run(&client, &Vec::from_iter(command.split(' ').map(fill)))?;
        // Codex resets it.
        if let Ok(mode) = mode {
            fs::set_permissions(&self.file, mode)
                .with_context(|| format!("cannot restore the mode of {}", self.file.display()))?;
        }
        Ok(true)
    }
}

impl fmt::Display for ConfigLocation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&tilde(&self.file))?;
        if let Some(folder) = &self.folder {
            write!(out, ", for {folder}")?;
        }
        if self.name != NAME {
            write!(out, ", as `{}`", self.name)?;
        }
        Ok(())
    }
}
