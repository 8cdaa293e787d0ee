//! The core's `GET` routes. They need no challenge, so they show metadata and never a text, a
//! secret or an environment.

use std::convert::Infallible;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::sse::{Event, Sse};
use futures::{Stream, stream};
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use crate::core::feed::News;
use crate::core::journal::{Entry, Filter, RequestId};
use crate::core::status::Status;
use crate::core::{Code, Core, Error, Result};

type Daemon = State<&'static Core>;

pub async fn status(State(core): Daemon) -> Json<Status> {
    Json(Status::of(core))
}

pub async fn clients(State(core): Daemon) -> Json<Value> {
    Json(json!({ "clients": core.callers.agents() }))
}

pub async fn locks(State(core): Daemon) -> Json<Value> {
    Json(json!({ "locks": core.lanes.held() }))
}

pub async fn requests(State(core): Daemon, Query(filter): Query<Filter>) -> Result<Json<Value>> {
    let limit = filter.limit();
    let entries = core.journal.list(filter).await?;
    let next_cursor = entries.get(limit - 1).map(|last| last.seq);
    Ok(Json(json!({ "requests": entries, "next_cursor": next_cursor })))
}

pub async fn request(State(core): Daemon, Path(id): Path<String>) -> Result<Json<Entry>> {
    let id: RequestId = id.parse().map_err(|rule| Error::invalid("id", rule))?;
    let entry = core.journal.find(None, &id).await?;
    entry
        .map(Json)
        .ok_or_else(|| Error::new(Code::UnknownId, format!("The journal has no request {id}.")))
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
    Sse::new(stream::unfold(core.feed.subscribe(), next))
}
