//! Keeps a skills folder in step with the clients that read it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::document::write_file;
use super::entry::Launch;
use super::report::Outcome;
use crate::core::registry;
use crate::core::settings::Settings;
use crate::core::toolset::Skill;
use crate::tools;

/// Codex may show the model nothing of a skill but its name.
const HANDOFF_SKILL: Skill = Skill { name: "cloudroom-handoff", text: include_str!("SKILL.md") };

/// Marks a skill file that roomd may rewrite. A file without it belongs to the user.
const STAMP: &str =
    "<!-- `roomd setup` rewrites this file. Delete this line to keep your edits. -->";

/// Leaves in `folder` the skills that these entries call for, and none of our others.
pub fn sync(folder: &Path, entries: &[Launch]) -> anyhow::Result<Vec<(Outcome, PathBuf)>> {
    let wanted: Vec<&str> = entries.iter().flat_map(skills_of).map(|skill| skill.name).collect();
    let of_toolsets = tools::ALL.iter().filter_map(|toolset| toolset.skill());

    let mut changes = Vec::new();
    for skill in [HANDOFF_SKILL].into_iter().chain(of_toolsets) {
        let file = folder.join(skill.name).join("SKILL.md");
        let text = if wanted.contains(&skill.name) {
            Some(format!("{}\n{STAMP}\n", skill.text))
        } else {
            None
        };
        if let Some(outcome) = put(&file, text)? {
            changes.push((outcome, file));
        }
    }
    Ok(changes)
}

fn skills_of(entry: &Launch) -> Vec<Skill> {
    let environment = entry.environment().unwrap_or_default();
    let chosen = registry::chosen(Settings(&environment), tools::ALL).unwrap_or_default();
    [HANDOFF_SKILL].into_iter().chain(chosen.iter().filter_map(|toolset| toolset.skill())).collect()
}

fn put(file: &Path, wanted: Option<String>) -> anyhow::Result<Option<Outcome>> {
    let present = fs::read(file).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(match (present, wanted) {
        (present, wanted) if present == wanted => None,
        (Some(theirs), _) if !theirs.contains(STAMP) => Some(Outcome::Kept),
        (present, Some(text)) => {
            write_file(file, &text)?;
            Some(if present.is_some() { Outcome::Updated } else { Outcome::Added })
        }
        (_, None) => {
            fs::remove_file(file).with_context(|| format!("cannot remove {}", file.display()))?;
            // Fails, rightly, if the person keeps other files there.
            let _ = fs::remove_dir(file.parent().unwrap_or(file));
            Some(Outcome::Removed)
        }
    })
}
