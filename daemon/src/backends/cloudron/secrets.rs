//! Taking secrets out of free text: logs, task messages and Cloudron's errors.
//!
//! Everything else in a result comes from a field that was chosen because it holds none.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, Weak};

use aho_corasick::AhoCorasick;
use anstream::adapter::strip_str;
use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value;

use crate::core::view::inert;

const MARK: &str = "[redacted]";

/// Hiding every `1` or `true` would hide nothing, and ruin a log.
const SHORTEST: usize = 8;
const SHORTEST_WITH_SENSITIVE_NAME: usize = 4;
const SENSITIVE_NAME_PARTS: [&str; 4] = ["pass", "secret", "token", "key"];
/// Common values of variables with a sensitive name, which are not secrets.
const HARMLESS: [&str; 4] = ["true", "false", "ApiToken", "GlobalApiKey"];

/// Matches a PEM private key by its BEGIN line or its END line, since a log may hold only one of
/// them. A marker without a key hides only the lines next to it.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let (begin, body) = ("-----BEGIN [A-Z ]*PRIVATE KEY.*", ".*[A-Za-z0-9+/]{40}.*");
    let end = r"(.*\n)?.*-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----";
    let pattern = format!(r"{begin}(\n{body})*(\n{end})?|({body}\n)*{end}");
    Regex::new(&pattern).expect("a valid pattern")
});

/// Each server's secrets, for as long as a connection uses it. What one agent sets there may be
/// quoted to another.
#[derive(Default)]
pub struct SecretsByServer(Mutex<HashMap<String, Weak<Secrets>>>);

/// The values that have been seen on their way to or from one server.
#[derive(Default)]
pub struct Secrets(Mutex<Known>);

#[derive(Default)]
struct Known {
    values: BTreeSet<String>,
    /// Built when it is first needed.
    finder: Option<AhoCorasick>,
}

impl SecretsByServer {
    pub fn of(&self, server: &str) -> Arc<Secrets> {
        let mut servers = self.0.lock();
        let secrets = servers.get(server).and_then(Weak::upgrade).unwrap_or_default();
        servers.insert(server.to_owned(), Arc::downgrade(&secrets));
        secrets
    }
}

impl Secrets {
    pub fn learn(&self, name: &str, value: &str) {
        let name = name.to_ascii_lowercase();
        let is_sensitive = SENSITIVE_NAME_PARTS.iter().any(|word| name.contains(word));
        let shortest = if is_sensitive { SHORTEST_WITH_SENSITIVE_NAME } else { SHORTEST };
        // A log splits a value of several lines, and a message may quote one as JSON.
        let quoted = Value::from(value).to_string();
        let forms = value.lines().chain([&quoted[1..quoted.len() - 1]]).map(str::trim);

        let mut known = self.0.lock();
        for form in forms.map(inert::visible) {
            let is_secret = form.len() >= shortest && !HARMLESS.contains(&&*form);
            if is_secret && known.values.insert(form.into_owned()) {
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
        // Line by line, or an escape sequence that never ends would swallow the rest.
        let plain = |line| inert::visible(&strip_str(line).to_string()).into_owned();
        let text = text.lines().map(plain).collect::<Vec<_>>().join("\n");
        // The pattern is slow, and seldom needed.
        let has_key = text.contains("PRIVATE KEY");
        let text = if has_key { PRIVATE_KEY.replace_all(&text, MARK) } else { text.into() };

        let Some(finder) = self.finder() else { return MARK.to_owned() };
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

    fn finder(&self) -> Option<AhoCorasick> {
        let mut known = self.0.lock();
        if known.finder.is_none() {
            match AhoCorasick::new(&known.values) {
                Ok(finder) => known.finder = Some(finder),
                Err(error) => tracing::warn!(%error, "cannot search for secrets; hiding all text"),
            }
        }
        known.finder.clone()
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
            (format!("a {begin}\nb \x1b]\nc"), "a [redacted]\nb \nc"),
            (format!("{begin}\n{body}\nb\nc\n{body}\nQQ==\n{end}"), "[redacted]\nb\nc\n[redacted]"),
            (format!("1 {body}\n2 {body}\n3 QQ==\n4 {end}\nb"), "[redacted]\nb"),
        ] {
            assert_eq!(Secrets::default().scrub(&text), clean);
        }
    }
}
