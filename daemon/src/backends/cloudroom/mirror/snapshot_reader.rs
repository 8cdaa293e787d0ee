//! Reading a thread's snapshot from Cloudroom, and finding a moment at which it agrees with the
//! events. The caller holds the thread's sync lock, and may drop a read at any `await`.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, timeout};

use super::event_reader::{EventReader, NewEvents};
use super::local_copy::LocalCopy;
use super::progress::stalled;
use crate::backends::cloudroom::Code;
use crate::backends::cloudroom::completion::{Children, ThreadSnapshot, note_resumption};
use crate::backends::cloudroom::history::LifecycleKind;
use crate::backends::cloudroom::message::Message;
use crate::backends::cloudroom::model::{Delivery, Interaction, ThreadDetails};
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::settings::TransportKind;
use crate::backends::cloudroom::transport::Transport;
use crate::core::{Error, Result, clock};

/// How often one sync reads a thread that keeps changing.
const ROUNDS: usize = 3;

const LOOKUPS_AT_ONCE: usize = 8;

pub(super) struct SnapshotReader<'a> {
    pub copy: &'a LocalCopy,
    pub transport: &'a dyn Transport,
}

impl SnapshotReader<'_> {
    /// Reads the snapshot and then the events. If those bring no news, both held at the same moment,
    /// and the copy is steady. `is_watched` says whether change notices arrive for the thread.
    pub async fn read_until_steady(&self, began: Instant, is_watched: bool) -> Result<()> {
        let copy = self.copy;
        let events = EventReader { copy, transport: self.transport };
        let has_hidden_change = copy.reads.needs_thorough_read();
        let may_have_missed_notice = !is_watched || began >= copy.reads.expires_at();
        let mut unsaved = None;
        for round in 0..ROUNDS {
            let is_thorough = round == 0 && (has_hidden_change || may_have_missed_notice);
            // After a turn's end, a waiter needs this snapshot, but not the events in the cache.
            let (deliveries, ()) = tokio::join!(
                self.refresh_snapshot(is_thorough, round == 0),
                events.save(unsaved.take())
            );
            let deliveries = deliveries?;
            if has_hidden_change && round == 0 {
                events.drop_deleted_requests().await?;
            }
            let NewEvents { has_news, last_page } = events.read_newer().await?;
            if has_news {
                unsaved = last_page;
            } else {
                events.save(last_page).await;
            }
            if copy.state().is_behind {
                break;
            }
            let absent = copy.state().messages_to_look_up(false);
            let looked_up_all =
                absent.iter().filter_map(Message::key).all(|key| deliveries.contains_key(&key));
            if !has_news && looked_up_all {
                copy.modify(|state| state.mark_steady(began, deliveries, self.transport.kind()));
                break;
            }
        }
        events.save(unsaved).await;
        copy.reads.note_caught_up(began);
        Ok(())
    }

    /// Replaces the copy's snapshot, and returns what Cloudroom says of the messages that it lacks.
    async fn refresh_snapshot(
        &self,
        is_thorough: bool,
        is_first_round: bool,
    ) -> Result<HashMap<String, Delivery>> {
        let snapshot = self.read_snapshot(is_thorough).await?;
        // Putting off a lookup saves nothing with `room-cli`, which makes none.
        let only_urgent = is_first_round && self.transport.kind() == TransportKind::Http;
        let deliveries = self.look_up_deliveries(&snapshot, only_urgent).await?;
        let is_first = self.copy.state().snapshot.is_none();
        self.copy.progress.note_answer();
        self.replace_snapshot(snapshot);
        if is_first {
            self.copy.save().await;
        }
        Ok(deliveries)
    }

    /// A thorough read also asks whether the thread has begun to wait for the person.
    async fn read_snapshot(&self, is_thorough: bool) -> Result<ThreadSnapshot> {
        let (details, (asks_for, interactions_error), children) = tokio::join!(
            show_cloud_thread(self.transport, &self.copy.id),
            self.read_open_card(is_thorough),
            self.read_children(),
        );
        let (details, children) = (details?, children?);
        let queue = match details.thread.queued_message_count {
            Some(0) | None => Vec::new(),
            Some(_) => self.transport.queue(&self.copy.id).await?,
        };
        let as_of = clock::now();
        let needs_input = asks_for.is_some();
        Ok(ThreadSnapshot {
            details,
            queue: queue.into(),
            needs_input,
            asks_for,
            interactions_error,
            children,
            as_of,
        })
    }

    /// What the thread asks the person for. If that cannot be read, gives what was last known and
    /// the reason, so that the rest of the thread can still be shown.
    async fn read_open_card(&self, is_thorough: bool) -> (Option<String>, Option<String>) {
        let (asked_for, had_failed) = match &self.copy.state().snapshot {
            Some(known) => (known.asks_for.clone(), known.interactions_error.is_some()),
            None => (None, false),
        };
        if !is_thorough && asked_for.is_none() && !had_failed {
            return (None, None);
        }
        let (transport, id) = (self.transport, &self.copy.id);
        let read = timeout(transport.stall_limit() * 5 / 6, transport.interactions(id));
        match read.await.unwrap_or_else(|_| Err(stalled())) {
            Ok(all) => (Interaction::open_request(&all), None),
            Err(error) => {
                tracing::warn!(thread = %id, code = error.code(), "interactions could not be read");
                let reason = format!("Whether it waits for the person cannot be read. {error}");
                (asked_for, Some(reason))
            }
        }
    }

    /// Children are listed after each turn's end, and at each read while there may be any.
    async fn read_children(&self) -> Result<Children> {
        let id = &self.copy.id;
        let (known, head, last_end) = {
            let state = self.copy.state();
            let known = state.snapshot.as_ref().map(|known| known.children.clone());
            let history = &state.history;
            let last_end = history
                .lifecycle
                .iter()
                .rfind(|event| matches!(event.what, LifecycleKind::Ended { .. }));
            // A turn may have ended among the events that have not been read.
            let last_end = last_end.map_or(history.extent.floor, |end| end.row.seq);
            (known.unwrap_or_default(), history.extent.head.seq, last_end)
        };
        let may_have_children = !known.threads.is_empty()
            || self.copy.state().history.has_newest_turn_requested_child();
        if !may_have_children && known.after_seq >= last_end {
            return Ok(known);
        }
        let mut threads = self.transport.children(id).await?;
        for child in &mut threads {
            let before = known.threads.iter().find(|before| before.id == child.id);
            note_resumption(child, before, &self.copy.state().history.lifecycle);
        }
        let parents = threads.iter().map(|child| (child.id.clone(), id.clone()));
        self.copy.context.parents.lock().extend(parents);
        Ok(Children { threads, after_seq: head })
    }

    fn replace_snapshot(&self, new: ThreadSnapshot) {
        self.copy.modify_and_wake_if(|state| {
            for queued in &new.queue {
                state.history.learn_tag(&queued.id);
            }
            let old = state.snapshot.as_ref();
            if old.is_none_or(|old| old.details != new.details) {
                self.copy.progress.note_news();
            }
            let is_unchanged = old.is_some_and(|old| {
                old.details.thread.status == new.details.thread.status
                    && old.details.is_awake() == new.details.is_awake()
                    && old.children.threads == new.children.threads
            });
            // The list of children may be the last thing that a waiter needs.
            let has_new_list =
                old.is_some_and(|old| old.children.after_seq < new.children.after_seq);
            if !is_unchanged {
                state.timers.note_change();
            }
            state.timers.note_trouble(new.details.is_in_trouble());
            state.steady_since = None;
            state.snapshot = Some(new);
            has_new_list
        });
    }

    /// Asks what became of the messages that are in neither the queue nor a turn. An answer counts
    /// only if the events are read after it. The first round leaves out the old requests that a
    /// restart has loaded, so that they do not delay the events.
    async fn look_up_deliveries(
        &self,
        snapshot: &ThreadSnapshot,
        is_first_round: bool,
    ) -> Result<HashMap<String, Delivery>> {
        let mut lookups = Vec::new();
        {
            let state = self.copy.state();
            for message in state.messages_to_look_up(is_first_round) {
                let Some(key) = message.key() else { continue };
                // It is most likely to have been queued just now.
                if !snapshot.queue.iter().rev().any(|queued| queued.id.ends_with(&key)) {
                    lookups.push(self.look_up(key, message.keys_if_refused(&state.history.tags)));
                }
            }
        }
        stream::iter(lookups).buffer_unordered(LOOKUPS_AT_ONCE).try_collect().await
    }

    async fn look_up(
        &self,
        key: String,
        keys_if_refused: Vec<String>,
    ) -> Result<(String, Delivery)> {
        let (transport, id) = (self.transport, &self.copy.id);
        let mut delivery = transport.delivery(id, &key).await?;
        for other_key in keys_if_refused {
            if delivery == Delivery::Failed
                && let saved @ Delivery::Saved(_) = transport.delivery(id, &other_key).await?
            {
                delivery = saved;
            }
        }
        self.copy.progress.note_answer();
        Ok((key, delivery))
    }
}

/// The thread, if it is the one asked for and runs in the Cloud.
pub async fn show_cloud_thread(transport: &dyn Transport, id: &ThreadId) -> Result<ThreadDetails> {
    let details = transport.show(id).await?;
    if details.thread.id != *id {
        return Err(transport.invalid_response("another thread than the one asked for"));
    }
    if !details.thread.is_cloud() {
        return Err(Error::new(
            Code::CloudOnly,
            format!("{id} is not a Cloud thread, and roomd serves only those."),
        ));
    }
    Ok(details)
}
