//! Reading pages of events, so that one bad event harms only itself.
//!
//! An event that cannot be fetched or parsed is replaced by a [`SKIPPED_EVENT`] at its `seq`.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::json;
use serde_json::value::RawValue;

use super::Transport;
use crate::backends::cloudroom::Code;
use crate::backends::cloudroom::model::{Event, MaybeReadable, SKIPPED_EVENT, Scope};
use crate::backends::cloudroom::names::ThreadId;
use crate::core::{Error, Result};

/// Pruning leaves gaps in `seq`. This much of one is searched for an event that cannot be fetched.
const LONGEST_SEARCH: usize = 1000;

/// The size to aim for. Cloudroom refuses a page of twice this, but only after it has built it.
pub const PAGE_BYTES: usize = 4 << 20;

/// Where a page begins, and in which direction it goes.
#[derive(Clone, Copy)]
pub enum Bound {
    After(u64),
    /// `None` for the newest events.
    Before(Option<u32>),
}

/// Events in rising order.
#[derive(Default)]
pub struct Page {
    pub events: Vec<Event>,
    /// Whether there may be more in the direction that was read.
    pub is_full: bool,
}

pub async fn read<T: Transport + ?Sized>(
    transport: &T,
    thread: &ThreadId,
    bound: Bound,
    limit: Option<usize>,
) -> Result<Page> {
    let mut limit = limit.unwrap_or(usize::MAX).min(transport.events_per_page());
    let mut is_route_known_to_work = false;
    loop {
        let error = match transport.event_rows(thread, bound, limit).await {
            Ok(rows) => {
                let invalid_response = "a page of events that is too long or out of order";
                return Page::of(rows, bound, limit)
                    .ok_or_else(|| transport.invalid_response(invalid_response));
            }
            Err(error) if may_be_one_events_fault(&error) => error,
            Err(error) => return Err(error),
        };
        // If even an empty page fails, no event is at fault.
        if !is_route_known_to_work && (limit == 1 || !is_too_large(&error)) {
            let past_the_end = Bound::After(u32::MAX.into());
            if transport.event_rows(thread, past_the_end, 1).await.is_err() {
                return Err(error);
            }
            is_route_known_to_work = true;
        }
        if limit == 1 {
            return step_over(transport, thread, bound, error).await;
        }
        limit = limit.div_ceil(4);
    }
}

/// Whether a request could have failed because of one event that it would have returned.
pub fn may_be_one_events_fault(error: &Error) -> bool {
    is_too_large(error)
        || error.http_status() == Some(500)
        || error.is(Code::InvalidCloudroomResponse)
        || error.is(Code::InvalidCliJson)
}

fn is_too_large(error: &Error) -> bool {
    error.http_status() == Some(413) || error.is(Code::OutputLimit)
}

/// The next event fails even alone. Its `seq` is the first one past which a read works again.
async fn step_over<T: Transport + ?Sized>(
    transport: &T,
    thread: &ThreadId,
    mut bound: Bound,
    error: Error,
) -> Result<Page> {
    for step in 1.. {
        let Some((seq, past_it)) = bound.next() else { break };
        match transport.event_rows(thread, past_it, 1).await {
            Err(other) if !may_be_one_events_fault(&other) => return Err(other),
            Err(_) if step < LONGEST_SEARCH => bound = past_it,
            // If the failing read works now, the server was at fault and not the event.
            _ if transport.event_rows(thread, bound, 1).await.is_ok() => break,
            _ => {
                tracing::warn!(%thread, seq, code = error.code(), "skipped an event that cannot be fetched");
                return Ok(Page { events: vec![skipped(seq, None)], is_full: true });
            }
        }
    }
    Err(error)
}

impl Bound {
    /// The nearest `seq` inside the bound, and the bound that leaves it out.
    fn next(self) -> Option<(u32, Self)> {
        match self {
            Self::After(seq) => {
                let next = u32::try_from(seq).ok()?.checked_add(1)?;
                Some((next, Self::After(next.into())))
            }
            Self::Before(seq) => {
                let next = seq?.checked_sub(1).filter(|next| *next > 0)?;
                Some((next, Self::Before(Some(next))))
            }
        }
    }
}

impl Page {
    /// How many events to ask for next, judging by the size of these. `None` after the last page.
    pub fn next_limit(&self) -> Option<usize> {
        let count = self.events.len();
        let fitting = count * PAGE_BYTES / Event::bytes_of(&self.events).max(1);
        // A few small events say little about the next hundred.
        self.is_full.then(|| fitting.min(4 * count).max(2))
    }

    /// `None` if the rows are not those that were asked for.
    fn of(mut rows: Vec<MaybeReadable<Event>>, bound: Bound, limit: usize) -> Option<Self> {
        let (after, before) = match bound {
            Bound::After(seq) => (u32::try_from(seq).unwrap_or(u32::MAX), None),
            Bound::Before(seq) => {
                rows.reverse();
                (0, seq)
            }
        };
        // A backwards page has no lower bound, so its oldest row is placed by the rows after it.
        let first_guess = match bound {
            Bound::After(_) => None,
            Bound::Before(_) => guess_oldest_seq(&rows, before),
        };
        let (count, mut events) = (rows.len(), Vec::<Event>::with_capacity(rows.len()));
        for row in rows {
            let previous = events.last().map_or(after, |event| event.seq);
            let event = match row {
                MaybeReadable::Readable(event) => event,
                MaybeReadable::Unreadable(raw) => match first_guess {
                    Some(seq) if events.is_empty() => skipped(seq, Some(&raw)),
                    _ => skipped(previous.checked_add(1)?, Some(&raw)),
                },
            };
            if event.seq <= previous || before.is_some_and(|before| event.seq >= before) {
                return None;
            }
            events.push(event);
        }
        if count > limit {
            return None;
        }
        Some(Self { events, is_full: count == limit })
    }
}

/// The highest `seq` that the first of these rising rows can have, if they all come before `before`.
fn guess_oldest_seq(rows: &[MaybeReadable<Event>], before: Option<u32>) -> Option<u32> {
    let seq_of = |row: &MaybeReadable<Event>| match row {
        MaybeReadable::Readable(event) => Some(event.seq),
        MaybeReadable::Unreadable(raw) => field(Some(raw), &["seq"]),
    };
    let known = rows.iter().enumerate().find_map(|(index, row)| Some((index, seq_of(row)?)));
    let (index, seq) = match known {
        Some(known) => known,
        None => (rows.len(), before?),
    };
    seq.checked_sub(u32::try_from(index).ok()?)
}

/// The stand-in for an event, with whatever can be read of it. `seq` is used if its own cannot be.
fn skipped(seq: u32, raw: Option<&RawValue>) -> Event {
    let text = |path: &[&str]| field::<String>(raw, path);
    let (kind, item) = (text(&["type"]), text(&["data", "item", "type"]));
    let may_be_answer = kind.as_deref().is_none_or(|kind| kind == "item/completed")
        && item.is_none_or(|item| item == "agentMessage");
    Event {
        id: None,
        seq: field(raw, &["seq"]).unwrap_or(seq),
        kind: Some(SKIPPED_EVENT.to_owned()),
        created_at: field(raw, &["createdAt"]),
        scope: Scope::default(),
        data: json!({ "type": kind, "may_be_answer": may_be_answer }),
    }
}

/// One nested field, read without parsing the values beside it.
pub(super) fn field<T: DeserializeOwned>(raw: Option<&RawValue>, path: &[&str]) -> Option<T> {
    let mut value = raw?;
    for name in path {
        let mut fields: HashMap<String, &RawValue> = serde_json::from_str(value.get()).ok()?;
        value = fields.remove(*name)?;
    }
    serde_json::from_str(value.get()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_page_is_sized_by_this_ones_events() {
        for (count, bytes_each, is_full, next) in [
            (8, PAGE_BYTES / 5, true, Some(4)),
            (1, 2 * PAGE_BYTES, true, Some(2)),
            (2, 100, true, Some(8)),
            (8, PAGE_BYTES / 5, false, None),
        ] {
            let event = Event { data: "x".repeat(bytes_each).into(), ..skipped(1, None) };
            let page = Page { events: vec![event; count], is_full };
            assert_eq!(page.next_limit(), next, "{count} of {bytes_each} bytes");
        }
    }

    #[test]
    fn an_unreadable_seq_is_guessed_from_its_neighbours() {
        let bad = json!({ "seq": "?" });
        let row = |seq: u32| json!({ "seq": seq });
        let cases = [
            (Bound::Before(None), json!([row(52), row(51), bad]), vec![50, 51, 52]),
            (Bound::Before(Some(60)), json!([row(52), bad, bad]), vec![50, 51, 52]),
            (Bound::Before(Some(60)), json!([bad, bad]), vec![58, 59]),
            (Bound::Before(None), json!([bad, row(51)]), vec![51, 52]),
            (Bound::After(7), json!([bad, row(51)]), vec![8, 51]),
        ];
        for (bound, rows, right) in cases {
            let page =
                Page::of(serde_json::from_str(&rows.to_string()).unwrap(), bound, 3).unwrap();
            assert_eq!(Vec::from_iter(page.events.iter().map(|event| event.seq)), right, "{rows}");
        }
    }
}
