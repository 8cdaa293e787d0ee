//! Taking secrets out of free text: logs, task messages and Cloudron's errors.
//!
//! Everything else in a result comes from a field that was chosen because it holds none.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value;

use crate::core::view::inert;

const MARK: &str = "[redacted]";

/// Hiding every `1` or `true` would hide nothing, and ruin a log.
const SHORTEST: usize = 8;
const SHORTEST_UNDER_A_TELLING_NAME: usize = 4;
const TELLING_NAMES: [&str; 5] = ["pass", "secret", "token", "key", "pin"];

/// A key to its end or the text's. A log's tail can also begin in the middle of one.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let (begin, end) = ("-----BEGIN [A-Z ]*PRIVATE KEY", "-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----");
    let tail = r"(?:[^\n]*[A-Za-z0-9+/=]{40}\n)*(?:[^\n]*[A-Za-z0-9+/=]\n)?[^\n]*?";
    Regex::new(&format!(r"(?s:{begin}.*?(?:{end}|\z))|\A{tail}{end}")).expect("a valid pattern")
});

/// The values that one connection has seen.
#[derive(Default)]
pub struct Secrets(Mutex<Known>);

#[derive(Default)]
struct Known {
    values: BTreeSet<String>,
    /// Built when it is first needed.
    finder: Option<AhoCorasick>,
}

impl Secrets {
    pub fn learn(&self, name: &str, value: &str) {
        let name = name.to_ascii_lowercase();
        let is_telling = TELLING_NAMES.iter().any(|word| name.contains(word));
        let shortest = if is_telling { SHORTEST_UNDER_A_TELLING_NAME } else { SHORTEST };
        // A log splits a value of several lines, and a message may quote one as JSON.
        let quoted = Value::from(value).to_string();
        let forms = value.lines().chain([&quoted[1..quoted.len() - 1]]).map(str::trim);

        let mut known = self.0.lock();
        for form in forms.filter(|form| form.len() >= shortest && !form.starts_with("-----")) {
            if known.values.insert(inert::visible(form).into_owned()) {
                known.finder = None;
            }
        }
    }

    /// Learns every string in an object, however deep.
    pub fn learn_all<'a>(&self, fields: impl IntoIterator<Item = (&'a String, &'a Value)>) {
        for (name, value) in fields {
            match value {
                Value::String(text) => self.learn(name, text),
                Value::Number(number) => self.learn(name, &number.to_string()),
                Value::Object(fields) => self.learn_all(fields),
                _ => {}
            }
        }
    }

    /// Hidden characters go first: a view would take them out later, and so join a split secret.
    pub fn scrub(&self, text: &str) -> String {
        let plain = inert::block(&anstream::adapter::strip_str(text).to_string());
        let visible = inert::visible(&plain);
        let text = PRIVATE_KEY.replace_all(&visible, MARK);

        let Known { values, finder } = &mut *self.0.lock();
        if finder.is_none() {
            *finder = AhoCorasick::new(values.iter().filter(|value| !value.is_empty())).ok();
        }
        let Some(finder) = finder else { return MARK.to_owned() };
        let mut found: Vec<_> = finder.find_overlapping_iter(&*text).map(|at| at.range()).collect();
        found.sort_by_key(|range| range.start);

        let (mut clean, mut done) = (String::new(), 0);
        for range in found {
            if range.start >= done {
                clean.extend([&text[done..range.start], MARK]);
            }
            done = done.max(range.end);
        }
        clean + &text[done..]
    }
}

#[cfg(test)]
mod tests {
    use super::Secrets;

    #[test]
    fn a_secret_is_hidden_in_every_form_that_a_log_gives_it() {
        let secrets = Secrets::default();
        secrets.learn("A", "abcdefgh12");
        secrets.learn("B", "gh12345678");
        secrets.learn("DB_PASS", "p\"w1");
        secrets.learn("THEME", "dark");
        secrets.learn("LINES", "first-line\nsecond-line");
        for (text, clean) in [
            ("x abcdefgh12345678 y", "x [redacted] y"),
            ("abcd\u{200d}efgh12 abcd\x1b[1mefgh12", "[redacted] [redacted]"),
            (r#"p"w1 {"p":"p\"w1"} dark"#, r#"[redacted] {"p":"[redacted]"} dark"#),
            ("1 first-line\n2 second-line", "1 [redacted]\n2 [redacted]"),
        ] {
            assert_eq!(secrets.scrub(text), clean);
        }
    }

    #[test]
    fn a_private_key_is_hidden_even_if_only_a_part_is_there() {
        let (begin, end) = ("-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----");
        let body = "QUJD".repeat(16);
        for (text, clean) in [
            (format!("a\n{begin}\n{body}\n{end}\nb"), "a\n[redacted]\nb"),
            (format!("a {begin}\n{body}"), "a [redacted]"),
            (format!("1 {body}\n2 {body}\n3 QQ==\n4 {end}\nb"), "[redacted]\nb"),
        ] {
            assert_eq!(Secrets::default().scrub(&text), clean);
        }
    }
}
