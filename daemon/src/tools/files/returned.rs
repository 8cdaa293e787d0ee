//! Checking that the work which comes back from a thread builds on the local changes sent to it.

use serde::{Deserialize, Serialize};

use super::manifest::{Attached, StagedChanges};
use crate::backends::cloudroom::model::Lineage;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::{CloudroomSession, Code, is_gone};
use crate::backends::git::Git;
use crate::backends::git::snapshot::Range;
use crate::core::Result;
use crate::core::clock::Millis;
use crate::core::journal::{Entry, Stage};
use crate::core::view::{self, Line, Tone};
use crate::words;

/// How far a chain of forks is followed back.
const GENERATIONS: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct SnapshotCheck {
    snapshot: String,
    builds_on_snapshot: bool,
    note: String,
}

/// The local changes that were last delivered to this thread. Failing that, those which it inherited
/// as a fork or a child: the last that its source got before it was created.
pub(super) async fn last_sent(
    session: &CloudroomSession,
    thread: &ThreadId,
) -> Result<Option<StagedChanges>> {
    let (mut thread, mut until) = (thread.clone(), Millis::MAX);
    for _ in 0..GENERATIONS {
        if let Some(changes) = last_delivered(session, &thread, until).await? {
            return Ok(Some(changes));
        }
        let shown = match session.show(&thread).await {
            Ok(details) => details.thread,
            Err(error) if is_gone(&error) || error.is(Code::CloudOnly) => break,
            Err(error) => return Err(error),
        };
        let Some(source) = Lineage::of(&shown).and_then(Lineage::into_origin) else { break };
        (thread, until) = (source, shown.created_at.unwrap_or(until));
    }
    Ok(None)
}

/// Only the journal is read, so changes that the thread inherited do not count.
pub async fn was_sent_changes(session: &CloudroomSession, thread: &ThreadId) -> Result<bool> {
    Ok(last_delivered(session, thread, Millis::MAX).await?.is_some())
}

async fn last_delivered(
    session: &CloudroomSession,
    thread: &ThreadId,
    until: Millis,
) -> Result<Option<StagedChanges>> {
    let newest_first = session.server.core.journal.reaching(session.server.name(), thread).await?;
    let counts = |entry: &&Entry| entry.stage == Stage::Done && entry.created_at <= until;
    let changes_of = |entry: &Entry| Attached::of(entry)?.manifest.local_changes;
    Ok(newest_first.iter().filter(counts).find_map(changes_of))
}

impl SnapshotCheck {
    /// `None` if the thread was sent no local changes. `commit` is its work, which is in the clone.
    pub async fn of(
        session: &CloudroomSession,
        thread: &ThreadId,
        git: &Git,
        commit: &str,
    ) -> Result<Option<Self>> {
        let Some(sent) = last_sent(session, thread).await? else { return Ok(None) };
        let snapshot = sent.summary.snapshot.clone();
        let (builds_on_snapshot, note) = if git.contains(commit, &snapshot).await? {
            let note = format!(
                "This work builds on the local changes that were sent, and its counts include them. \
                 To add only the agent's part to your own tree, run there: \
                 git diff --binary {snapshot:.12} {commit:.12} | git apply"
            );
            (true, note)
        } else if has_same_files(git, &sent, commit).await? {
            let note = "This work has the local changes that were sent, in other commits.";
            (true, note.to_owned())
        } else {
            let note = format!(
                "This work does not build on the local changes that were sent: their commit \
                 {snapshot:.12} is not in its history, so some or all of them may be missing. \
                 Compare with `git diff {snapshot:.12} {commit:.12}`."
            );
            (false, note)
        };
        Ok(Some(Self { snapshot, builds_on_snapshot, note }))
    }

    /// Its sentence, if that is bad news.
    pub fn into_warning(self) -> Option<String> {
        (!self.builds_on_snapshot).then_some(self.note)
    }

    pub fn line(&self) -> Line {
        if self.builds_on_snapshot {
            return view::prose(&self.note).into();
        }
        words![view::toned(Tone::Attention, "Warning:"), " ", view::prose(&self.note)]
    }
}

/// Whether every file that the changes touched is the same in `commit`, as after a rebase.
async fn has_same_files(git: &Git, sent: &StagedChanges, commit: &str) -> Result<bool> {
    let snapshot = &sent.summary.snapshot;
    // Git may have pruned it, or this may be another clone.
    if git.commit(snapshot).await?.is_none() {
        return Ok(false);
    }
    let range = Range { tip: snapshot.clone(), bases: sent.bases.clone() };
    let touched = range.changes(git).await?;
    let differing = git.changed_paths(snapshot, commit).await?;
    Ok(!touched.is_empty() && !differing.iter().any(|path| touched.contains_key(path)))
}
