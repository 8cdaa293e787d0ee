//! JSON that JavaScript reads and writes, but `serde_json` does not.
//!
//! The simulator and its `room-cli` hold stand-ins, and exchange them for the real thing on the wire.

/// Put this in any text. It is sent as a lone `\ud83d`, as when JavaScript cuts an emoji in two.
pub const HALF_EMOJI: &str = "\u{10fffd}";

/// A string that is sent as arrays nested deeper than `serde_json`'s limit of 128.
pub(super) const DEEP_NESTING: &str = "\u{10fffc}";

const LONE_SURROGATE: &str = r"\ud83d";
const ESCAPED_BACKSLASH: &str = r"\\";
const DEPTH: usize = 200;

pub(super) fn has_stand_ins(json: &[u8]) -> bool {
    [HALF_EMOJI, DEEP_NESTING]
        .iter()
        .any(|text| memchr::memmem::find(json, text.as_bytes()).is_some())
}

/// Replaces the stand-ins with what they stand for.
pub fn to_wire(json: &str) -> String {
    if !has_stand_ins(json.as_bytes()) {
        return json.to_owned();
    }
    json.replace(HALF_EMOJI, LONE_SURROGATE).replace(&quoted(DEEP_NESTING), &nested_arrays())
}

/// Undoes [`to_wire`].
pub fn from_wire(json: &str) -> String {
    // After an escaped backslash, `ud83d` is plain text.
    let parts: Vec<_> = json
        .split(ESCAPED_BACKSLASH)
        .map(|part| part.replace(LONE_SURROGATE, HALF_EMOJI))
        .collect();
    parts.join(ESCAPED_BACKSLASH).replace(&nested_arrays(), &quoted(DEEP_NESTING))
}

fn quoted(text: &str) -> String {
    format!("\"{text}\"")
}

fn nested_arrays() -> String {
    "[".repeat(DEPTH) + &"]".repeat(DEPTH)
}
