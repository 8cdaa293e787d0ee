//! What the remote agent is told to do with local changes. It holds only commit ids and a checked
//! file name, so nothing of the person's can end up in a command.

use super::manifest::StagedChanges;
use crate::backends::cloudroom::attachments::UploadPath;

/// A new sandbox may still be cloning.
const AWAIT_FILES: &str = "if command -v room-cli >/dev/null; then room-cli files wait; fi";

/// Besides its target branch, RepoSync pushes only from the branch that this setting names. Nothing
/// else reads it. No branch can have this name.
const HOLD_REPO_SYNC: &str = "git config cloudroom.repo-sync-home 'held by roomd'";
const ABOUT_HOLD: &str = "The sender's unpublished files are in this history, so the `git config` \
    command keeps RepoSync from pushing it. If RepoSync says that it did not push, do not work \
    around that. Only if the sender asks for it, set that value to the name of your branch.";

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
    let mut commands = vec![AWAIT_FILES.to_owned()];
    if !changes.bases.is_empty() {
        commands.push(format!("git fetch --quiet origin {}", changes.bases.join(" ")));
    }
    let mut about_hold = String::new();
    if let Some(bundle) = bundle {
        about_hold = format!("\n\n{ABOUT_HOLD}");
        commands.push(HOLD_REPO_SYNC.to_owned());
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
         other code instead.{about_hold}",
        commands.join("\n")
    )
}

/// For a fork, which gets its source's commits but not its git settings.
pub fn for_fork() -> String {
    format!(
        "\n[Local changes, sent by roomd]\n\
         Before anything else, run these commands in the top folder of the repository:\n\n\
         ```sh\n{AWAIT_FILES}\n{HOLD_REPO_SYNC}\n```\n\n{ABOUT_HOLD}"
    )
}
