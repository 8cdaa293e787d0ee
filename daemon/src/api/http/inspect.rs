//! The core's `GET` routes. They need no challenge, so they show metadata and never a text, a
//! secret or an environment.

use std::convert::Infallible;

use axum::Json;
use axum::extract::State;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use crate::core::events::News;
use crate::core::journal::{Entry, Filter, RequestId};
use crate::core::route::{self, Id, Paging, Params};
use crate::core::status::Status;
use crate::core::{Core, Result};

type Daemon = State<&'static Core>;

pub async fn status(State(core): Daemon) -> Json<Status> {
    Json(Status::of(core))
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

pub async fn stream(State(core): Daemon) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let next = async |mut feed: Receiver<News>| {
        let news = match feed.recv().await {
            Ok(news) => news,
            Err(RecvError::Lagged(missed)) => {
                News { topic: "lagged", data: json!({ "missed": missed }) }
            }
            Err(RecvError::Closed) => return None,
        };
        Some((Ok(Event::default().event(news.topic).data(news.data.to_string())), feed))
    };
    // A reader that has seen this comment misses nothing that happens after it.
    let listening = stream::iter([Ok(Event::default().comment("listening"))]);
    Sse::new(listening.chain(stream::unfold(core.feed.subscribe(), next)))
        .keep_alive(KeepAlive::default())
}
