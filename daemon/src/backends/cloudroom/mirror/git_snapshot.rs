//! Reading a thread's branch and changes as a turn ends, while its sandbox is still awake.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::TrackedThread;
use crate::backends::cloudroom::history::{Cursor, LifecycleKind};
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::work::{self, PATCHES_PER_REQUEST};
use crate::core::Result;
use crate::core::clock;
use crate::jobs::git::GitSnapshot;

/// How long after it began a reading is waited for. It runs git in the sandbox, which can take a
/// minute, and the turn's answer matters more.
const PATIENCE: Duration = Duration::from_millis(500);

/// What the cache keeps.
#[derive(Serialize, Deserialize)]
pub struct TurnEnd {
    turn: Cursor,
    pub git_snapshot: GitSnapshot,
    /// Whether the files and patches were read too, so that Cloudroom's copies are of that time.
    pub with_patches: bool,
}

/// The reading for the newest turn that has ended.
#[derive(Clone)]
pub(super) struct Reading {
    turn: Cursor,
    began: Instant,
    /// Stays empty if the reading fails.
    result: watch::Receiver<Option<GitSnapshot>>,
}

impl TrackedThread {
    /// The work as the newest turn left it, if that can be had soon. Over HTTP only.
    pub async fn git_snapshot(self: &Arc<Self>) -> Option<GitSnapshot> {
        let Reading { began, mut result, .. } = self.read_turn_end()?;
        timeout_at(began + PATIENCE, result.wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }

    /// Reads once for each turn. `None` if no turn has ended, or there is no repository.
    pub(super) fn read_turn_end(self: &Arc<Self>) -> Option<Reading> {
        let (turn, is_awake) = {
            let thread_state = self.thread_state();
            let details = &thread_state.snapshot.as_ref()?.details;
            if details.thread.project_id.is_personal() {
                return None;
            }
            let mut lifecycle = thread_state.history.lifecycle.iter();
            let end = lifecycle.rfind(|event| matches!(event.what, LifecycleKind::Ended { .. }))?;
            (end.row.clone(), details.is_awake())
        };
        let mut reading = self.turn_end.lock();
        if reading.as_ref().is_none_or(|reading| reading.turn != turn) {
            let (sender, result) = watch::channel(None);
            *reading = Some(Reading { turn: turn.clone(), began: Instant::now(), result });
            tokio::spawn(self.clone().look_at_work(turn, is_awake, sender));
        }
        reading.clone()
    }

    /// A failure costs only the card's rows. `thread_diff` reads again, and reports it.
    async fn look_at_work(
        self: Arc<Self>,
        turn: Cursor,
        is_awake: bool,
        result: watch::Sender<Option<GitSnapshot>>,
    ) -> Result<()> {
        let (cache, transport) = (self.server.cache(), &*self.server.client);
        let kept = cache.turn_end(self.key()).await.unwrap_or_default();
        if let Some(kept) = kept.filter(|kept| kept.turn == turn) {
            result.send_replace(Some(kept.git_snapshot));
            return Ok(());
        }
        let work = work::read(transport, &self.id).await?;
        let git_snapshot = GitSnapshot { work, read_at: is_awake.then(clock::now) };
        result.send_replace(Some(git_snapshot.clone()));

        // Nobody listens once a later turn has a reading of its own.
        if is_awake && !result.is_closed() {
            let mut end = TurnEnd { turn, git_snapshot, with_patches: false };
            cache.save_turn_end(self.key(), &end).await?;
            let base = &end.git_snapshot.work.base;
            let changed = transport.changed_files(&self.id, base).await?;
            for files in changed.files.chunks(PATCHES_PER_REQUEST) {
                transport.patches(&self.id, base, files).await?;
            }
            end.with_patches = true;
            if !result.is_closed() {
                cache.save_turn_end(self.key(), &end).await?;
            }
        }
        Ok(())
    }
}
