//! Looking into a line of JSON and changing one value in it, leaving every other byte as it was.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// One level of an object. Its values are slices of the line.
#[derive(Default)]
pub struct Object<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    /// Anything that is not an object has no members.
    pub fn parse(text: &'a str) -> Self {
        Self(serde_json::from_str(text).unwrap_or_default())
    }

    pub fn raw(&self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(|value| value.get())
    }

    pub fn child(&self, key: &str) -> Self {
        self.raw(key).map(Self::parse).unwrap_or_default()
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.raw(key)?).ok()
    }
}

/// `line` with `new` in the place of `old`, which must be a slice of it.
pub fn splice(line: &str, old: &str, new: &str) -> String {
    let start = old.as_ptr().addr() - line.as_ptr().addr();
    let mut spliced = String::with_capacity(line.len() + new.len() + 1);
    spliced.extend([&line[..start], new, &line[start + old.len()..]]);
    spliced
}

/// Whether two spellings are one value, as `"a"` and `"\u0061"` are. `1` and `"1"` are not.
pub fn same(left: &str, right: &str) -> bool {
    let parse = |text| serde_json::from_str::<serde_json::Value>(text).ok();
    left == right || parse(left).is_some_and(|left| Some(left) == parse(right))
}
