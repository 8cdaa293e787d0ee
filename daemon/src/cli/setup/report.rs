//! What `roomd setup` did, and what is left for the person to do.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::clients::Scope;
use super::entry::{Launch, Wanted};
use super::registration::ConfigLocation;
use crate::cli::output::{Output, tilde};
use crate::core::view::{self, Line, Tone, View};

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Added,
    Updated,
    /// From the Node adapter.
    Upgraded,
    Replaced,
    Unchanged,
    Removed,
    /// It is not ours.
    Kept,
}

pub type Done = Vec<(Outcome, ConfigLocation)>;

#[derive(Default)]
pub struct Report {
    pub entries: Done,
    pub skills: Vec<(Outcome, PathBuf)>,
    pub extensions: Vec<(Outcome, PathBuf)>,
    /// What the person should know besides.
    pub notes: Vec<String>,
    pub failures: Vec<anyhow::Error>,
}

impl Report {
    /// Notes the settings that an entry had before, and no longer has.
    pub fn note_changes(
        &mut self,
        location: &ConfigLocation,
        before: &Launch,
        entry: &Value,
        wanted: &Wanted,
    ) {
        let after = Launch::read(location.client, entry);
        let is_kept = |file: &str| {
            after.env_files().iter().any(|kept| after.resolve(kept) == before.resolve(file))
        };
        let dropped = before.env_files().into_iter().filter(|file| !is_kept(file));
        let instead = wanted.env_file.as_deref().unwrap_or("only ~/.config/roomd/env");
        let files = dropped.map(|file| format!("the entry read {file}, and now reads {instead}."));
        let values = wanted.variables.iter().filter_map(|one| one.describe_change(before, &after));
        self.notes.extend(files.chain(values).map(|change| format!("In {location}, {change}")));
        self.notes.dedup();
    }

    pub fn show(&self, output: &Output, scope: &Scope) -> anyhow::Result<ExitCode> {
        let entries = self.entries.iter().map(|(done, at)| (at.client.name, *done, at.to_string()));
        let skills = self.skills.iter().map(|(done, file)| ("skill", *done, tilde(file)));
        let extensions =
            self.extensions.iter().map(|(done, file)| ("extension", *done, tilde(file)));
        let rows: Vec<_> = entries.chain(extensions).chain(skills).collect();

        let results = rows.iter().map(|(what, outcome, location)| {
            json!({ "what": what, "outcome": <&str>::from(outcome), "where": location })
        });
        let errors = self.failures.iter().map(|error| format!("{error:#}"));
        let data = json!({ "results": Vec::from_iter(results), "notes": self.notes, "errors": Vec::from_iter(errors) });

        let cells = rows.iter().map(|(what, outcome, location)| {
            [(*what).into(), outcome.word(), view::name(location)].map(Line::from)
        });
        let idle = rows.is_empty() && self.failures.is_empty();
        let view = View::new()
            .table(["what", "outcome", "where"], cells)
            .line_if(idle.then_some("There was no entry to remove."))
            .list(self.notes.iter().map(|note| view::prose(note)))
            .then(self.next_steps(scope));
        output.show(&data, &view)?;

        if !output.json {
            for error in &self.failures {
                output.failure(error);
            }
        }
        Ok(if self.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn next_steps(&self, scope: &Scope) -> View {
        let quiet = [Outcome::Unchanged, Outcome::Removed, Outcome::Kept];
        let fresh = self.entries.iter().filter(|(outcome, _)| !quiet.contains(outcome));
        let mut steps: Vec<&str> = fresh.map(|(_, location)| location.client.next_step).collect();
        steps.dedup();
        if steps.is_empty() {
            return View::new();
        }
        if matches!(scope, Scope::Project { .. }) {
            steps.push("Trust this folder if the agent asks. The entry's path is this machine's.");
        }
        steps.push("Run `roomd doctor` to check the way to Cloudroom.");
        View::new().line("Next:").list(steps)
    }
}

impl Outcome {
    fn word(self) -> view::Span {
        let tone = match self {
            Self::Unchanged => Tone::Quiet,
            Self::Kept => Tone::Attention,
            _ => Tone::Good,
        };
        view::toned(tone, self.into())
    }
}
