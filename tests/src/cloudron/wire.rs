//! Requests and replies as the handlers see them.

use std::collections::HashMap;
use std::time::Instant;

use axum::body::Bytes;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The decoded segments after `/api/v1`.
    pub path: Vec<String>,
    pub query: HashMap<String, String>,
    pub token: Option<String>,
    pub body: Value,
    pub at: Instant,
}

impl Request {
    /// A pattern is a method and a path, in which `*` stands for one segment.
    pub(super) fn matches(&self, pattern: &str) -> bool {
        let (method, path) = pattern.split_once(" /").expect("a pattern such as `GET /apps`");
        let wanted: Vec<&str> = path.split('/').collect();
        method == self.method
            && wanted.len() == self.path.len()
            && wanted.iter().zip(&self.path).all(|(wanted, got)| *wanted == "*" || wanted == got)
    }

    pub(super) fn required(&self, field: &str) -> Result<&str, Refusal> {
        self.body[field].as_str().ok_or_else(|| bad(format!("{field} is required")))
    }

    pub(super) fn number(&self, name: &str, default: usize) -> Result<usize, Refusal> {
        let Some(given) = self.query.get(name) else { return Ok(default) };
        let positive = given.parse().ok().filter(|number| *number > 0);
        positive.ok_or_else(|| bad(format!("{name} query param has to be a positive number")))
    }

    /// One page, with no total and no link to the next.
    pub(super) fn page<'a>(&self, key: &str, items: impl Iterator<Item = &'a Value>) -> Outcome {
        let (page, size) = (self.number("page", 1)?, self.number("per_page", 25)?);
        let items: Vec<&Value> = items.skip((page - 1) * size).take(size).collect();
        ok(json!({ key: items }))
    }
}

pub enum Reply {
    Json(u16, Bytes),
    Empty(u16),
    Logs(String),
}

pub struct Refusal(pub u16, pub String);

pub type Outcome = Result<Reply, Refusal>;

pub fn reply(status: u16, body: Value) -> Outcome {
    Ok(Reply::Json(status, body.to_string().into()))
}

pub fn ok(body: Value) -> Outcome {
    reply(200, body)
}

pub fn bad(message: impl Into<String>) -> Refusal {
    Refusal(400, message.into())
}

pub fn missing(what: &str) -> Refusal {
    Refusal(404, format!("{what} not found"))
}

pub fn conflict(message: impl Into<String>) -> Refusal {
    Refusal(409, message.into())
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An object without some of its fields, as a list gives it.
pub fn without(object: &Value, fields: &[&str]) -> Value {
    let entries = object.as_object().into_iter().flatten();
    let kept = entries.filter(|(name, _)| !fields.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).expect("a status code")
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        match self {
            Self::Json(code, body) => {
                (status(code), [(header::CONTENT_TYPE, "application/json")], body).into_response()
            }
            Self::Empty(code) => status(code).into_response(),
            Self::Logs(lines) => {
                ([(header::CONTENT_TYPE, "application/x-logs")], lines).into_response()
            }
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = json!({ "status": status(self.0).canonical_reason(), "message": self.1 });
        Reply::Json(self.0, body.to_string().into()).into_response()
    }
}
