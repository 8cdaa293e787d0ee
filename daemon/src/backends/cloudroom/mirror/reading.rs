//! Getting things out of a followed thread: from memory or the cache where they hold it, and from
//! Cloudroom where they do not.

use std::sync::Arc;

use roomd_proto::event::{self, ThreadEvent};

use super::cache::ThreadKey;
use super::timers::Timers;
use super::{MessageRef, TrackedThread};
use crate::backends::cloudroom::Code;
use crate::backends::cloudroom::completion::{Assessment, Certainty};
use crate::backends::cloudroom::message::Message;
use crate::backends::cloudroom::model::{ClippedOutput, Event};
use crate::backends::cloudroom::transport::Transport;
use crate::core::Result;
use crate::core::journal::Stage;
use crate::jobs::{JobStatus, State};

impl TrackedThread {
    pub(super) fn key(&self) -> ThreadKey {
        ThreadKey { server: self.server.name().to_owned(), id: self.id.clone() }
    }

    /// Loads what the cache and the journal remember, once.
    pub(super) async fn restore(&self) {
        let load = async || {
            let entries = self.server.core.journal.reaching(self.server.name(), &self.id);
            let (stored, entries) = tokio::join!(self.server.cache().load(self.key()), entries);
            self.thread_state.send_modify(|thread_state| {
                if let Ok(Some((snapshot, history))) = stored {
                    (thread_state.snapshot, thread_state.history) = (Some(snapshot), history);
                    thread_state.timers = Timers::restored(thread_state.last_change());
                }
                // One that is still being sent is added when it is answered.
                for entry in entries.iter().flatten().filter(|entry| entry.stage != Stage::Sending)
                {
                    if let Some((_, message)) = Message::of(self.server.core, entry) {
                        thread_state.track(entry, message);
                    }
                }
            });
        };
        self.restored.get_or_init(load).await;
    }

    pub(super) async fn save(&self) {
        let changes_with_time = self.sync_state.lock().open_jobs.changes_in.is_some();
        let known = {
            let thread_state = self.thread_state();
            // A state that changes with time alone has to be judged again before it is listed.
            let is_behind = thread_state.steady_since.is_none() || changes_with_time;
            thread_state.snapshot.clone().map(|snapshot| {
                (snapshot, thread_state.state(), is_behind, thread_state.history.rewinds.clone())
            })
        };
        let Some((snapshot, state, is_behind, rewinds)) = known else { return };
        let last_seq = self.thread_state().history.extent.head.seq;
        let read = ThreadEvent { thread_id: self.id.to_string(), state, last_seq };
        self.server.core.events.publish(event::Event::Thread(read));
        // The store logs a fault, and the picture does not depend on the cache.
        let _ = self.server.cache().save(self.key(), snapshot, state, is_behind, rewinds).await;
    }

    /// Brings its entry in the cached list up to date. A guess from Cloudroom's list may have
    /// replaced that entry since the last reading, so even a fresh picture is saved again.
    pub async fn refresh_entry(self: &Arc<Self>, transport: &dyn Transport) -> Result<()> {
        if self.is_fresh() {
            self.save().await;
        }
        self.refresh(transport).await?;
        self.find(transport, None).await.map(drop)
    }

    /// Up to `limit` events after `seq`, and whether there may be more.
    pub async fn events(
        &self,
        transport: &dyn Transport,
        seq: u64,
        limit: usize,
    ) -> Result<(Vec<Event>, bool)> {
        let (extent, is_behind) = {
            let thread_state = self.thread_state();
            (thread_state.history.extent.clone(), thread_state.is_behind)
        };
        if seq >= extent.head.seq.into() && !is_behind {
            return Ok((Vec::new(), false));
        }
        let cached = self.server.cache().events(self.key(), seq, limit).await.ok().flatten();
        match cached.filter(|_| !self.sync_state.lock().cache_missed_a_change) {
            Some((events, _)) if events.len() == limit => Ok((events, true)),
            Some((events, head)) if head >= extent.head.seq && !is_behind => Ok((events, false)),
            _ => transport
                .events_after(&self.id, seq, Some(limit))
                .await
                .map(|page| (page.events, page.is_full)),
        }
    }

    /// The text of the answer at `seq`.
    pub async fn answer(&self, transport: &dyn Transport, seq: u32) -> Result<Option<Arc<str>>> {
        if let Some((_, text)) =
            self.thread_state().history.answer.as_ref().filter(|(newest, _)| *newest == seq)
        {
            return Ok(Some(text.clone()));
        }
        let (events, _) = self.events(transport, seq.saturating_sub(1).into(), 1).await?;
        Ok(events.first().filter(|event| event.seq == seq).and_then(Event::answer).map(Arc::from))
    }

    /// The thread's latest output, which is read once for each refresh, and only if asked for.
    pub async fn output(&self, transport: &dyn Transport) -> Result<Arc<ClippedOutput>> {
        let mut known = self.output.lock().await;
        let reading = self.sync_state.lock().read.as_ref().map(|read| read.began);
        if let Some((_, output)) = known.as_ref().filter(|(began, _)| Some(*began) == reading) {
            return Ok(output.clone());
        }
        let output: Arc<ClippedOutput> = Arc::new(transport.output(&self.id).await?.into());
        *known = reading.map(|began| (began, output.clone()));
        Ok(output)
    }

    /// What became of `message_ref`, or of the newest message, reading further if that depends on
    /// events that are not here yet. The subject is returned once it is known.
    pub async fn find(
        self: &Arc<Self>,
        transport: &dyn Transport,
        message_ref: Option<MessageRef>,
    ) -> Result<(Option<MessageRef>, Assessment)> {
        loop {
            let (known, assessment) = self.cached_assessment(message_ref.clone());
            let is_behind = self.thread_state().is_behind;
            if is_behind && assessment.certainty != Certainty::Proved {
                self.refresh(transport).await?;
            } else if assessment.certainty != Certainty::NeedsHistory
                || self.read_older(transport).await?.is_none()
            {
                return Ok((known, assessment));
            }
        }
    }

    /// Like [`Self::find`], from what is here.
    pub fn cached_assessment(
        &self,
        message_ref: Option<MessageRef>,
    ) -> (Option<MessageRef>, Assessment) {
        let thread_state = self.thread_state();
        match message_ref.map_or_else(|| thread_state.newest(), Ok) {
            Ok(message_ref) => (Some(message_ref.clone()), thread_state.judge(&message_ref)),
            Err(assessment) => (None, *assessment),
        }
    }

    /// Like [`Self::cached_assessment`], while Cloudroom cannot be read. Events that are missing for that
    /// reason do not make a job unknown.
    pub fn last_known(&self, message_ref: Option<MessageRef>) -> (Option<MessageRef>, Assessment) {
        match self.cached_assessment(message_ref) {
            (message_ref, Assessment { certainty: Certainty::NeedsHistory, status, .. })
                if status.state == State::Unknown =>
            {
                (message_ref, Assessment::new(State::Running, Certainty::NeedsHistory))
            }
            known => known,
        }
    }

    /// Records that roomd took this message out of the queue, which an older server cannot confirm.
    pub async fn note_cancelled(&self, id: &str) {
        self.restore().await;
        let request = {
            let thread_state = self.thread_state();
            let is_it = |message: &Message| message.key().is_some_and(|key| id.ends_with(&key));
            let message_ref = thread_state.message_ref(Message::Queued(id.to_owned()));
            let requests = thread_state.requests.iter();
            requests
                .rev()
                .find(|request| is_it(&request.message) || request.message == message_ref.message)
                .map(|request| request.seq)
        };
        if let Some(seq) = request {
            self.end(seq, JobStatus { state: State::Cancelled, ..JobStatus::default() }, None)
                .await;
        }
    }

    /// Reads every event that is not here yet.
    pub async fn read_whole(self: &Arc<Self>, transport: &dyn Transport) -> Result<()> {
        loop {
            let is_behind = self.thread_state().is_behind;
            if is_behind {
                self.refresh(transport).await?;
            } else if self.read_older(transport).await?.is_none() {
                return Ok(());
            }
        }
    }

    /// Reads one more page backwards. `None` at the start of the history, else whether the cache has
    /// room for more.
    pub async fn read_older(self: &Arc<Self>, transport: &dyn Transport) -> Result<Option<bool>> {
        let _turn = self.turn.lock().await;
        let floor = self.thread_state().history.extent.floor;
        if floor == 0 {
            return Ok(None);
        }
        let page = match transport.events_before(&self.id, Some(floor + 1)).await {
            // Only HTTP leaves a floor, so it is known to work here.
            Err(error) if error.is(Code::UnsupportedByTransport) => {
                self.server.client.events_before(&self.id, Some(floor + 1)).await?
            }
            page => page?,
        };
        self.note_answer();
        let floor = page.events.first().filter(|_| page.is_full).map_or(0, |oldest| oldest.seq - 1);
        let state_was_open = self.cached_assessment(None).1.certainty == Certainty::NeedsHistory;
        let has_room = self
            .rewrite(page.events, |thread_state, events| {
                thread_state.history.prepend(events, floor)
            })
            .await;
        self.record_endings(transport).await;
        if state_was_open {
            self.save().await;
        }
        Ok(Some(has_room))
    }

    /// Fetches the older history in the background, for search and for later readers.
    pub(super) fn backfill(self: &Arc<Self>) {
        let is_due = self.thread_state().history.extent.floor > 0 && self.is_covered();
        if !is_due || std::mem::replace(&mut self.sync_state.lock().is_backfilling, true) {
            return;
        }
        let tracked = self.clone();
        tokio::spawn(async move {
            let _alone = tracked.server.threads.backfilling.lock().await;
            let client = &*tracked.server.client;
            loop {
                match tracked.read_older(client).await {
                    Ok(Some(true)) if tracked.is_covered() => {}
                    // With the cache full, it is not tried again while the thread is followed.
                    Ok(Some(false)) => return,
                    _ => break,
                }
            }
            tracked.sync_state.lock().is_backfilling = false;
        });
    }
}
