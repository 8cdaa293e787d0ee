//! Events and threads that are damaged every time they are served. The stored rows stay sound, so
//! the simulator's record still says what really happened.

use std::sync::atomic::Ordering::Relaxed;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Server;
use super::bad_json::{self, DEEP_NESTING};
use crate::cloudroom::Route;
use crate::cloudroom::api::call::{Refusal, internal_error, refuse};

const HUGE_BYTES: usize = 17 << 20;

/// Stands for a huge row's padding until the last step, since handling it as JSON takes seconds.
const PADDING: &str = "\u{10fffb}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    /// This field of the row is `true`.
    WrongType(&'static str),
    /// The row holds arrays nested deeper than `serde_json` reads.
    TooDeep,
    /// The row is served, and is larger than 16 MiB.
    Huge,
    /// Every request whose answer would hold the row gets a 413.
    TooLarge,
    /// Every request whose answer would hold the row gets a 500.
    ServerError,
}

/// Damages the rows of some routes whose JSON holds all of `texts`.
#[derive(Clone)]
pub struct Rule {
    pub routes: &'static [Route],
    pub texts: Vec<String>,
    pub defect: Defect,
}

/// Applies the rules to a handler's answer, and replaces the stand-ins of [`bad_json`].
pub async fn damage(server: &Server, route: Route, response: Response) -> Response {
    let (head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.expect("handlers answer from memory");
    let mut rules = server.bad_rows.lock().clone();
    rules.retain(|rule| head.status == StatusCode::OK && rule.routes.contains(&route));
    if rules.is_empty() && !bad_json::has_stand_ins(&body) {
        return Response::from_parts(head, Body::from(body));
    }
    let json = str::from_utf8(&body).expect("handlers answer in UTF-8");
    match damage_rows(server, json, &rules) {
        Ok(json) => Response::from_parts(head, Body::from(pad(bad_json::to_wire(&json)))),
        Err(refusal) => refusal.into_response(),
    }
}

fn pad(json: String) -> String {
    if json.contains(PADDING) { json.replace(PADDING, &"x".repeat(HUGE_BYTES)) } else { json }
}

/// `json` is one row, or an array of rows.
fn damage_rows(server: &Server, json: &str, rules: &[Rule]) -> Result<String, Refusal> {
    let Ok(rows) = serde_json::from_str::<Vec<&RawValue>>(json) else {
        return damage_row(server, json, rules);
    };
    let rows: Result<Vec<_>, _> =
        rows.iter().map(|row| damage_row(server, row.get(), rules)).collect();
    Ok(format!("[{}]", rows?.join(",")))
}

fn damage_row(server: &Server, json: &str, rules: &[Rule]) -> Result<String, Refusal> {
    let rule = rules.iter().find(|rule| rule.texts.iter().all(|text| json.contains(text)));
    if rule.is_some() || bad_json::has_stand_ins(json.as_bytes()) {
        server.counts.bad_rows.fetch_add(1, Relaxed);
    }
    let Some(rule) = rule else { return Ok(json.to_owned()) };
    let mut row: Value = serde_json::from_str(json).expect("rows are JSON");
    match rule.defect {
        Defect::WrongType(field) => row[field] = true.into(),
        Defect::TooDeep => content(&mut row)["extra"] = DEEP_NESTING.into(),
        Defect::Huge => content(&mut row)["extra"] = PADDING.into(),
        Defect::TooLarge => {
            let message = "Event response exceeds the 8 MiB limit";
            return Err(refuse(413, "event_data_too_large", message));
        }
        Defect::ServerError => return Err(internal_error()),
    }
    Ok(row.to_string())
}

/// An event's data, or a whole thread.
fn content(row: &mut Value) -> &mut Value {
    if row["data"].is_object() { &mut row["data"] } else { row }
}
