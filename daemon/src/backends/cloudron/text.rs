//! Text fields in what Cloudron sends.

use std::borrow::Cow;
use std::ops::Deref;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::core::view::inert;

const SHOWN_CHARS: usize = 256;

/// A field from Cloudron, which is empty if it was missing or null. Ids come as numbers too.
/// It is cut to one short line on its way out.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Option<Value>")]
pub struct Text(String);

impl Text {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_empty() { other } else { self }
    }

    pub fn excerpt(&self) -> Cow<'_, str> {
        inert::excerpt(self, SHOWN_CHARS)
    }
}

impl From<Option<Value>> for Text {
    fn from(value: Option<Value>) -> Self {
        match value {
            Some(Value::String(text)) => Self(text),
            Some(Value::Number(number)) => Self(number.to_string()),
            _ => Self::default(),
        }
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&self.excerpt())
    }
}

/// For a field that is only shown or compared: a value of another type counts as missing.
pub fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(from)?).unwrap_or_default())
}
