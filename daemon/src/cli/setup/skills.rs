//! Keeps a skills folder in step with the clients that read it.
//!
//! In a skill's source, a list item that begins like `- <!-- threads follow -->` is kept only if
//! those toolsets are on. So a skill never names a tool that the agent lacks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::entry::Launch;
use super::owned_file::{self, STAMP};
use super::report::Outcome;
use crate::core::Toolset;
use crate::core::toolset::Skill;
use crate::tools;
use crate::tools::batch::Batches;
use crate::tools::follow::Follow;
use crate::tools::threads::Threads;

/// Codex may show the model nothing of a skill but its name.
const HANDOFF_SKILL: Skill = Skill { name: "cloudroom-handoff", text: include_str!("SKILL.md") };

type ToolsetNames = BTreeSet<&'static str>;

/// Leaves in `folder` the skills that these entries call for, and none of our others.
pub fn sync(folder: &Path, entries: &[Launch]) -> anyhow::Result<Vec<(Outcome, PathBuf)>> {
    let entries = Vec::from_iter(entries.iter().map(Launch::toolsets));
    let handoff =
        (HANDOFF_SKILL, ToolsetNames::from([Threads.name(), Follow.name(), Batches.name()]));
    let of_toolsets = tools::ALL
        .iter()
        .filter_map(|toolset| Some((toolset.skill()?, ToolsetNames::from([toolset.name()]))));

    let mut changes = Vec::new();
    for (skill, called_for_by) in [handoff].into_iter().chain(of_toolsets) {
        let users = entries.iter().filter(|toolsets| !toolsets.is_disjoint(&called_for_by));
        let in_common = users.cloned().reduce(|common, next| &common & &next);
        let text = in_common.map(|on| format!("{}\n\n<!-- {STAMP} -->\n", tailor(skill.text, &on)));
        let file = folder.join(skill.name).join("SKILL.md");
        if let Some(outcome) = owned_file::put(&file, text)? {
            changes.push((outcome, file));
        }
    }
    Ok(changes)
}

/// Leaves out the items that need another toolset, and any heading that has nothing left under it.
fn tailor(source: &str, on: &ToolsetNames) -> String {
    let tailor_item = |item: &str| {
        let Some((needs, text)) = item.strip_prefix("<!--").and_then(|it| it.split_once("-->"))
        else {
            return Some(item.to_owned());
        };
        needs.split_whitespace().all(|name| on.contains(name)).then(|| text.trim_start().to_owned())
    };
    let sections = source.split("\n## ").map(|section| {
        Vec::from_iter(section.trim_end().split("\n- ").filter_map(tailor_item)).join("\n- ")
    });
    let filled = sections.filter(|section| section.trim_end().contains('\n'));
    Vec::from_iter(filled).join("\n\n## ")
}
