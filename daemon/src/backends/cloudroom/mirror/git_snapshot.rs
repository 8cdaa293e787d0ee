//! Reading a thread's branch and changes as a turn ends, while its sandbox is still awake.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::Followed;
use super::history::{Cursor, What};
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::work::{self, PATCHES_PER_REQUEST, Work};
use crate::core::Result;
use crate::core::clock::{self, Millis};
use crate::core::view::{self, Line, View};
use crate::words;

/// How long after it began a reading is waited for. It runs git in the sandbox, which can take a
/// minute, and the turn's answer matters more.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    #[serde(flatten)]
    pub work: Work,
    /// `None` if the sandbox was asleep, so that the values are of unknown age.
    pub read_at: Option<Millis>,
}

/// What the cache keeps.
#[derive(Serialize, Deserialize)]
pub struct TurnEnd {
    turn: Cursor,
    pub sighting: Sighting,
    /// Whether the files and patches were read too, so that Cloudroom's copies are of that time.
    pub with_patches: bool,
}

/// The reading for the newest turn that has ended.
#[derive(Clone)]
pub(super) struct Reading {
    turn: Cursor,
    began: Instant,
    /// Stays empty if the reading fails.
    result: watch::Receiver<Option<Sighting>>,
}

impl Followed {
    /// The work as the newest turn left it, if that can be had soon. Over HTTP only.
    pub async fn sighting(self: &Arc<Self>) -> Option<Sighting> {
        let Reading { began, mut result, .. } = self.read_turn_end()?;
        timeout_at(began + PATIENCE, result.wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }

    /// Reads once for each turn. `None` if no turn has ended, or there is no repository.
    pub(super) fn read_turn_end(self: &Arc<Self>) -> Option<Reading> {
        let (turn, is_awake) = {
            let picture = self.picture();
            let shown = &picture.situation.as_ref()?.shown;
            if shown.thread.project_id.is_personal() {
                return None;
            }
            let mut marks = picture.history.marks.iter();
            let end = marks.rfind(|mark| matches!(mark.what, What::Ended { .. }))?;
            (end.row.clone(), shown.is_awake())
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
        result: watch::Sender<Option<Sighting>>,
    ) -> Result<()> {
        let (cache, transport) = (self.server.cache(), &*self.server.client);
        let kept = cache.turn_end(self.key()).await.unwrap_or_default();
        if let Some(kept) = kept.filter(|kept| kept.turn == turn) {
            result.send_replace(Some(kept.sighting));
            return Ok(());
        }
        let work = work::read(transport, &self.id).await?;
        let sighting = Sighting { work, read_at: is_awake.then(clock::now) };
        result.send_replace(Some(sighting.clone()));

        // Nobody listens once a later turn has a reading of its own.
        if is_awake && !result.is_closed() {
            let mut end = TurnEnd { turn, sighting, with_patches: false };
            cache.save_turn_end(self.key(), &end).await?;
            let base = &end.sighting.work.base;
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

impl Sighting {
    /// Adds its rows to a card.
    pub fn describe(&self, view: View) -> View {
        let Work { branch, diffstat, uncommitted, .. } = &self.work;
        view.field_if("Branch", branch.as_deref().map(view::name))
            .field("Committed", diffstat.line())
            .field_if("Uncommitted", uncommitted.map(|stat| stat.line()))
            .field("Read", read_at(self.read_at))
    }
}

pub fn read_at(time: Option<Millis>) -> Line {
    match time {
        Some(time) => words![view::time(time)],
        None => words!["at an unknown time, before the sandbox went to sleep"],
    }
}
