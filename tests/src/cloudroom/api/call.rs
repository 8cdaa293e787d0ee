//! A request as handlers see it, and the two kinds of answer.

use std::collections::HashMap;

use axum::Json;
use axum::body::Bytes;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value, json};

use super::attachments::is_attachment;
use crate::cloudroom::model::State;
use crate::cloudroom::model::agent::Agent;
use crate::cloudroom::model::thread::Thread;

pub type Reply = Result<Response, Refusal>;

pub struct Call {
    /// The path's `{id}` and `{key}`, where it has them.
    pub id: String,
    pub key: String,
    pub query: HashMap<String, String>,
    pub content_type: Option<HeaderValue>,
    pub body: Bytes,
}

impl Call {
    pub fn query(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.query(name) == Some("true")
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>, Refusal> {
        let parse = |text: &str| match text.parse() {
            Ok(number) if !text.starts_with('+') => Ok(number),
            _ => Err(invalid(format!("Invalid {name}"))),
        };
        self.query(name).map(parse).transpose()
    }

    pub fn fields(&self) -> Result<Fields, Refusal> {
        serde_json::from_slice(&self.body).map(Fields).map_err(|_| invalid("Invalid JSON body"))
    }

    /// The thread that the path names.
    pub fn thread<'a>(&self, state: &'a State) -> Result<&'a Thread, Refusal> {
        let missing = || refuse(404, "thread_not_found", "Thread not found");
        state.thread(&self.id).filter(|thread| !thread.deleted).ok_or_else(missing)
    }

    pub fn change(&self, state: &mut State, change: impl FnOnce(&mut Agent) -> Reply) -> Reply {
        self.thread(state)?;
        state.change(&self.id, change).expect("the thread was just found")
    }
}

/// A JSON body. Like Cloudroom's schemas, it takes an absent optional field but not a null one.
pub struct Fields(pub Map<String, Value>);

impl Fields {
    pub fn text(&self, name: &str) -> Result<Option<&str>, Refusal> {
        match self.0.get(name) {
            None => Ok(None),
            Some(Value::String(text)) if text.is_empty() => Err(invalid(format!("Empty {name}"))),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(other) => Err(invalid(format!("Expected string, received {other}"))),
        }
    }

    pub fn matching(
        &self,
        name: &str,
        rule: impl Fn(&str) -> bool,
    ) -> Result<Option<&str>, Refusal> {
        match self.text(name)? {
            Some(text) if !rule(text) => Err(invalid(format!("Invalid {name}"))),
            text => Ok(text),
        }
    }

    pub fn one_of(&self, name: &str, allowed: &[&str]) -> Result<Option<&str>, Refusal> {
        self.matching(name, |text| allowed.contains(&text))
    }

    pub fn request_id(&self) -> Result<Option<&str>, Refusal> {
        self.matching("requestId", |key| key.len() <= 64 && is_made_of(key, "_-"))
    }

    /// The text of `input`.
    pub fn prompt(&self, newer: bool) -> Result<String, Refusal> {
        let parts = required(self.0.get("input").and_then(Value::as_array))?;
        let texts = parts
            .iter()
            .filter(|part| !is_attachment(part))
            .map(|part| if part["type"] == "text" { part["text"].as_str() } else { None });
        let prompt = required(texts.collect::<Option<Vec<_>>>())?.join("\n");
        let limit_kib = if newer { 256 } else { 32 };
        if prompt.trim().is_empty() {
            return Err(invalid("The message is empty"));
        }
        if prompt.len() > limit_kib * 1024 {
            return Err(invalid(format!("Cloud messages can be at most {limit_kib} KiB")));
        }
        Ok(prompt)
    }
}

/// Whether `text` has only ASCII letters, digits and characters of `extra`, and at least one.
pub fn is_made_of(text: &str, extra: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

pub fn required<T>(value: Option<T>) -> Result<T, Refusal> {
    value.ok_or_else(|| invalid("Required"))
}

#[derive(Debug)]
pub struct Refusal {
    status: u16,
    code: String,
    message: String,
    details: Option<Box<Value>>,
}

pub fn refuse(status: u16, code: &str, message: impl Into<String>) -> Refusal {
    Refusal { status, code: code.to_owned(), message: message.into(), details: None }
}

pub fn invalid(message: impl Into<String>) -> Refusal {
    refuse(400, "invalid_request", message)
}

pub fn internal_error() -> Refusal {
    refuse(500, "internal_error", "Internal server error")
}

pub fn sandbox_unreachable() -> Refusal {
    refuse(503, "cloudroom_unavailable", "The Cloud sandbox cannot be reached")
}

impl Refusal {
    pub fn with_details(self, details: Value) -> Self {
        Refusal { details: Some(Box::new(details)), ..self }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut body = json!({"code": self.code, "message": self.message});
        if let Some(details) = self.details {
            body["details"] = *details;
        }
        json_text(self.status, body.to_string())
    }
}

pub fn ok(body: Value) -> Reply {
    Ok(Json(body).into_response())
}

pub fn json_text(status: u16, body: String) -> Response {
    let status = StatusCode::from_u16(status).expect("an HTTP status");
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}
