//! How every view names a thread's model.

use crate::core::view::{self, Line, Span};
use crate::words;

pub fn model_line(provider: &str, model: &str, reasoning_level: Span) -> Line {
    words![view::name(provider), " ", view::name(model), ", reasoning ", reasoning_level]
}
