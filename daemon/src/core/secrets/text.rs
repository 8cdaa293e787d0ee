//! Looking for credentials in a text, by the rules of gitleaks.
//!
//! `gitleaks/gitleaks.toml` is that project's `config/gitleaks.toml` at v8.30.1, unchanged. To
//! update it, replace the file and run the tests.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::bytes::{Captures, Regex, RegexBuilder};
use serde::Deserialize;

static RULES: LazyLock<RuleSet> = LazyLock::new(|| {
    toml_edit::de::from_str(include_str!("gitleaks/gitleaks.toml"))
        .expect("the bundled rules are valid")
});

static KEYWORDS: LazyLock<Keywords> = LazyLock::new(Keywords::new);

const WINDOW_BYTES: usize = 256 << 10;

/// Longer than a private key, so that every secret lies whole in some window.
const OVERLAP_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
struct RuleSet {
    allowlist: Allowlist,
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    id: String,
    regex: Option<String>,
    /// The rule is for files of this name only.
    path: Option<String>,
    /// In lower case. The rule is tried only on a text that holds one of them.
    keywords: Vec<String>,
    secret_group: Option<usize>,
    /// Bits a character. A value that has no more is not random enough to be a secret.
    entropy: f64,
    allowlists: Vec<Allowlist>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Allowlist {
    condition: Option<String>,
    regex_target: Target,
    regexes: Vec<String>,
    stopwords: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Target {
    #[default]
    Secret,
    Match,
    Line,
}

/// Never holds the secret itself.
#[derive(Debug, PartialEq)]
pub struct Finding {
    pub rule: &'static str,
    pub line: usize,
}

struct Candidate<'a> {
    secret: &'a [u8],
    matched: &'a [u8],
    line: &'a [u8],
}

/// Scans texts of any length, piece by piece. It blocks. Patterns are compiled as they are needed
/// and go with the scanner, since the daemon is meant to stay small.
#[derive(Default)]
pub struct Scanner {
    patterns: Patterns,
    /// The end of the text so far.
    window: Vec<u8>,
    lines_before: usize,
    found: Option<Finding>,
}

/// Blocks.
pub fn find(text: &str) -> Option<Finding> {
    let mut scanner = Scanner::default();
    scanner.feed(text.as_bytes());
    scanner.finish()
}

impl Scanner {
    /// Takes the next part of the text.
    pub fn feed(&mut self, part: &[u8]) {
        if self.found.is_some() {
            return;
        }
        self.window.extend_from_slice(part);
        if self.window.len() >= WINDOW_BYTES {
            self.scan_window();
            let scanned = self.window.drain(..self.window.len() - OVERLAP_BYTES);
            self.lines_before += count_lines(scanned.as_slice());
        }
    }

    /// Gives a secret of the text, if it has one, and gets ready for another text.
    pub fn finish(&mut self) -> Option<Finding> {
        if self.found.is_none() {
            self.scan_window();
        }
        self.window.clear();
        self.lines_before = 0;
        self.found.take()
    }

    fn scan_window(&mut self) {
        self.found = KEYWORDS.rules_for(&self.window).into_iter().find_map(|rule| {
            let line = rule.first_line_with_secret(&self.window, &mut self.patterns)?;
            Some(Finding { rule: &rule.id, line: self.lines_before + line })
        });
    }
}

/// Finds the keywords of all rules in one pass.
struct Keywords {
    search: AhoCorasick,
    /// For each keyword, the position of its rule.
    rules: Vec<usize>,
}

impl Keywords {
    fn new() -> Self {
        let usable = RULES.rules.iter().enumerate().filter(|(_, rule)| rule.path.is_none());
        let (rules, words): (Vec<usize>, Vec<&String>) = usable
            .flat_map(|(position, rule)| rule.keywords.iter().map(move |word| (position, word)))
            .unzip();
        let search = AhoCorasick::builder().ascii_case_insensitive(true).build(words);
        Self { search: search.expect("the bundled keywords are few"), rules }
    }

    /// The rules that are worth trying on this text.
    fn rules_for(&self, text: &[u8]) -> Vec<&'static Rule> {
        let hits = self.search.find_overlapping_iter(text);
        let mut positions = BTreeSet::new();
        positions.extend(hits.map(|hit| self.rules[hit.pattern().as_usize()]));
        let mut rules =
            Vec::from_iter(positions.into_iter().map(|position| &RULES.rules[position]));
        // The name of a specific rule says what has to be revoked.
        rules.sort_by_key(|rule| rule.id.starts_with("generic"));
        rules
    }
}

fn count_lines(text: &[u8]) -> usize {
    text.iter().filter(|byte| **byte == b'\n').count()
}

/// The line that holds the byte at `position`.
fn line_at(text: &[u8], position: usize) -> &[u8] {
    let is_break = |byte: &u8| *byte == b'\n';
    let start = text[..position].iter().rposition(is_break).map_or(0, |before| before + 1);
    text[start..].split(is_break).next().unwrap_or_default()
}

impl Rule {
    fn first_line_with_secret(
        &'static self,
        text: &[u8],
        patterns: &mut Patterns,
    ) -> Option<usize> {
        let source = self.regex.as_ref()?;
        let pattern = compiled(patterns, source);
        pattern.captures_iter(text).find_map(|found| {
            let whole = found.get_match();
            let candidate = Candidate {
                secret: self.secret_in(&found),
                matched: whole.as_bytes(),
                line: line_at(text, whole.start()),
            };
            let mut allowlists = self.allowlists.iter().chain([&RULES.allowlist]);
            let is_secret = (self.entropy == 0.0 || entropy(candidate.secret) > self.entropy)
                && !allowlists.any(|allowlist| allowlist.excuses(&candidate, patterns));
            is_secret.then(|| count_lines(&text[..whole.start()]) + 1)
        })
    }

    fn secret_in<'a>(&self, found: &Captures<'a>) -> &'a [u8] {
        let group = match self.secret_group {
            Some(group) => found.get(group),
            None => found.iter().skip(1).flatten().find(|group| !group.is_empty()),
        };
        group.unwrap_or(found.get_match()).as_bytes()
    }
}

impl Allowlist {
    fn excuses(&'static self, candidate: &Candidate, patterns: &mut Patterns) -> bool {
        // Such a list also asks for a file name, which the scanner is not given.
        if self.condition.as_deref() == Some("AND") {
            return false;
        }
        let target = match self.regex_target {
            Target::Secret => candidate.secret,
            Target::Match => candidate.matched,
            Target::Line => candidate.line,
        };
        let secret = String::from_utf8_lossy(candidate.secret).to_lowercase();
        self.stopwords.iter().any(|stopword| secret.contains(stopword))
            || self.regexes.iter().any(|source| compiled(patterns, source).is_match(target))
    }
}

/// Shared and not cloned, since a clone of a pattern starts with an empty cache.
type Patterns = HashMap<&'static str, Rc<Regex>>;

fn compiled(patterns: &mut Patterns, source: &'static str) -> Rc<Regex> {
    patterns.entry(source).or_insert_with(|| Rc::new(compile(source))).clone()
}

/// The rules are in Go's dialect, where `\w` is ASCII, and a `{` that counts nothing is a literal.
fn compile(source: &str) -> Regex {
    let mut pattern = String::new();
    let mut is_escaped = false;
    for (index, character) in source.char_indices() {
        let counts = || source[index + 1..].starts_with(|next: char| next.is_ascii_digit());
        if character == '{' && !is_escaped && !counts() {
            pattern.push('\\');
        }
        is_escaped = character == '\\' && !is_escaped;
        pattern.push(character);
    }
    RegexBuilder::new(&pattern).unicode(false).build().expect("the bundled rules compile")
}

/// Shannon's.
fn entropy(secret: &[u8]) -> f64 {
    let mut counts = [0u32; 256];
    secret.iter().for_each(|byte| counts[usize::from(*byte)] += 1);
    let shares = counts.iter().filter(|count| **count > 0);
    let shares = shares.map(|count| f64::from(*count) / secret.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bundled_rule_compiles_and_can_be_reached() {
        assert!(RULES.rules.len() > 200);
        for rule in RULES.rules.iter().filter(|rule| rule.path.is_none()) {
            assert!(!rule.keywords.is_empty(), "{}", rule.id);
            assert!(rule.keywords.iter().all(|word| *word == word.to_lowercase()), "{}", rule.id);
            compile(rule.regex.as_ref().unwrap());
        }
        let of_rules = RULES.rules.iter().flat_map(|rule| &rule.allowlists);
        for allowlist in of_rules.chain([&RULES.allowlist]) {
            allowlist.regexes.iter().for_each(|source| drop(compile(source)));
        }
    }

    /// The values are made up, and are put together here so that no scanner trips on this file.
    #[test]
    fn a_secret_is_named_by_its_most_specific_rule() {
        let random = "q7ZkP2mX9vR4tB8nW3yL6cJ1hF5dG0sAeUoI";
        let key = format!(
            "-----BEGIN RSA {0}-----\n{1}{1}\n-----END RSA {0}-----",
            "PRIVATE KEY", random
        );
        for (text, rule, line) in [
            (format!("Steps:\n\ntoken = ghp_{random}"), "github-pat", 3),
            (format!("id {}QK7TB2MX4VR6WZ3N", "AKIA"), "aws-access-token", 1),
            (format!("naïve\n{key}"), "private-key", 2),
            (format!("db_password: \"{random}\""), "generic-api-key", 1),
        ] {
            assert_eq!(find(&text), Some(Finding { rule, line }), "{text}");
        }
    }

    #[test]
    fn a_secret_is_found_across_the_edge_of_a_window() {
        let lines = WINDOW_BYTES / 2 - 10;
        let text =
            format!("{}ghp_{}\n", ".\n".repeat(lines), "q7ZkP2mX9vR4tB8nW3yL6cJ1hF5dG0sAeUoI");
        let mut scanner = Scanner::default();
        text.as_bytes().chunks(4096).for_each(|part| scanner.feed(part));
        assert_eq!(scanner.finish(), Some(Finding { rule: "github-pat", line: lines + 1 }));
        assert_eq!(scanner.finish(), None);
    }

    #[test]
    fn talk_of_secrets_is_not_a_secret() {
        for text in [
            "The api key is rejected when the token has expired.",
            "token = ${{ secrets.GITHUB_TOKEN }}",
            "export API_KEY=your_api_key_here",
            &format!("ghp_{}", "x".repeat(36)),
            &format!("{}IOSFODNN7EXAMPLE", "AKIA"),
            "Fixed by commit 83d9cd684c87d95d656c1458ef04895a7f1cbd8e.",
        ] {
            assert_eq!(find(text), None, "{text}");
        }
    }
}
