//! Views, which [`roomd_proto::view`] defines, and the limits on the size of a tool's result.

pub use roomd_proto::view::*;
use serde::Serialize;

use super::clock::{self, Millis};
use crate::words;

/// The largest result that no MCP client truncates, less room for its control fields.
pub const RESULT_BYTES: usize = 9000;

/// At least the bytes that a value adds to a result, in either form. In a view, backticks lengthen
/// a span or a fence at both ends, and `|` is escaped.
pub fn weight(value: &impl Serialize) -> usize {
    let json = serde_json::to_vec(value).unwrap_or_default();
    json.len() + 1 + 2 * json.iter().filter(|byte| matches!(byte, b'`' | b'|')).count()
}

pub trait Render {
    fn view(&self) -> View;
}

/// How long ago `then` was.
pub fn age(then: Millis) -> Span {
    elapsed(clock::now().saturating_sub(then))
}

/// Ends a list from which entries were left out.
pub fn more(omitted: usize) -> Option<Line> {
    (omitted > 0).then(|| words!["And ", number(omitted), " more."])
}
