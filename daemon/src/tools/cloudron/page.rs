//! A list as a caller gets it: filtered, and cut to a page that no client truncates.

use schemars::JsonSchema;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::format::left_out;
use crate::backends::cloudron::rows::Rows;
use crate::core::view::{self, RESULT_BYTES, Render, View};
use crate::words;

#[derive(Default, Deserialize, JsonSchema)]
pub struct Paging {
    /// Text in any column
    filter: Option<String>,
    offset: Option<usize>,
    #[schemars(range(min = 1))]
    limit: Option<usize>,
}

pub trait Row: Serialize + Sized {
    /// In the singular. With an `s`, it is the list's key.
    const NOUN: &'static str;

    fn table(rows: &[Self]) -> View;
}

pub struct Page<T> {
    total: usize,
    next_offset: Option<usize>,
    unreadable: usize,
    rows: Vec<T>,
}

/// What a list tool gives, depending on whether the caller named one thing.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Listing<T: Row, D> {
    Many(Page<T>),
    One(D),
}

impl Paging {
    pub fn page<T: Row>(&self, all: Rows<T>) -> Page<T> {
        let wanted = self.filter.as_deref().map(|filter| filter.trim().to_lowercase());
        let is_wanted = |row: &T| wanted.as_ref().is_none_or(|wanted| mentions(row, wanted));
        let matching: Vec<T> = all.readable.into_iter().filter(is_wanted).collect();
        let (total, offset) = (matching.len(), self.offset.unwrap_or(0));

        let (mut rows, mut spent) = (Vec::new(), 0);
        for row in matching.into_iter().skip(offset).take(self.limit.unwrap_or(usize::MAX)) {
            spent += view::weight(&row);
            if spent > RESULT_BYTES && !rows.is_empty() {
                break;
            }
            rows.push(row);
        }
        let end = offset + rows.len();
        Page { total, next_offset: (end < total).then_some(end), unreadable: all.unreadable, rows }
    }
}

fn mentions(row: &impl Serialize, wanted: &str) -> bool {
    let row = json!(row);
    let columns = row.as_object().into_iter().flat_map(|columns| columns.values());
    columns.filter_map(Value::as_str).any(|text| text.to_lowercase().contains(wanted))
}

impl<T: Row> Serialize for Page<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut fields = out.serialize_map(None)?;
        fields.serialize_entry("total", &self.total)?;
        fields.serialize_entry("next_offset", &self.next_offset)?;
        if self.unreadable > 0 {
            fields.serialize_entry("unreadable", &self.unreadable)?;
        }
        fields.serialize_entry(&format!("{}s", T::NOUN), &self.rows)?;
        fields.end()
    }
}

impl<T: Row> Render for Page<T> {
    fn view(&self) -> View {
        let more = |next| words!["For more, call again with offset ", view::number(next), "."];
        View::new()
            .line(view::count(self.total, T::NOUN))
            .line_if(left_out(self.unreadable))
            .then(T::table(&self.rows))
            .line_if(self.next_offset.map(more))
    }
}

impl<T: Row, D: Render> Render for Listing<T, D> {
    fn view(&self) -> View {
        match self {
            Self::Many(page) => page.view(),
            Self::One(detail) => detail.view(),
        }
    }
}
