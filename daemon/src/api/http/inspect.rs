//! The core's `GET` routes. They need no challenge, so they show metadata and never a text, a
//! secret or an environment.

use std::convert::Infallible;

use axum::Json;
use axum::extract::State;
use axum::response::sse::{self, KeepAlive, Sse};
use futures::{Stream, StreamExt, stream};
use roomd_proto::control::Status;
use roomd_proto::event::{Announcement, Event};
use serde_json::{Value, json};

use crate::core::events::Lagged;
use crate::core::journal::{Entry, Filter, RequestId};
use crate::core::route::{self, Id, Paging, Params};
use crate::core::{Core, Result};

type Daemon = State<&'static Core>;

pub async fn status(State(core): Daemon) -> Json<Status> {
    Json(core.status())
}

pub async fn clients(State(core): Daemon, Params(paging): Params<Paging>) -> Result<Json<Value>> {
    paging.page("clients", &core.callers.agents())
}

pub async fn locks(State(core): Daemon, Params(paging): Params<Paging>) -> Result<Json<Value>> {
    paging.page("locks", &core.locks.held())
}

pub async fn requests(State(core): Daemon, Params(filter): Params<Filter>) -> Result<Json<Value>> {
    route::limit(filter.limit)?;
    let (entries, next_cursor) = core.journal.page(filter).await?;
    Ok(Json(json!({ "requests": entries, "next_cursor": next_cursor })))
}

pub async fn request(State(core): Daemon, Id(id): Id<RequestId>) -> Result<Json<Entry>> {
    core.journal.get(&id).await.map(Json)
}

pub async fn stream(
    State(core): Daemon,
) -> Sse<impl Stream<Item = Result<sse::Event, Infallible>>> {
    let events = core.events.subscribe().map(to_sse);
    // A reader that has seen this comment misses nothing that happens after it.
    let listening = stream::iter([sse::Event::default().comment("listening")]);
    Sse::new(listening.chain(events).map(Ok)).keep_alive(KeepAlive::default())
}

fn to_sse(received: Result<Event, Lagged>) -> sse::Event {
    let (name, data) = match received {
        Ok(Event::Request(request)) => ("request", json!(request)),
        Ok(Event::Thread(thread)) => ("thread", json!(thread)),
        Ok(Event::Task(task)) => ("task", json!(task)),
        Ok(Event::Job(job)) => ("job", ids_and_state(job)),
        Ok(Event::Group(group)) => ("group", ids_and_state(group)),
        Ok(Event::Consent(consent)) => ("consent", ids_and_state(consent)),
        Err(Lagged { missed }) => ("lagged", json!({ "missed": missed })),
    };
    sse::Event::default().event(name).data(data.to_string())
}

/// A reader that has not passed the challenge may not see a title or a job's name.
fn ids_and_state(announcement: Announcement) -> Value {
    let Announcement { event_id, state, request_id, thread_id, task_id, group, .. } = announcement;
    json!({
        "event_id": event_id,
        "state": state,
        "request_id": request_id,
        "thread_id": thread_id,
        "task_id": task_id,
        "group": group,
    })
}
