//! Short texts: those that Cloudron sends, and the names that a caller gives.

use std::borrow::Cow;
use std::ops::Deref;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::checked_text;
use crate::core::input::keep_if;
use crate::core::view::{self, Line, Span, inert};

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

    pub fn span(&self) -> Span {
        view::name(&self.shown())
    }

    fn shown(&self) -> Cow<'_, str> {
        inert::excerpt(self, SHOWN_CHARS)
    }

    pub fn line(&self) -> Line {
        self.span().into()
    }

    pub fn if_any(&self) -> Option<Span> {
        (!self.is_empty()).then(|| self.span())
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
        out.serialize_str(&self.shown())
    }
}

/// For a field that is only shown or compared: a value of another type counts as missing.
pub fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(from)?).unwrap_or_default())
}

/// The first names that fit a short line, and how many are left out.
pub fn few<T: Deref<Target = str>>(names: impl IntoIterator<Item = T>) -> Vec<Text> {
    let mut names = names.into_iter().peekable();
    let (mut shown, mut room) = (Vec::new(), 600_usize);
    while let Some(name) = names.next_if(|name| name.len() + 4 <= room) {
        room -= name.len() + 4;
        shown.push(Text::from(&*name));
    }
    match names.count() {
        0 => {}
        more => shown.push(Text(format!("and {more} more"))),
    }
    shown
}

/// A [`few`] names for a message.
pub fn listed<T: Deref<Target = str>>(names: impl IntoIterator<Item = T>) -> String {
    commas(&few(names))
}

/// Names for a view, if there are any.
pub fn joined(names: &[Text]) -> Option<Span> {
    (!names.is_empty()).then(|| view::prose(&commas(names)))
}

fn commas(names: &[Text]) -> String {
    names.iter().map(Deref::deref).collect::<Vec<_>>().join(", ")
}

pub fn size(bytes: u64) -> Span {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB")];
    let (shift, unit) = units.into_iter().find(|unit| bytes >> unit.0 > 0).unwrap_or((10, "KiB"));
    view::name(&format!("{:.1} {unit}", bytes as f64 / (1_u64 << shift) as f64))
}

pub fn yes_no(is_so: bool) -> &'static str {
    if is_so { "yes" } else { "no" }
}

checked_text!(
    /// The id of a task, service, backup or App Store app.
    Id,
    |text| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:@+".contains(&byte);
        let starts_well = text.starts_with(|first: char| first.is_ascii_alphanumeric());
        let holds = starts_well && text.len() <= 200 && text.bytes().all(is_allowed);
        keep_if(holds, text, "must be an id: up to 200 letters, digits and - _ . : @ +")
    }
);

checked_text!(
    /// A domain or a host in lower case. An app's id has this shape too.
    Host,
    |text| {
        let host = text.trim().trim_end_matches('.').to_ascii_lowercase();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        let is_label = |label: &str| (1..=63).contains(&label.len()) && label.bytes().all(is_allowed);
        let holds = host.len() <= 253 && host.split('.').all(is_label);
        keep_if(holds, host, "must be a plain name such as example.com, with no scheme or path")
    }
);

checked_text!(
    /// What a person calls a user, a group or a backup site.
    Name,
    |text| {
        let name = text.trim().to_owned();
        let holds = (1..=254).contains(&name.len()) && inert::line(&name) == name;
        keep_if(holds, name, "must be one line of 1 to 254 bytes, without hidden characters")
    }
);
