//! Threads for `curl`. These routes need no challenge, so they read only the cache and never call
//! Cloudroom with the daemon's token. Besides one word for a thread's state, they show only what
//! Cloudroom itself shows without one: no queue, interaction or sandbox detail.

use std::collections::HashSet;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use serde_json::{Value, json};

use super::list::{parse_cursor, search_words};
use crate::backends::cloudroom::Servers;
use crate::backends::cloudroom::mirror::cache::{Cache, Entry, Query, ThreadKey};
use crate::backends::cloudroom::model::Event;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::transport::pages::Page;
use crate::core::blocking::blocking_if_large;
use crate::core::route::{self, Id, Params};
use crate::core::toolset::Route;
use crate::core::{Code, Core, Error, Result};
use crate::jobs;

/// A single event can hold a whole file.
const PAGE_EVENTS: usize = 100;

const CACHE_ONLY: &str = "This is only what the cache holds. `roomd ls --all`, with the same words \
    or state, reads the rest from Cloudroom.";

type Daemon = State<&'static Core>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListParams {
    query: Option<String>,
    state: Option<jobs::State>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EventParams {
    limit: Option<usize>,
    /// The `seq` to start after.
    #[serde(alias = "after_seq")]
    cursor: Option<u32>,
}

pub fn routes() -> Vec<Route> {
    let route = |path, about, handler| Route { path, about, handler };
    vec![
        route("/v1/threads", "Cached threads: query, state, limit, cursor", get(threads)),
        route("/v1/threads/{id}", "One cached thread", get(thread)),
        route("/v1/threads/{id}/events", "Its cached events: limit, cursor", get(events)),
    ]
}

async fn threads(State(core): Daemon, Params(params): Params<ListParams>) -> Result<Json<Value>> {
    let limit = route::limit(params.limit)?;
    let query = Query {
        states: params.state.into_iter().collect(),
        words: search_words(params.query)?,
        after: parse_cursor(params.cursor.as_deref())?,
        limit: limit + 1,
        ..Query::default()
    };
    let read = || async {
        let unread = cache(core).count_unread(query.clone(), HashSet::new()).await?;
        Ok((cache(core).list(query.clone()).await?, unread))
    };
    let (mut entries, unread) = cache(core).consistently(read).await?;
    let next_cursor = (entries.len() > limit).then(|| entries[limit - 1].sort_key.to_string());
    entries.truncate(limit);
    let as_of = entries.iter().map(|entry| entry.as_of).min();
    Ok(Json(json!({
        "threads": entries,
        "next_cursor": next_cursor,
        "as_of": as_of,
        "unread_threads": unread,
        "note": CACHE_ONLY,
    })))
}

async fn thread(State(core): Daemon, Id(id): Id<ThreadId>) -> Result<Json<Value>> {
    let (entry, key) = find(core, id).await?;
    let extent = cache(core).event_range(key).await?;
    let mut thread = json!(entry);
    thread["cached_events"] = json!({ "after_seq": extent.floor, "last_seq": extent.head.seq });
    Ok(Json(thread))
}

async fn events(
    State(core): Daemon,
    Id(id): Id<ThreadId>,
    Params(params): Params<EventParams>,
) -> Result<Response> {
    let limit = route::limit(params.limit)?.min(PAGE_EVENTS);
    let (entry, key) = find(core, id).await?;
    let floor = cache(core).event_range(key.clone()).await?.floor;
    let after_seq = params.cursor.unwrap_or(0).max(floor);
    let (Page { events, .. }, head) =
        cache(core).events(key, after_seq.into(), limit).await?.unwrap_or_default();
    let next_cursor = events.last().map(|last| last.seq).filter(|seq| *seq < head);
    let bytes = Event::bytes_of(&events);
    let mut page = json!({
        "thread_id": entry.thread_id,
        "as_of": entry.as_of,
        "after_seq": after_seq,
        "behind": entry.is_behind,
        "next_cursor": next_cursor,
    });
    page["events"] = events.into_iter().map(describe).collect();
    blocking_if_large(bytes, move || Ok(Json(page).into_response())).await
}

fn describe(Event { id, seq, kind, created_at, scope, data }: Event) -> Value {
    let turn_id = scope.turn_id;
    let mut event =
        json!({ "id": id, "seq": seq, "type": kind, "created_at": created_at, "turn_id": turn_id });
    event["data"] = data;
    event
}

async fn find(core: &'static Core, id: ThreadId) -> Result<(Entry, ThreadKey)> {
    let entry = cache(core).entry(id.clone()).await?.ok_or_else(|| {
        Error::new(Code::UnknownId, format!("The cache holds no thread {id}."))
            .guide(format!("This route never asks Cloudroom. `roomd show {id}` does."))
    })?;
    let key = ThreadKey { server: entry.server.clone(), id };
    Ok((entry, key))
}

fn cache(core: &'static Core) -> &'static Cache {
    core.shared::<Servers>().cache()
}
