//! Reading JSON that JavaScript wrote.
//!
//! JavaScript can cut a string inside an emoji. It then writes the remaining half as an escape such
//! as `"\ud83d"`, which no Rust string can hold.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

const ESCAPE_BYTES: usize = r"\ud83d".len();

/// Parses `json`, with U+FFFD in place of each half of an emoji.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(&repair(json))
}

/// Replaces each escaped surrogate that has no partner with `\ufffd`, which has the same length.
pub fn repair(json: &[u8]) -> Cow<'_, [u8]> {
    let mut repaired = Cow::Borrowed(json);
    let mut position = 0;
    while let Some(distance) = json.get(position..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        position += distance;
        let next = position + ESCAPE_BYTES;
        position = match escaped_unit(json, position) {
            Some(0xD800..=0xDBFF) if matches!(escaped_unit(json, next), Some(0xDC00..=0xDFFF)) => {
                next + ESCAPE_BYTES
            }
            Some(0xD800..=0xDFFF) => {
                repaired.to_mut()[position..next].copy_from_slice(br"\ufffd");
                next
            }
            // The escaped character may be another backslash, which starts no escape.
            _ => position + 2,
        };
    }
    repaired
}

/// The UTF-16 unit of the `\uXXXX` escape at `position`, if there is one.
fn escaped_unit(json: &[u8], position: usize) -> Option<u16> {
    let digits = json.get(position..position + ESCAPE_BYTES)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_surrogate_without_its_partner_is_replaced() {
        for (json, text) in [
            (r#""cut \ud83d""#, "cut \u{fffd}"),
            (r#""\uDE00 cut""#, "\u{fffd} cut"),
            (r#""\ud83d\ude00""#, "😀"),
            (r#""\ud83d\ud83d\ude00\ude00""#, "\u{fffd}😀\u{fffd}"),
            (r#""\ud83d\n\u00e9""#, "\u{fffd}\né"),
            (r#""\\ud83d""#, r"\ud83d"),
            (r#""\\\ud83d""#, "\\\u{fffd}"),
        ] {
            assert_eq!(parse::<String>(json.as_bytes()).unwrap(), text, "{json}");
        }
    }

    #[test]
    fn sound_or_broken_json_is_not_copied() {
        for json in [r#""\ud83d\ude00\n""#, r#""ends in \"#, r#""\ud8"#] {
            assert!(matches!(repair(json.as_bytes()), Cow::Borrowed(_)), "{json}");
        }
    }
}
