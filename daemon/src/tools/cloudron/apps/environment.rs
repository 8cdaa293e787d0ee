//! Environment variables that a caller sets. Their values are secrets.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::core::write::digest;

const MOST_BYTES: usize = 256 << 10;

/// Serialises with digests for values, since that is how it reaches the journal.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Map<String, Value>")]
#[schemars(with = "BTreeMap<String, String>", description = "")]
pub struct Environment(Map<String, Value>);

impl Environment {
    pub fn in_clear(&self) -> &Map<String, Value> {
        &self.0
    }
}

impl TryFrom<Map<String, Value>> for Environment {
    type Error = &'static str;

    /// No error quotes a name, which may be a whole `NAME=value` by mistake.
    fn try_from(mut variables: Map<String, Value>) -> Result<Self, Self::Error> {
        if json!(variables).to_string().len() > MOST_BYTES {
            return Err("must be at most 256 KiB in all");
        }
        for (name, value) in &mut variables {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
            let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
            if !starts_well || !name.bytes().all(is_allowed) {
                return Err(
                    "a name holds only letters, digits and _, and does not start with a digit",
                );
            }
            match value {
                Value::String(_) => {}
                Value::Number(_) | Value::Bool(_) => *value = value.to_string().into(),
                _ => return Err("every value must be a string"),
            }
        }
        Ok(Self(variables))
    }
}

impl Serialize for Environment {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(
            self.0.iter().map(|(name, value)| (name, digest(format!("{name}={value}")))),
        )
    }
}
