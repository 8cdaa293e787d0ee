//! What every `GET` route shares: a bad path or query gets the usual error, and a list comes in pages.

use axum::Json;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::view::inert;
use super::{Error, Result};

pub const USUAL_PAGE: usize = 100;
pub const LONGEST_PAGE: usize = 1000;

/// The query string.
pub struct Params<T>(pub T);

/// The `{id}` of the path.
pub struct Id<T>(pub T);

/// The query of a list that is held in memory. Its cursor counts the items before the page.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    limit: Option<usize>,
    cursor: Option<usize>,
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Query(params) =
            Query::try_from_uri(&parts.uri).map_err(|why| invalid_part("query", &why))?;
        Ok(Self(params))
    }
}

impl<T: TryFrom<String, Error = &'static str>, S: Send + Sync> FromRequestParts<S> for Id<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let id = Path::<String>::from_request_parts(parts, state).await;
        let Path(id) = id.map_err(|why| invalid_part("id", &why))?;
        id.try_into().map(Self).map_err(|rule| Error::invalid("id", rule))
    }
}

fn invalid_part(part: &str, rejection: &dyn std::error::Error) -> Error {
    let cause = std::iter::successors(Some(rejection), |why| why.source()).nth(1);
    Error::invalid(part, inert::excerpt(&cause.unwrap_or(rejection).to_string(), 300))
}

pub fn limit(asked: Option<usize>) -> Result<usize> {
    match asked.unwrap_or(USUAL_PAGE) {
        limit @ 1..=LONGEST_PAGE => Ok(limit),
        _ => Err(Error::invalid("limit", format!("must be from 1 to {LONGEST_PAGE}"))),
    }
}

impl Paging {
    /// One page of `items`, under `name`.
    pub fn page(&self, name: &str, items: &[impl Serialize]) -> Result<Json<Value>> {
        let start = self.cursor.unwrap_or(0).min(items.len());
        let end = items.len().min(start + limit(self.limit)?);
        let next_cursor = if end < items.len() { Some(end) } else { None };
        Ok(Json(json!({ name: items[start..end], "next_cursor": next_cursor })))
    }
}
