//! Decides whether a client's line may go on. The daemon's MCP library answers a line that fails
//! here with silence or with an error that has no id, and either leaves the caller waiting.

use std::collections::BTreeMap;
use std::fmt;

use roomd_proto::limits::{LINE_BYTES, NESTING};
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::frame::is_id;

/// serde_json takes an object that starts with such a key for one of its own types.
const RESERVED_KEY: &str = "$serde_json::private::";

#[derive(Debug, PartialEq)]
pub enum Message<'a> {
    Request { id: &'a str, method: String, params: &'a str },
    Notification { method: String, params: &'a str },
    Response { id: &'a str },
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("the line is not valid JSON: {0}")]
    NotJson(String),
    #[error("the line is longer than the limit of {LINE_BYTES} bytes")]
    TooLong,
    #[error("{0}")]
    Invalid(String),
}

impl Fault {
    pub fn code(&self) -> i32 {
        match self {
            Self::NotJson(_) => -32700,
            Self::TooLong | Self::Invalid(_) => -32600,
        }
    }
}

/// Deriving it also refuses a member that is given twice.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(default, borrow, deserialize_with = "present")]
    jsonrpc: Option<&'a str>,
    #[serde(default, borrow, deserialize_with = "present")]
    id: Option<&'a str>,
    #[serde(default, borrow, deserialize_with = "present")]
    method: Option<&'a str>,
    #[serde(default, borrow, deserialize_with = "present")]
    params: Option<&'a str>,
    #[serde(default, borrow, deserialize_with = "present")]
    result: Option<&'a str>,
    #[serde(default, borrow, deserialize_with = "present")]
    error: Option<&'a str>,
}

#[derive(Deserialize)]
struct Params {
    _meta: Option<BTreeMap<String, IgnoredAny>>,
}

/// A member's text, even if that is `null`.
fn present<'de, D: Deserializer<'de>>(member: D) -> Result<Option<&'de str>, D::Error> {
    <&RawValue>::deserialize(member).map(|value| Some(value.get()))
}

pub fn check(line: &str) -> Result<Message<'_>, Fault> {
    let invalid = |problem: &str| Fault::Invalid(problem.to_owned());
    let fault = |cause: serde_json::Error| match cause.is_data() {
        true => Fault::Invalid(cause.to_string()),
        false => Fault::NotJson(cause.to_string()),
    };
    let mut parser = serde_json::Deserializer::from_str(line);
    Walk { room: NESTING }.deserialize(&mut parser).and_then(|()| parser.end()).map_err(fault)?;
    if !line.starts_with('{') {
        return Err(invalid("a line must hold one JSON-RPC object; batches are not supported"));
    }

    let envelope: Envelope = serde_json::from_str(line).map_err(fault)?;
    let text = |member: &str| serde_json::from_str::<String>(member).ok();
    if envelope.jsonrpc.and_then(text).as_deref() != Some("2.0") {
        return Err(invalid(r#"`jsonrpc` must be "2.0""#));
    }
    if envelope.id.is_some_and(|id| !is_id(id)) {
        return Err(invalid("`id` must be a string or a number"));
    }
    let method = match (envelope.method, envelope.id, envelope.result, envelope.error) {
        (Some(method), _, None, None) => method,
        (None, Some(id), Some(_), None) | (None, Some(id), None, Some(_)) => {
            return Ok(Message::Response { id });
        }
        _ => return Err(invalid("a message needs one of `method`, `result` and `error`")),
    };
    let method = text(method).ok_or_else(|| invalid("`method` must be a string"))?;
    let params = envelope.params.filter(|params| *params != "null").unwrap_or("{}");
    if !params.starts_with('{') || serde_json::from_str::<Params>(params).is_err() {
        return Err(invalid("`params` must be an object, and so must its `_meta`"));
    }
    Ok(match envelope.id {
        Some(id) => Message::Request { id, method, params },
        None => Message::Notification { method, params },
    })
}

/// Decodes every string and number, as the daemon will, and keeps none. Skipping them would let
/// `1e999` through.
#[derive(Clone, Copy)]
struct Walk {
    /// How many more levels may open.
    room: usize,
}

impl Walk {
    fn descend<E: de::Error>(self) -> Result<Self, E> {
        let too_deep = || E::custom(format!("the JSON nests deeper than the limit of {NESTING}"));
        Ok(Self { room: self.room.checked_sub(1).ok_or_else(too_deep)? })
    }
}

impl<'de> DeserializeSeed<'de> for Walk {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        value.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let inner = self.descend()?;
        while items.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let inner = self.descend()?;
        while let Some(key) = members.next_key::<String>()? {
            if key.starts_with(RESERVED_KEY) {
                return Err(de::Error::custom(format!("no key may start with {RESERVED_KEY}")));
            }
            members.next_value_seed(inner)?;
        }
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}
