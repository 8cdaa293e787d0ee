//! A client's variables: its process environment, over `--env-file`, over the person's settings
//! file.
//!
//! Files are read as Node's `--env-file` reads them, which the dotenv crates do not: `$` is never
//! expanded, so a token survives, and an unquoted value may hold spaces. A file may be shared with
//! other programs, so only a line that is meant for roomd can be malformed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::paths;

/// How the names of roomd's own settings begin.
const PREFIXES: [&str; 4] = ["ROOMD_", "CLOUDROOM_", "CLOUDRON_", "PI_EXEC_"];

const NOT_UTF8: &str = "this is not UTF-8; save the file in that encoding";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Paths(#[from] paths::Error),
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    /// Never quotes the line, which may hold a secret.
    #[error("{}, line {line}: {problem}", path.display())]
    Malformed { path: PathBuf, line: usize, problem: &'static str },
}

/// Not `Debug`, so that it cannot end up in a log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Environment {
    values: BTreeMap<String, String>,
    /// The file behind each value that did not come from the process.
    #[serde(default)]
    files: BTreeMap<String, PathBuf>,
    /// Every file that was read, even if the process overrides all of its values.
    #[serde(default)]
    sources: Vec<PathBuf>,
}

impl Environment {
    pub fn load(env_file: Option<&Path>) -> Result<Self, Error> {
        Self::load_inheriting(env_file, |_| true)
    }

    /// As a process would load it that got only some of this one's variables.
    pub fn load_inheriting(
        env_file: Option<&Path>,
        is_inherited: impl Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        let mut environment = Self::default();
        let settings = paths::settings_file()?;
        if settings.exists() {
            environment.overlay(&settings)?;
        }
        if let Some(path) = env_file {
            environment.overlay(path)?;
        }
        for (name, value) in
            env::vars_os().filter(|(name, _)| is_inherited(&name.to_string_lossy()))
        {
            environment.set(&name.to_string_lossy(), &value.to_string_lossy());
        }
        Ok(environment)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.files.remove(name);
        self.values.insert(name.to_owned(), value.to_owned());
    }

    /// The file that set this variable, if one did.
    pub fn file_of(&self, name: &str) -> Option<&Path> {
        self.files.get(name).map(PathBuf::as_path)
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().map(PathBuf::as_path)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    fn overlay(&mut self, path: &Path) -> Result<(), Error> {
        let bytes =
            fs::read(path).map_err(|cause| Error::Unreadable { path: path.to_owned(), cause })?;
        let malformed = |(line, problem)| Error::Malformed { path: path.to_owned(), line, problem };
        let assignments = parse(&String::from_utf8_lossy(&bytes)).map_err(malformed)?;
        self.sources.push(path.to_owned());
        for (name, value) in assignments {
            self.files.insert(name.clone(), path.to_owned());
            self.values.insert(name, value);
        }
        Ok(())
    }
}

/// The assignments in a file, or the number of the first bad line and what is wrong with it.
fn parse(text: &str) -> Result<Vec<(String, String)>, (usize, &'static str)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut lines = (1..).zip(text.split(['\n', '\r']));
    let mut assignments = Vec::new();
    let mut follows_ours = false;
    while let Some((number, line)) = lines.next() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            follows_ours = false;
            continue;
        }
        let (before, raw) = line.split_once('=').unzip();
        let before = before.unwrap_or(line);
        let is_ours = PREFIXES.iter().any(|prefix| before.contains(prefix));
        // Every line of a UTF-16 file has a zero byte, which would hide our names.
        if line.contains('\0') || (is_ours && line.contains(char::REPLACEMENT_CHARACTER)) {
            return Err((number, NOT_UTF8));
        }

        match (name_in(before), raw) {
            (Some(name), Some(raw)) => {
                let mut rest = lines.clone();
                match unquote(raw, rest.by_ref().map(|(_, line)| line)) {
                    Ok(value) => {
                        lines = rest;
                        assignments.push((name.to_owned(), value));
                    }
                    Err(problem) if is_ours => return Err((number, problem)),
                    Err(_) => assignments.push((name.to_owned(), raw.trim().to_owned())),
                }
            }
            // Straight after one of our values, this may be the rest of it.
            (_, None) if is_ours || follows_ours => return Err((number, "expected NAME=value")),
            (None, Some(_)) if is_ours => {
                return Err((number, "a name holds only letters, digits and underscores"));
            }
            _ => {}
        }
        follows_ours = is_ours;
    }
    Ok(assignments)
}

/// The variable that the text before an `=` names.
fn name_in(text: &str) -> Option<&str> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] if name.bytes().all(is_allowed) => Some(name),
        _ => None,
    }
}

/// A quoted value may go on over the following lines.
fn unquote<'a>(
    raw: &str,
    mut following: impl Iterator<Item = &'a str>,
) -> Result<String, &'static str> {
    let mut characters = raw.trim_start().chars();
    let quote = match characters.next() {
        Some(quote @ ('"' | '\'' | '`')) => quote,
        Some('“' | '”' | '‘' | '’') => return Err("use straight quotes, not curly ones"),
        _ => {
            let comment = [" #", "\t#"].iter().filter_map(|mark| raw.find(mark)).min();
            return Ok(raw[..comment.unwrap_or(raw.len())].trim().to_owned());
        }
    };
    let (mut value, mut line) = (String::new(), characters.as_str());
    let (last, after) = loop {
        match line.split_once(quote) {
            Some(parts) => break parts,
            None => value.extend([line, "\n"]),
        }
        line = following.next().ok_or("the quote is never closed")?;
    };
    if !after.trim().is_empty() && !after.trim().starts_with('#') {
        return Err("text follows the closing quote");
    }
    value.push_str(last);
    Ok(if quote == '"' { value.replace("\\n", "\n") } else { value })
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = vec![("A".to_owned(), "x, y".to_owned()), ("B".to_owned(), "p$q#r".to_owned())];
        for text in [
            "A=x, y\nB=p$q#r\n",
            "\u{feff}A=x, y\r\nB=p$q#r",
            "A=x, y\rB=p$q#r\r",
            "# note\n\n  export A = \"x, y\"  # why\nexport\tB='p$q#r'\n",
            "A=x, y   # why\nB=`p$q#r`\n\n",
        ] {
            assert_eq!(parse(text), Ok(clean.clone()), "{text:?}");
        }
    }

    #[test]
    fn a_quoted_value_may_span_lines() {
        assert_eq!(parse("KEY=\"a\r\nb\\nc\"\n"), Ok(vec![("KEY".into(), "a\nb\nc".into())]));
    }

    const BAD_LINES: [&str; 5] = ["B: 2", "B=\"2\nC=3", "B C=2", "B=“2”", "B='2' 3"];

    #[test]
    fn a_bad_line_of_ours_is_named_by_its_number() {
        for line in BAD_LINES {
            let text = format!("A=1\nROOMD_{line}");
            assert_eq!(parse(&text).map_err(|(line, _)| line), Err(2), "{text:?}");
        }
    }

    #[test]
    fn a_bad_line_of_another_program_hides_none_of_ours() {
        for line in BAD_LINES {
            let assignments = parse(&format!("{line}\nROOMD_LOG=\"debug\"")).unwrap();
            assert_eq!(assignments.last(), Some(&("ROOMD_LOG".into(), "debug".into())), "{line}");
        }
    }
}
