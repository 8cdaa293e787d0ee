//! What the remote agent is told to do with local changes. It holds only commit ids and a checked
//! file name, so nothing of the person's can end up in a command.

use super::manifest::StagedChanges;
use crate::backends::cloudroom::attachments::UploadPath;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sandbox {
    /// A fresh clone, which is moved to the snapshot.
    New,
    /// It may have work of its own, into which the snapshot is merged.
    InUse,
}

/// `bundle` is `None` if GitHub has every commit.
pub fn for_agent(changes: &StagedChanges, bundle: Option<&UploadPath>, sandbox: Sandbox) -> String {
    let snapshot = &changes.summary.snapshot;
    // A new sandbox may still be cloning.
    let mut commands =
        vec!["if command -v room-cli >/dev/null; then room-cli files wait; fi".to_owned()];
    if !changes.bases.is_empty() {
        commands.push(format!("git fetch --quiet origin {}", changes.bases.join(" ")));
    }
    if let Some(bundle) = bundle {
        commands.push(format!(
            "git bundle unbundle \"$(ls .cloudroom/attachments/*/{bundle} | head -n 1)\""
        ));
    }
    let on_conflict = match sandbox {
        Sandbox::New => {
            commands.push(format!("git reset --keep {snapshot}"));
            ""
        }
        Sandbox::InUse => {
            commands.push("git add --all".to_owned());
            commands.push(
                "git diff --cached --quiet || git commit --quiet --no-verify -m 'Save work in progress'".to_owned(),
            );
            commands.push(format!("git merge --ff --no-edit {snapshot}"));
            " If the merge has conflicts, resolve them so that the intent of both sides is kept, and commit."
        }
    };
    format!(
        "\n[Local changes, sent by roomd]\n\
         The request above is about the sender's own working tree, which is commit {snapshot}. Before \
         anything else, run these commands in order, in the top folder of the repository:\n\n\
         ```sh\n{}\n```\n\n\
         Stay on your branch, and keep that commit in its history: do not amend, squash or drop it.\
         {on_conflict} If a command fails in any other way, stop and say so, and do not work on \
         other code instead.",
        commands.join("\n")
    )
}
