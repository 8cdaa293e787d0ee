//! A thread's latest output, and how it is shortened for a result.

use serde::{Deserialize, Serialize};

use crate::core::Result;
use crate::core::blocking::blocking_if_large;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Output {
    pub output: Option<String>,
    pub error: Option<String>,
}

/// As much of an [`Output`] as `thread_get` shows.
pub struct ClippedOutput {
    pub output: Clipped,
    pub error: Clipped,
}

impl Output {
    pub async fn clipped(self) -> Result<ClippedOutput> {
        let Self { output, error } = self;
        let bytes = output.iter().chain(&error).map(String::len).sum();
        let clip = move || {
            Ok(ClippedOutput {
                output: Clipped::new(output.as_deref(), 16_000),
                error: Clipped::error(error.as_deref()),
            })
        };
        blocking_if_large(bytes, clip).await
    }
}

/// The head of a text. Lengths are in UTF-16 units, as the Node adapter counts them.
#[derive(Clone, Serialize)]
pub struct Clipped {
    pub text: Option<String>,
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    original_chars: Option<usize>,
}

impl Clipped {
    pub fn new(text: Option<&str>, limit: usize) -> Self {
        let original_chars = text.map(|text| text.chars().map(char::len_utf16).sum());
        let head = |text: &str| {
            let mut units = 0;
            let overflow = text.char_indices().find(|(_, character)| {
                units += character.len_utf16();
                units > limit
            });
            text[..overflow.map_or(text.len(), |(end, _)| end)].to_owned()
        };
        Self { text: text.map(head), truncated: original_chars > Some(limit), original_chars }
    }

    pub fn error(text: Option<&str>) -> Self {
        Self::new(text, 8000)
    }
}
